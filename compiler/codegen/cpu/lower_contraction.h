// The loops of a contraction, around calls of its tile routines.
//
// A workgroup first lists the address of each of its rows at each tap; padding gets the address of
// a row of zeros. Strides, dilation and transposes therefore cost nothing in the inner loop, and no
// unfolded copy of the input is made.
#pragma once

#include <optional>

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/cpu/schedule.h"
#include "compiler/codegen/cpu/tile_routine.h"
#include "compiler/codegen/kernel_builder.h"
#include "compiler/codegen/nest.h"

namespace plait::compiler {

struct TiledContraction {
  Contraction contraction;
  ContractionSchedule schedule;
  ir::Expr panel_stride;

  // Nothing unless the op is a contraction whose operands lie as its tiles need them.
  static std::optional<TiledContraction> of(const ir::Function& function, const ir::Op& op,
                                            const CpuTarget& target);
};

// Computes a block of the nest, with the batch variables already set. `rows` counts through the
// contraction's row axes as one, and holds at most the schedule's `block_rows`. If those make whole
// tiles, it starts at a multiple of the tile's rows.
void lower_contraction(KernelBuilder& builder, Routines& routines, const TiledContraction& tiled,
                       const Nest& nest, const Addressing& addressing, const Range& rows,
                       const Range& panels);

}  // namespace plait::compiler
