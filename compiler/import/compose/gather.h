// Reading a tensor at positions that another one holds. Negative positions count from the end, and
// one that is out of range fails the call.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// An element of a tensor of indices, as an i64. Throws unless it is an integer.
Expr as_position(const Expr& element);

// Whether `index` is that of an element of `x`. Here negative positions are outside.
Expr is_inside(const Tensor& x, Exprs index);

// The axes of `indices` take the place of `axis`.
Tensor take(const Tensor& x, const Tensor& indices, int64_t axis);

// The result has the shape of `indices`, whose elements replace its own position on `axis`.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis);

// The last axis of `indices` holds positions on those axes of `x` that follow the first
// `batch_rank`, which the two share.
Tensor take_tuples(const Tensor& x, const Tensor& indices, int64_t batch_rank);

}  // namespace plait::compiler::compose
