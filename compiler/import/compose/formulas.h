// Scalar functions: short names for the IR's own, and others that are composed from those.
#pragma once

#include "compiler/ir/expr.h"

namespace plait::compiler::compose {

using ir::Expr;

// A constant of the same type as `x`.
inline Expr like(const Expr& x, double value) { return ir::number(x.type(), value); }

inline Expr abs(const Expr& x) { return ir::apply(ir::ScalarOp::kAbs, {x}); }
inline Expr floor(const Expr& x) { return ir::apply(ir::ScalarOp::kFloor, {x}); }
inline Expr ceil(const Expr& x) { return ir::apply(ir::ScalarOp::kCeil, {x}); }
inline Expr round(const Expr& x) { return ir::apply(ir::ScalarOp::kRound, {x}); }
inline Expr sqrt(const Expr& x) { return ir::apply(ir::ScalarOp::kSqrt, {x}); }
inline Expr exp(const Expr& x) { return ir::apply(ir::ScalarOp::kExp, {x}); }
inline Expr log(const Expr& x) { return ir::apply(ir::ScalarOp::kLog, {x}); }
inline Expr tanh(const Expr& x) { return ir::apply(ir::ScalarOp::kTanh, {x}); }
inline Expr erf(const Expr& x) { return ir::apply(ir::ScalarOp::kErf, {x}); }
inline Expr sin(const Expr& x) { return ir::apply(ir::ScalarOp::kSin, {x}); }
inline Expr cos(const Expr& x) { return ir::apply(ir::ScalarOp::kCos, {x}); }
inline Expr atan(const Expr& x) { return ir::apply(ir::ScalarOp::kAtan, {x}); }
inline Expr pow(const Expr& a, const Expr& b) { return ir::apply(ir::ScalarOp::kPow, {a, b}); }

inline Expr is_nan(const Expr& x) { return ~equal(x, x); }
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) {
  return min(max(x, low), high);
}
// Whether 0 <= index < extent.
inline Expr is_within(const Expr& index, const Expr& extent) {
  return less_equal(0, index) & less(index, extent);
}
// Counts a negative index from the end.
inline Expr wrap_negative(const Expr& index, const Expr& extent) {
  return select(less(index, 0), index + extent, index);
}

Expr sign(const Expr& x);
// Both are exact, for f64 as long as the quotient is below 2^104.
Expr truncated_remainder(const Expr& a, const Expr& b);
Expr floored_remainder(const Expr& a, const Expr& b);
// Exact unless it overflows. A negative exponent gives the reciprocal, truncated.
Expr integer_power(const Expr& base, const Expr& exponent);
// A count that is negative, or is the width or more, shifts every bit out.
Expr shift_left(const Expr& x, const Expr& count);
Expr shift_right(const Expr& x, const Expr& count);
// By a constant that is below the width.
inline Expr shifted_down(const Expr& x, int count) {
  return ir::apply(ir::ScalarOp::kShiftRight, {x, like(x, count)});
}

// These keep their relative accuracy near 0.
Expr log1p(const Expr& x);
Expr expm1(const Expr& x);
Expr tan(const Expr& x);
Expr asin(const Expr& x);
Expr acos(const Expr& x);
Expr sinh(const Expr& x);
Expr cosh(const Expr& x);
Expr asinh(const Expr& x);
Expr acosh(const Expr& x);
Expr atanh(const Expr& x);

Expr relu(const Expr& x);
Expr leaky_relu(const Expr& x, const Expr& slope);
Expr thresholded_relu(const Expr& x, double threshold);
Expr sigmoid(const Expr& x);
Expr hard_sigmoid(const Expr& x, double slope, double offset);
Expr softplus(const Expr& x);
Expr softsign(const Expr& x);
Expr swish(const Expr& x, double alpha);
Expr hard_swish(const Expr& x);
Expr elu(const Expr& x, double alpha);
Expr gelu(const Expr& x);
Expr gelu_by_tanh(const Expr& x);

}  // namespace plait::compiler::compose
