// Reconciles the extents of operands, keeping each result as simple as it can be: an extent that
// reaches every later op as a plain symbol or constant is what lets their indices simplify.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// Whether it depends on a value that the host read at run time, and that may have any sign.
bool is_unchecked(const Expr& dimension);

// Requires that none is negative, and gives those that were unchecked the bounds of an extent.
Shape checked_shape(Builder& builder, const Shape& shape);

// The simpler of two extents that are required to be equal.
Expr simpler(const Expr& a, const Expr& b);

// NumPy's rule. Where an extent may be 1, it is applied at run time.
Shape broadcast_shapes(Builder& builder, const Shape& a, const Shape& b);

// Requires that `shape` broadcasts to exactly `target`.
void require_broadcast(Builder& builder, const Shape& shape, const Shape& target);

// Where an operand of `shape` is read for `index`, in a `result` that it was broadcast to.
Index broadcast_index(Exprs shape, Exprs result, Exprs index);

// Whether `shape` is sure to have no elements whenever `extent` is 0.
bool empties(const Expr& extent, const Shape& shape);

// The number of elements in `shape` over that in `divisor`, rounded down.
Expr quotient_of(const Shape& shape, const Shape& divisor);

}  // namespace plait::compiler::compose
