// How the ops that have an order, updates and sorts, are split. Their cuts name axes of the result.
#pragma once

#include <optional>
#include <span>

#include "compiler/ir/program.h"
#include "compiler/passes/index_range.h"

namespace plait::compiler {

// Whether each part of the op along `axis` can be made without the others. A sort's last axis
// cannot, nor one along which an update reads back what it has written elsewhere.
bool can_split(const ir::Op& op, int axis);

// The op's variable that runs along the whole of such an axis, if one does, and the reverse.
std::optional<int> variable_along(const ir::Op& op, int axis);
std::optional<int> axis_along(const ir::Op& op, int variable);

// The update that makes just `box` of `whole`, from `destination`, which holds that box of the old
// one. It leaves out the points that write elsewhere, or else makes its condition false there. Its
// other loads are as they were.
ir::Op update_within(const ir::Op& whole, std::span<const IndexRange> box, ir::ValueId destination);

}  // namespace plait::compiler
