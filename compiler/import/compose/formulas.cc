#include "compiler/import/compose/formulas.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace plait::compiler::compose {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr is_negative(const Expr& x) { return less(x, like(x, 0)); }

Expr with_sign_of(const Expr& x, const Expr& magnitude) {
  return select(is_negative(x), -magnitude, magnitude);
}

Expr is_shift_count(const Expr& count) {
  return ~is_negative(count) & less(count, ir::integer(count.type(), 8 * size_of(count.type())));
}

constexpr int kDigitBits = 26;

// The exact remainder of two f64 magnitudes whose quotient has at most kDigitBits. Its product with
// `y` is exact too, unless `y` has all the bits of an f64: then it is taken in two parts.
Expr short_remainder(const Expr& x, const Expr& y, bool has_all_bits) {
  const Expr quotient = floor(x / y);
  if (!has_all_bits) return select(less(x, y), x, x - quotient * y);
  const Expr mask = ir::integer(ElementType::kU64, -(int64_t{2} << kDigitBits));
  const Expr high = bitcast(y.type(), bitcast(mask.type(), y) & mask);
  const Expr rest = x - quotient * high - quotient * (y - high);
  // The division may have rounded up to a whole number.
  return select(less(x, y), x, select(is_negative(rest), rest + y, rest));
}

// exp(x) / 2, without overflowing where only exp(x) would.
Expr half_exp(const Expr& x) {
  const Expr root = exp(x * like(x, 0.5));
  return root * like(x, 0.5) * root;
}

// log(x + sqrt(x^2 +- 1)), from `small` where x^2 is safe from overflow and still differs from
// that.
Expr inverse_hyperbolic(const Expr& x, const Expr& small) {
  return select(less(like(x, 0x1p28), x), log(x) + like(x, std::numbers::ln2), small);
}

}  // namespace

Expr sign(const Expr& x) {
  return select(less(like(x, 0), x), like(x, 1), select(is_negative(x), like(x, -1), x));
}

Expr truncated_remainder(const Expr& a, const Expr& b) {
  if (!is_float(a.type())) return ir::apply(ir::ScalarOp::kRem, {a, b});
  const Expr x = abs(cast(ElementType::kF64, a));
  const Expr y = abs(cast(ElementType::kF64, b));
  // Long division. Eleven digits span all that an f32 can hold, and an f64 would need eighty.
  const bool is_double = a.type() == ElementType::kF64;
  const int digits = is_double ? 4 : a.type() == ElementType::kF16 ? 2 : 11;
  Expr rest = x;
  for (int digit = digits - 1; digit > 0; --digit) {
    rest = short_remainder(rest, y * like(y, std::ldexp(1, digit * kDigitBits)), is_double);
  }
  rest = if_else(less(x, y * like(y, std::ldexp(1, kDigitBits))), x, rest);
  return select(less(x, y), a,
                with_sign_of(a, cast(a.type(), short_remainder(rest, y, is_double))));
}

Expr floored_remainder(const Expr& a, const Expr& b) {
  if (a.type() == ElementType::kI64 && is_true(less(0, b))) return mod(a, b);
  const Expr rest = truncated_remainder(a, b);
  const Expr signs_differ = ~equal(is_negative(rest), is_negative(b));
  return select(~equal(rest, like(a, 0)) & signs_differ, rest + b, rest);
}

Expr integer_power(const Expr& base, const Expr& exponent) {
  // Past 63, only 0, 1 and -1 do not overflow, and only the exponent's parity matters to those.
  const Expr given = cast(ElementType::kI64, exponent);
  const Expr count = select(is_within(given, 64), given, 62 + (given & 1));
  const Expr one = like(base, 1);
  Expr result = one;
  for (int bit = 32; bit > 0; bit /= 2) {
    const Expr square = result * result;
    result = select(equal(count & bit, 0), square, square * base);
  }
  return select(less(given, 0) & ~equal(abs(base), one), like(base, 0), result);
}

Expr shift_left(const Expr& x, const Expr& count) {
  return select(is_shift_count(count), ir::apply(ir::ScalarOp::kShiftLeft, {x, count}), like(x, 0));
}

Expr shift_right(const Expr& x, const Expr& count) {
  const Expr fill = select(is_negative(x), ir::integer(x.type(), -1), like(x, 0));
  return select(is_shift_count(count), ir::apply(ir::ScalarOp::kShiftRight, {x, count}), fill);
}

Expr log1p(const Expr& x) {
  // The last factor undoes the rounding of the sum.
  const Expr one = like(x, 1);
  const Expr sum = one + x;
  return select(equal(sum, one) | equal(x, like(x, kInfinity)), x, log(sum) * (x / (sum - one)));
}

Expr expm1(const Expr& x) {
  const Expr one = like(x, 1);
  const Expr t = tanh(x * like(x, 0.5));
  return select(less(abs(x), like(x, 0.5)), (t + t) / (one - t), exp(x) - one);
}

Expr tan(const Expr& x) { return sin(x) / cos(x); }

Expr asin(const Expr& x) { return atan(x / sqrt((like(x, 1) - x) * (like(x, 1) + x))); }

Expr acos(const Expr& x) { return like(x, 2) * atan(sqrt((like(x, 1) - x) / (like(x, 1) + x))); }

Expr cosh(const Expr& x) {
  const Expr half = half_exp(abs(x));
  return half + like(x, 0.25) / half;
}

Expr sinh(const Expr& x) { return tanh(x) * cosh(x); }

Expr asinh(const Expr& x) {
  const Expr one = like(x, 1);
  const Expr a = abs(x);
  return with_sign_of(x, inverse_hyperbolic(a, log1p(a + a * a / (one + sqrt(one + a * a)))));
}

Expr acosh(const Expr& x) {
  const Expr above = x - like(x, 1);
  return inverse_hyperbolic(x, log1p(above + sqrt(above) * sqrt(x + like(x, 1))));
}

Expr atanh(const Expr& x) {
  const Expr a = abs(x);
  return with_sign_of(x, like(x, 0.5) * log1p((a + a) / (like(x, 1) - a)));
}

Expr relu(const Expr& x) { return max(x, like(x, 0)); }

Expr leaky_relu(const Expr& x, const Expr& slope) { return select(is_negative(x), x * slope, x); }

Expr thresholded_relu(const Expr& x, double threshold) {
  return select(less(like(x, threshold), x), x, like(x, 0));
}

Expr sigmoid(const Expr& x) { return like(x, 1) / (like(x, 1) + exp(-x)); }

Expr hard_sigmoid(const Expr& x, double slope, double offset) {
  return clamp(x * like(x, slope) + like(x, offset), like(x, 0), like(x, 1));
}

Expr softplus(const Expr& x) { return relu(x) + log1p(exp(-abs(x))); }

Expr softsign(const Expr& x) { return x / (like(x, 1) + abs(x)); }

Expr swish(const Expr& x, double alpha) { return x * sigmoid(x * like(x, alpha)); }

Expr hard_swish(const Expr& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }

Expr elu(const Expr& x, double alpha) {
  return select(is_negative(x), like(x, alpha) * expm1(x), x);
}

Expr gelu(const Expr& x) {
  return like(x, 0.5) * x * (like(x, 1) + erf(x * like(x, std::numbers::sqrt2 / 2)));
}

Expr gelu_by_tanh(const Expr& x) {
  const Expr scale = like(x, std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return like(x, 0.5) * x * (like(x, 1) + tanh(scale * (x + like(x, 0.044715) * x * x * x)));
}

}  // namespace plait::compiler::compose
