// Takes apart axes that hide a split, as [batch * heads] hides that of the heads.
#pragma once

#include <optional>
#include <span>

#include "compiler/ir/program.h"
#include "compiler/passes/sharding/distribution.h"

namespace plait::compiler {

// Where an op reads a split axis at the remainder of one of its own, no cut of that matches the
// operand's. It gets an axis for the quotient and one for the remainder, and so do the ops that
// keep that axis in turn. Other readers see a view. Gives whether anything changed.
bool part_axes(ir::Function& function, std::span<const std::optional<Distribution>> distributions);

}  // namespace plait::compiler
