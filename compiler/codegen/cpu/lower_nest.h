// The loops of any op.
#pragma once

#include <span>

#include "compiler/codegen/choices.h"
#include "compiler/codegen/cpu/lower_transpose.h"
#include "compiler/codegen/cpu/lower_window.h"
#include "compiler/codegen/cpu/schedule.h"
#include "compiler/codegen/kernel_builder.h"
#include "compiler/codegen/nest.h"

namespace plait::compiler {

// Computes the part of `nest` that `ranges` cover, one for each of its axes.
void lower_nest(KernelBuilder& builder, const Nest& nest, std::span<const Range> ranges,
                const VectorSchedule& schedule);

// Those plain loops, or a form that suits the nest better.
struct NestSchedule {
  VectorSchedule vectors;
  // At most one of these takes the place of the plain loops.
  std::optional<WindowBlock> window;
  std::optional<TransposedTiles> tiles;

  static NestSchedule choose(Choices& choices, const Nest& nest, const CpuTarget& target);
  // A workgroup's part of `axis` should be a multiple of this.
  int granule(const ir::Expr& axis) const;
  // For a nest that is a dispatch by itself: how much of each axis a workgroup takes.
  std::vector<int64_t> shares(Choices& choices, std::span<const ir::Expr> axes,
                              double work_per_point) const;
  // As lower_nest. Each range starts at a multiple of its granule, and ends at one or with its
  // axis.
  void lower(KernelBuilder& builder, const Nest& nest, std::span<const Range> ranges) const;
  std::string to_string() const;
};

}  // namespace plait::compiler
