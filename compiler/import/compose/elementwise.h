// Operations on each element, with NumPy's broadcasting. Types are never promoted.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// One op, whose element is `formula` of the operands' elements.
Tensor map_all(std::span<const Tensor> operands, const std::function<Expr(Exprs)>& formula);
Tensor map(const Tensor& x, const std::function<Expr(const Expr&)>& formula);
// Both operands must have the same element type.
Tensor map(const Tensor& a, const Tensor& b,
           const std::function<Expr(const Expr&, const Expr&)>& formula);

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
// Integers truncate, and dividing one by zero fails the call.
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& x, double factor);
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
// The exponent may have any type.
Tensor power(const Tensor& base, const Tensor& exponent);
// The result has the divisor's sign if `floored`, and otherwise the dividend's.
Tensor remainder(const Tensor& a, const Tensor& b, bool floored);

// `x` itself, if it has that type.
Tensor cast(ElementType type, const Tensor& x);
// The type in which sums and long formulas on `type` are computed: f32 for narrower floats.
ElementType working_type(ElementType type);
Tensor widen(const Tensor& x);

// A new op with the same elements.
Tensor copy(const Tensor& x);
Tensor full(Builder& builder, Shape shape, const Expr& value);
// A rank-1 tensor of these elements, which share `type`.
Tensor vector_of(Builder& builder, ElementType type, Exprs elements);
// start, start + step and so on, up to but without `limit`. All have one type, and no variables.
Tensor range(Builder& builder, const Expr& start, const Expr& limit, const Expr& step);

// `parts(N)`, for the N at which starts[N] <= position < starts[N + 1]. Only that one is evaluated.
Expr choose(const Expr& position, Exprs starts, const std::function<Expr(size_t)>& parts);
// list[position], for a position that is in range.
Expr choose(const Expr& position, Exprs list);

void check_same_element(const Tensor& a, const Tensor& b);

}  // namespace plait::compiler::compose
