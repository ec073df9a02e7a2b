// Permutes the axes of values, for the passes that choose layouts.
#pragma once

#include <span>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

// For each new axis, the old one that it is.
using AxisOrder = std::vector<int>;

// The axes `last` go to the end, in that order, and the others keep theirs.
AxisOrder order_ending_with(int rank, std::span<const int> last);

std::vector<ir::Expr> permuted(std::span<const ir::Expr> items, const AxisOrder& order);

// Makes a compute op give its elements in the new order. Its users must then permute their loads.
void permute_axes(ir::Op& op, const AxisOrder& order);

// An op that holds the elements of `value` in the new order.
ir::Op reordered_copy(const ir::Function& function, ir::ValueId value, const AxisOrder& order);

// Makes one reduced axis of them all, if every load is contiguous along them.
void merge_reduced_axes(const ir::Function& function, ir::Op& op);

// Whether a load is like w[j // n, ..., j % n]. Such a tensor has been arranged for vectors along
// j, as the weights of a packed product are.
bool reads_panels(const ir::Expr& load);

}  // namespace plait::compiler
