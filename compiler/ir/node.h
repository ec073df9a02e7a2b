// What the simplifier is built on. Other code uses expr.h, unless it must avoid simplifying.
#pragma once

#include <compare>
#include <vector>

#include "compiler/ir/expr.h"

namespace plait::ir {

// A node exactly as given, neither checked nor simplified.
Expr make_node(ScalarOp op, ElementType type, std::vector<Expr> operands, Scalar payload = {0});

// A total order by structure, in which canonical forms list their parts.
std::strong_ordering order_of(const Expr& a, const Expr& b);

// Bounds on a node, from those of its operands. Arithmetic on symbols is taken not to overflow:
// sizes are checked before any work runs.
Interval interval_of(const ExprNode& node);

// Every value of an integer type, or every i64 where that does not fit.
Interval interval_of(ElementType type);

// A symbol that may be any i64 holds a program's data, whose sums wrap, and not a size.
bool has_unbounded_symbol(const Expr& expr);

}  // namespace plait::ir
