#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Rewrites what would hide a split from distribution.h, and changes no result:
// - A view of a view reads the tensor behind them. So an axis that is merged with another and then
//   parted from it again is still followed.
// - An axis that stays merged through some work is taken apart. See part_axes.h.
// - An op whose readers take disjoint slices of an axis, and are split along it, becomes an op for
//   each slice. So a product that gives queries, keys and values at once is split by heads.
// Renumbers the values. The pass `shard` starts with this.
void expose_splits(ir::Function& function, int device_count);

// The first of those alone. Each value keeps its number, even if nothing reads it any more.
void compose_views(ir::Function& function);

}  // namespace plait::compiler
