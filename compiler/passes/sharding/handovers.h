// Which tensors stay in pieces on their way into and out of functions, and in globals.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

// A tensor that is handed over as several: a piece for each of the sharding's devices.
struct Handover {
  ir::Sharding sharding;  // It cuts no reduced axis.
  // Whether those follow one with no elements, whose extents are those of the whole and then 0. It
  // defines the symbols that the pieces' extents are only formulas of.
  bool gives_extents = false;

  // Of the tensors that stand for one of this type.
  std::vector<ir::TensorType> types_for(const ir::TensorType& whole) const;
};

// For each of a function's inputs and outputs. Nothing for one that is whole.
struct Handovers {
  std::vector<std::optional<Handover>> inputs;
  std::vector<std::optional<Handover>> outputs;
};

struct ProgramHandovers {
  std::vector<Handovers> functions;
  std::vector<std::optional<Handover>> globals;
};

// Needs an outlined program. Spreads its shardings through calls, branches, loops and globals, and
// gives them to the inputs of straight functions. A tensor stays in pieces where it is made or kept
// in pieces and is also read so. What the application or an import sees is whole, and a global's
// first axis is not split if anything extends it.
ProgramHandovers choose_handovers(ir::Program& program, int device_count);

}  // namespace plait::compiler
