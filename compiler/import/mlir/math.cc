// The math dialect. Floats narrower than f32 are worked on as f32.
#include <cmath>
#include <limits>
#include <numbers>

#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/mlir/scalar_ops.h"

namespace plait::compiler::mlir {
namespace {

using compose::abs;
using compose::is_nan;
using compose::like;
using compose::shifted_down;

Expr widened(const Expr& x) { return cast(compose::working_type(x.type()), x); }

Expr infinity_like(const Expr& x) { return like(x, std::numeric_limits<double>::infinity()); }

Expr has_sign_bit(const Expr& x) {
  const Expr bits = bits_of(x);
  return less(ir::integer(bits.type(), range_of(x.type()).max), bits);
}

Expr copy_sign(const Expr& magnitude, const Expr& x) {
  return select(has_sign_bit(x), -abs(magnitude), abs(magnitude));
}

Expr toward_zero(const Expr& x) {
  return select(less(x, like(x, 0)), compose::ceil(x), compose::floor(x));
}

Expr round_away(const Expr& x) {
  const Expr whole = toward_zero(x);
  return select(less_equal(like(x, 0.5), abs(x - whole)), whole + compose::sign(x), whole);
}

// Programs floor these, so a power of the base must not come out just below its exponent.
Expr logarithm(double base, const Expr& x) {
  const Expr rough = compose::log(x) * like(x, 1 / std::log(base));
  const Expr whole = compose::round(rough);
  const double error = x.type() == ElementType::kF64 ? 0x1p-51 : 0x1p-22;
  return select(less_equal(abs(rough - whole), abs(whole) * like(x, error)), whole, rough);
}

// Far out, where 1 - erf(x) has lost its digits, this is Laplace's continued fraction.
Expr complementary_erf(const Expr& x) {
  const bool is_double = x.type() == ElementType::kF64;
  Expr fraction = x;
  for (int n = is_double ? 64 : 24; n > 0; --n) fraction = x + like(x, n / 2.0) / fraction;
  const Expr tail = compose::exp(-x * x) * like(x, std::numbers::inv_sqrtpi) / fraction;
  return select(less(like(x, is_double ? 2 : 1.5), x), tail, like(x, 1) - compose::erf(x));
}

Expr angle_of(const Expr& y, const Expr& x) {
  const Expr low = min(abs(x), abs(y));
  const Expr high = max(abs(x), abs(y));
  const Expr zero = like(x, 0);
  const Expr ratio = select(equal(low, high), cast(x.type(), less(zero, high)), low / high);
  const Expr octant = compose::atan(ratio);
  const Expr quadrant =
      select(less(abs(x), abs(y)), like(x, std::numbers::pi / 2) - octant, octant);
  return copy_sign(select(has_sign_bit(x), like(x, std::numbers::pi) - quadrant, quadrant), y);
}

Expr float_power(const Operands& x) {
  const Expr base = widened(x[0]);
  const Expr exponent = cast(base.type(), is_float(x[1].type()) ? x[1] : as_signed(x[1]));
  Expr product = base;
  for (int count = 1; count <= 4; ++count, product = product * base) {
    if (exponent == like(base, count)) return cast(x.type, product);
  }
  return cast(x.type, compose::pow(base, exponent));
}

// Of an unsigned integer. Each step adds neighbouring fields, and doubles their width.
Expr count_ones(Expr x) {
  for (int width = 1; width < bit_width_of(x.type()); width *= 2) {
    const uint64_t fields = UINT64_MAX / ((uint64_t{1} << width) + 1);
    const Expr mask = ir::integer(x.type(), static_cast<int64_t>(fields));
    x = (x & mask) + (shifted_down(x, width) & mask);
  }
  return x;
}

Expr count_leading_zeros(const Operands& x) {
  Expr smeared = as_unsigned(x[0]);
  for (int count = 1; count < bit_width_of(x.type); count *= 2) {
    smeared = smeared | shifted_down(smeared, count);
  }
  return wrap(x.type, like(smeared, bit_width_of(x.type)) - count_ones(smeared));
}

Expr count_trailing_zeros(const Operands& x) {
  const Expr bits = as_unsigned(x[0]);
  return wrap(x.type,
              min(count_ones(~bits & (bits - like(bits, 1))), like(bits, bit_width_of(x.type))));
}

Expr is_normal(const Operands& x) {
  const ElementType type = x[0].type();
  const Expr magnitude = abs(widened(x[0]));
  const int bias = type == ElementType::kF64   ? 1023
                   : type == ElementType::kF32 ? 127
                                               : encoding_of(type).bias;
  return less_equal(like(magnitude, std::ldexp(1.0, 1 - bias)), magnitude) &
         less(magnitude, infinity_like(magnitude));
}

}  // namespace

void add_math_rules(Rules& rules) {
  const auto add = [&](std::string_view name, Formula formula) {
    rules[fmt::format("math.{}", name)] = elementwise(std::move(formula));
  };
  const std::pair<const char*, Expr (*)(const Expr&)> unary[] = {
      {"absf", abs},
      {"acos", compose::acos},
      {"acosh", compose::acosh},
      {"asin", compose::asin},
      {"asinh", compose::asinh},
      {"atan", compose::atan},
      {"atanh", compose::atanh},
      {"cbrt", [](const Expr& x) { return copy_sign(compose::pow(abs(x), like(x, 1.0 / 3)), x); }},
      {"ceil", compose::ceil},
      {"cos", compose::cos},
      {"cosh", compose::cosh},
      {"erf", compose::erf},
      {"erfc", complementary_erf},
      {"exp", compose::exp},
      {"exp2", [](const Expr& x) { return compose::pow(like(x, 2), x); }},
      {"expm1", compose::expm1},
      {"floor", compose::floor},
      {"isfinite", [](const Expr& x) { return less(abs(x), infinity_like(x)); }},
      {"isinf", [](const Expr& x) { return equal(abs(x), infinity_like(x)); }},
      {"isnan", is_nan},
      {"log", compose::log},
      {"log10", [](const Expr& x) { return logarithm(10, x); }},
      {"log1p", compose::log1p},
      {"log2", [](const Expr& x) { return logarithm(2, x); }},
      {"round", round_away},
      {"roundeven", compose::round},
      {"rsqrt", [](const Expr& x) { return like(x, 1) / compose::sqrt(x); }},
      {"sin", compose::sin},
      {"sinh", compose::sinh},
      {"sqrt", compose::sqrt},
      {"tan", compose::tan},
      {"tanh", compose::tanh},
      {"trunc", toward_zero},
  };
  for (const auto& [name, function] : unary) {
    add(name, [function](const Operands& x) { return cast(x.type, function(widened(x[0]))); });
  }
  add("isnormal", is_normal);
  add("sincos", [](const Operands& x) {
    return cast(x.type, (x.result == 0 ? compose::sin : compose::cos)(widened(x[0])));
  });
  add("atan2",
      [](const Operands& x) { return cast(x.type, angle_of(widened(x[0]), widened(x[1]))); });
  add("copysign",
      [](const Operands& x) { return cast(x.type, copy_sign(widened(x[0]), widened(x[1]))); });
  add("powf", float_power);
  add("fpowi", float_power);
  add("clampf", [](const Operands& x) {
    return cast(x.type, compose::clamp(widened(x[0]), widened(x[1]), widened(x[2])));
  });
  add("fma", [](const Operands& x) {
    return cast(x.type,
                ir::apply(ir::ScalarOp::kFma, {widened(x[0]), widened(x[1]), widened(x[2])}));
  });

  add("absi", [](const Operands& x) { return wrap(x.type, abs(as_signed(x[0]))); });
  add("ipowi", [](const Operands& x) {
    return wrap(x.type, compose::integer_power(as_signed(x[0]), as_signed(x[1])));
  });
  add("ctpop", [](const Operands& x) { return wrap(x.type, count_ones(as_unsigned(x[0]))); });
  add("ctlz", count_leading_zeros);
  add("cttz", count_trailing_zeros);
}

}  // namespace plait::compiler::mlir
