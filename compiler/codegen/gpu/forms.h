// The forms that a GPU kernel takes. Each function adds the launches for some ops to `kernels`.
#pragma once

#include <span>
#include <vector>

#include "compiler/codegen/attention.h"
#include "compiler/codegen/contraction.h"
#include "compiler/codegen/gpu/workgroup.h"

namespace plait::compiler {

using LoweredKernels = std::vector<LoweredKernel>;

// A thread for each element, or for each quad of them, which does any reduction by itself. A long
// reduction to few elements is cut into pieces. Matrix-vector products take this form.
void lower_columns(DispatchMemory& memory, ir::ValueId value, LoweredKernels& kernels);

// A thread for each parallel point, which goes through the serial ones; or for each point of a long
// scatter that turns out to write no element twice.
void lower_update(DispatchMemory& memory, ir::ValueId value, LoweredKernels& kernels);

// A thread for each key, in as many rounds of merging as the rows need.
void lower_merges(DispatchMemory& memory, ir::ValueId value, LoweredKernels& kernels);

// An elementwise op that reads across the axis that it writes along goes through tiles of shared
// memory. Does nothing, and gives false, for any other op.
bool lower_transpose(DispatchMemory& memory, ir::ValueId value, LoweredKernels& kernels);

// A team of threads for each row of ops that share their leading axes, as those of a softmax or a
// normalisation do. `kept` are those of `ops` that must reach memory.
void lower_rows(DispatchMemory& memory, std::span<const ir::ValueId> ops,
                std::span<const ir::ValueId> kept, LoweredKernels& kernels);
// Whether lower_rows takes `ops`.
bool form_rows(const ir::Function& function, std::span<const ir::ValueId> ops);

// Register-blocked tiles through shared memory, with the op's body as the epilogue. Convolutions
// gather their operand as they load it.
void lower_tiles(DispatchMemory& memory, ir::ValueId value, const Contraction& contraction,
                 LoweredKernels& kernels);

// The shapes at which an attention had better be one kernel, and that kernel.
ir::Expr takes_one_pass(const Attention& attention, Choices& choices);
LoweredKernel lower_attention_tiles(DispatchMemory& memory, const Attention& attention,
                                    const ir::Expr& condition);

// A reduction that is done in pieces. Piece N of an element lies N tensors on in scratch.
struct Pieces {
  ir::Expr count;
  ir::Expr offset;  // In scratch.
  ir::Expr elements;

  // Space is reserved only at the shapes for which `condition` holds.
  static Pieces reserve(DispatchMemory& memory, ir::ValueId value, const ir::Expr& count,
                        const ir::Expr& condition);
  ir::Expr variable() const { return ir::variable(kPieceVariable, count); }
  // Makes an expanded nest store the present piece's result, and not its body.
  void redirect(GpuKernelBuilder& builder, Nest& nest) const;
  // The launch that combines the pieces, and applies the op's body.
  LoweredKernel combine(DispatchMemory& memory, ir::ValueId value, const ir::Expr& condition) const;
};

}  // namespace plait::compiler
