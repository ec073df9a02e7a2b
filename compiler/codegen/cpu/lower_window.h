// Reductions over a sliding window that are no contraction: depthwise convolutions, pooling, and
// convolutions with very few output channels.
//
// Neighbouring positions read mostly the same elements and weights. So a block of them is reduced
// together, with its totals in registers and one load for each element that they share.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "compiler/codegen/cpu_target.h"
#include "compiler/codegen/kernel_builder.h"
#include "compiler/codegen/nest.h"

namespace plait::compiler {

struct WindowBlock {
  // The vectors lie along one of the nest's axes or reduced axes.
  ir::Expr vector_axis;
  int lanes = 1;
  // The axis along which the window slides, and how many positions of it make a block.
  ir::Expr position;
  int size = 1;
  // Those that are written out as well, if any: the reduced axis that slides with the position, and
  // a short axis at each step of which the window holds the same elements.
  ir::Expr tap;
  ir::Expr outputs;

  // Nothing unless a window slides along an axis that the vectors leave.
  static std::optional<WindowBlock> of(const Nest& nest, const ir::Expr& vector_axis, int lanes,
                                       const CpuTarget& target);
  std::string to_string() const;
};

// Computes the part of `nest` that `ranges` cover. That of `outputs` is the whole axis. That of
// `position` is cut from its axis at multiples of the block's size.
void lower_window(KernelBuilder& builder, const Nest& nest, std::span<const Range> ranges,
                  const WindowBlock& block);

}  // namespace plait::compiler
