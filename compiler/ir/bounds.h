// The verifier's part for accesses that are out of bounds at every shape. It finds only those whose
// indices are affine, and leaves private functions alone: their callers may guard them, with a
// condition that narrower dimensions have made false.
#pragma once

#include "compiler/ir/program.h"

namespace plait::ir {

// Throws for such a load, if it is evaluated at each point of `extents`.
void check_load_bounds(const Function& function, const Expr& root, const Shape& extents);

// The same for the writes of an update that has points, and no condition.
void check_write_bounds(const Function& function, const Update& update);

}  // namespace plait::ir
