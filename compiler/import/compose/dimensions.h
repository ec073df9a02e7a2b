// Turns arithmetic that a model does on shapes into the integer forms that the simplifier follows.
#pragma once

#include "compiler/ir/expr.h"

namespace plait::compiler::compose {

// `value`, a dimension of any type, truncated to i64. Its divisors must be required not to be 0.
//
// Python's `ceil(n / 2)` and `int(n * 0.5)` reach a model as arithmetic on floats. That becomes
// arithmetic on integers where it is exact for extents of some thousands, and otherwise stays.
ir::Expr to_dimension(const ir::Expr& value);

// Whether it is a dimension that the host can evaluate, which rules out floats.
bool is_host_dimension(const ir::Expr& value);

}  // namespace plait::compiler::compose
