// The reference interpreter. It folds constants, packs weights, and is the oracle in tests.
//
// Sums of floats accumulate in f64. A kFail that is reached, or a kRequire that does not hold,
// throws kFailedCheck with its message. A load out of bounds throws too, and names its op.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::ir {

struct Tensor {
  ElementType element = ElementType::kF32;
  std::vector<int64_t> shape;
  Data data;
};

using Parameters = std::map<ParameterName, Tensor>;

// Throws if the inputs do not fit the function, or a parameter is missing or does not fit.
std::vector<Tensor> interpret(const Function& function, std::span<const Tensor> inputs,
                              const Parameters& parameters = {});

// What a context is to compiled code.
struct Environment {
  // The globals that have been used. Clearing it resets the state.
  std::map<std::string, Tensor> state;
  std::map<std::string, std::function<std::vector<Tensor>(std::span<const Tensor>)>> imports;
};

// The same, for a function that may call the others of its program. Without an environment, there
// are no imports, and the globals have their initial values.
std::vector<Tensor> interpret(const Program& program, const Function& function,
                              std::span<const Tensor> inputs, const Parameters& parameters = {},
                              Environment* environment = nullptr);

// The elements of an op that depends on no input, symbol or parameter.
Data evaluate_constant(const Function& function, ValueId value);

// Pushes the elements of a constant or a precomputed op into `sink`, in order and in pieces, never
// holding all of them. Evicts the mapped data that it read. The op needs no parameter.
void stream_constant(const Function& function, ValueId value,
                     const std::function<void(std::span<const std::byte>)>& sink);

}  // namespace plait::ir
