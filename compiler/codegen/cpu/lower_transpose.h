// Elementwise ops that read along one axis and write along another. What they read crosswise is
// evaluated for a square tile in the direction in which it lies, and then turned over in registers.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "compiler/codegen/kernel_builder.h"
#include "compiler/codegen/nest.h"

namespace plait::compiler {

struct TransposedTiles {
  // The axes along which the nest writes and reads.
  ir::Expr along;
  ir::Expr across;
  int side = 1;

  // Nothing unless tiles would save the nest a gather or a scatter.
  static std::optional<TransposedTiles> of(const Nest& nest, int side);
  std::string to_string() const;
};

// Computes the part of `nest` that `ranges` cover.
void lower_transpose(KernelBuilder& builder, const Nest& nest, std::span<const Range> ranges,
                     const TransposedTiles& tiles);

}  // namespace plait::compiler
