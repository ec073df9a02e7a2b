#include "compiler/codegen/math.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "compiler/codegen/shifts.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;
using Coefficients = std::vector<double>;  // From the constant one upwards.

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct FloatFormat {
  ElementType bits;
  int fraction_bits;
  int bias;
};

bool is_single(const Expr& x) { return x.type() == ElementType::kF32; }
FloatFormat format_of(const Expr& x) {
  return is_single(x) ? FloatFormat{ElementType::kU32, 23, 127}
                      : FloatFormat{ElementType::kU64, 52, 1023};
}

Expr like(const Expr& x, double value) { return ir::number(x.type(), value); }
Expr magnitude_of(const Expr& x) { return ir::apply(ScalarOp::kAbs, {x}); }
Expr multiply_add(const Expr& a, const Expr& b, const Expr& c) {
  return ir::apply(ScalarOp::kFma, {a, b, c});
}
Expr clamp_to(const Expr& x, double low, double high) {
  return min(max(x, like(x, low)), like(x, high));
}

// `value`, negated if the sign bit of `x` is set.
Expr times_sign_of(const Expr& x, const Expr& value) {
  const ElementType bits = format_of(x).bits;
  const Expr sign = bitcast(bits, x) & bitcast(bits, like(x, -0.0));
  return bitcast(x.type(), ir::apply(ScalarOp::kXor, {bitcast(bits, value), sign}));
}

Expr horner(const Expr& x, const Coefficients& coefficients) {
  Expr sum = like(x, coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;)
    sum = multiply_add(sum, x, like(x, coefficients[i]));
  return sum;
}

// 1, then each the one before times ratio(its position).
Coefficients series(int count, double (*ratio)(int)) {
  Coefficients terms = {1};
  for (int i = 1; i < count; ++i) terms.push_back(terms.back() * ratio(i));
  return terms;
}

// (exp(r) - 1) / r, for |r| up to ln(2) / 2.
Expr exp_slope(const Expr& r) {
  // A minimax fit for f32, and the Taylor series for f64.
  return horner(r, is_single(r) ? Coefficients{1, 0.499999934, 0.166665205, 0.0416683899,
                                               0.00836873581, 0.00138145599}
                                : series(13, [](int i) { return 1.0 / (i + 1); }));
}

// exp(x) = 2^n * exp(r), where x = n * ln(2) + r.
Expr expand_exp(const Expr& x) {
  const auto [bits, fraction_bits, bias] = format_of(x);
  const Expr bounded =
      clamp_to(x, (0.7 - bias) * std::numbers::ln2, (bias + 1.3) * std::numbers::ln2);
  // Adding this rounds to an integer, and leaves the exponent field of 2^(n - 1) in the low bits.
  const Expr rounder = like(x, std::ldexp(1.5, fraction_bits) + bias - 1);
  const Expr shifted = multiply_add(bounded, like(x, std::numbers::log2e), rounder);
  const Expr n = shifted - rounder;
  // ln(2) in two parts, of which the first times n is exact.
  const double high = is_single(x) ? 0x1.62e4p-1 : 0x1.62e42feep-1;
  const auto low = static_cast<double>(std::numbers::ln2_v<long double> - high);
  // Not by fma, which Vulkan drivers may take apart and reassociate.
  const Expr r = bounded - n * like(x, high) - n * like(x, low);
  const Expr half_scale = bitcast(x.type(), shift_left(bitcast(bits, shifted), fraction_bits));
  return multiply_add(exp_slope(r), r + r, like(x, 2)) * half_scale;
}

// log(x) = n * ln(2) + 2 * atanh((m - 1) / (m + 1)), where x = 2^n * m and m is within √2 of 1.
Expr expand_log(const Expr& x) {
  const auto [bits, fraction_bits, bias] = format_of(x);
  const Expr one = like(x, 1);
  const Expr raised =
      bitcast(bits, x) + (bitcast(bits, one) - bitcast(bits, like(x, std::numbers::sqrt2 / 2)));
  const Expr field = shift_right(raised, fraction_bits);
  const Expr m =
      bitcast(x.type(), bitcast(bits, x) + bitcast(bits, one) - shift_left(field, fraction_bits));
  const Expr n = cast(x.type(), cast(ElementType::kI32, field)) - like(x, bias);
  const Expr s = (m - one) / (m + one);
  const Expr slope = horner(
      s * s, series(is_single(x) ? 5 : 11, [](int i) { return (2.0 * i - 1) / (2 * i + 1); }));
  const Expr finite = multiply_add(n, like(x, std::numbers::ln2), (s + s) * slope);
  // Denormals count as zero, whether or not the device flushes them.
  const Expr least = like(x, std::ldexp(1.0, 1 - bias));
  const Expr special = select(less(magnitude_of(x), least), like(x, -kInfinity),
                              select(less(x, least), like(x, NAN), x));
  return select(less_equal(least, x) & less(x, like(x, kInfinity)), finite, special);
}

Expr square_repeatedly(Expr x, int times) {
  while (times-- > 0) x = x * x;
  return x;
}

// x * P(x²) below 1 in magnitude, and ±(1 - tail) from there on. The error of the tail shrinks with
// it, so results near ±1 are rounded almost correctly, as 1 + erf(x) in a GELU needs.
Expr odd_sigmoid(const Expr& x, const Coefficients& p, const Expr& tail) {
  const Expr one = like(x, 1);
  return select(less_equal(one, magnitude_of(x)), times_sign_of(x, one - tail),
                x * horner(x * x, p));
}

// |x|, or `limit` if that is less or if x is NaN. It takes one instruction, unlike min.
Expr magnitude_up_to(const Expr& x, double limit) {
  return select(less(magnitude_of(x), like(x, limit)), magnitude_of(x), like(x, limit));
}

// The f32 coefficients of tanh and erf are weighted minimax fits.
Expr expand_tanh(const Expr& x) {
  if (is_single(x)) {
    // Of exp(|x| / 4).
    const Expr root =
        horner(magnitude_up_to(x, 9.5), {1.00000349, 0.24998542, 0.0312742552, 0.00258345508,
                                         0.000172504216, 5.63922286e-06, 6.52259252e-07});
    return odd_sigmoid(x,
                       {1, -0.333332787, 0.133321594, -0.0538708953, 0.0214647652, -0.00791735592,
                        0.00228215912, -0.000353323654},
                       like(x, 2) / (square_repeatedly(root, 3) + like(x, 1)));
  }
  const Expr twice = clamp_to(x + x, -80, 80);
  const Expr rise = select(less(magnitude_of(twice), like(x, 0.34)), twice * exp_slope(twice),
                           expand_exp(twice) - like(x, 1));
  return rise / (rise + like(x, 2));
}

Expr expand_erf(const Expr& x) {
  if (is_single(x)) {
    // Of the 16th root of 1 - erf(|x|).
    const Expr root =
        horner(magnitude_up_to(x, 4), {1.00013472, -0.0711564098, -0.0360257644, -0.00513208984,
                                       0.00339072779, -0.000391361028, 1.13591489e-05});
    return odd_sigmoid(
        x, {1.12837912, -0.376123261, 0.11280179, -0.0267112759, 0.00491750569, -0.00056312175},
        square_repeatedly(root, 4));
  }
  // A series without cancellation: 2/√π * exp(-x²) * x * Σ (2x²)^i / (2i + 1)!!
  const Expr bounded = clamp_to(x, -6, 6);
  const Expr square = bounded * bounded;
  const Expr sum = horner(square, series(100, [](int i) { return 2.0 / (2 * i + 1); }));
  return clamp_to(like(x, 2 * std::numbers::inv_sqrtpi) * expand_exp(-square) * x * sum, -1, 1);
}

// The bits of 2/π, from 64 places before the point.
constexpr uint32_t kTwoOverPi[] = {
    0,          0,          0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041,
    0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e,
    0xe88235f5, 0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b,
    0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d,
    0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046, 0xfc7b6bab};

// A long number as ui32 digits, the most significant first.
using Limbs = std::vector<Expr>;

// `count` limbs of kTwoOverPi, from the bit `start`, which is at most `last_start`.
Limbs window_of_two_over_pi(const Expr& start, unsigned last_start, size_t count) {
  Limbs words;
  for (const uint32_t word : kTwoOverPi) words.push_back(like(start, word));
  for (size_t step = std::bit_floor(last_start / 32); step > 0; step /= 2) {
    const Expr stays = equal(start & like(start, 32 * static_cast<double>(step)), like(start, 0));
    for (size_t i = 0; i + step < words.size(); ++i)
      words[i] = select(stays, words[i], words[i + step]);
  }
  const Expr offset = start & like(start, 31);
  Limbs window;
  for (size_t i = 0; i < count; ++i) {
    window.push_back(
        ir::apply(ScalarOp::kShiftLeft, {words[i], offset}) |
        ir::apply(ScalarOp::kShiftRight, {shift_right(words[i + 1], 1), like(start, 31) - offset}));
  }
  return window;
}

// As many of the product's low limbs as `a` has.
Limbs low_product(const Limbs& a, const Limbs& b) {
  const auto wide = [](const Expr& limb) { return cast(ElementType::kU64, limb); };
  Limbs product(a.size(), like(a[0], 0));
  for (size_t place = 0; place < b.size(); ++place) {
    Expr carry = wide(like(a[0], 0));
    for (size_t i = a.size(); i-- > place;) {
      const Expr sum =
          wide(a[i]) * wide(b[b.size() - 1 - place]) + wide(product[i - place]) + carry;
      product[i - place] = cast(ElementType::kU32, sum);
      carry = shift_right(sum, 32);
    }
  }
  return product;
}

// |x| = quarters * π/2 + rest, modulo 2π, with the rest within ±π/4.
struct Angle {
  Expr quarters;
  Expr rest;
};

// Payne and Hanek's method: in integers, multiply the significand by only those bits of 2/π that
// add neither whole turns nor too little to matter. It is equally accurate at every magnitude.
Angle reduce_angle(const Expr& x) {
  const auto [bits, fraction_bits, bias] = format_of(x);
  const auto limb = [](const Expr& value) { return cast(ElementType::kU32, value); };
  const Expr pattern = bitcast(bits, magnitude_of(x));
  const Expr leading_one = ir::integer(bits, int64_t{1} << fraction_bits);
  const Expr significand = (pattern & (leading_one - like(pattern, 1))) | leading_one;
  const int first_field = bias + fraction_bits - 62;  // The one whose window starts at bit 0.
  const Expr field = limb(shift_right(pattern, fraction_bits));
  const Expr start = max(field, like(field, first_field)) - like(field, first_field);
  // Two bits before the point, and enough after it for the float that is nearest to any k * π/2.
  const Limbs turns =
      low_product(window_of_two_over_pi(start, 2 * bias + 1 - first_field, is_single(x) ? 3 : 6),
                  is_single(x) ? Limbs{significand}
                               : Limbs{limb(shift_right(significand, 32)), limb(significand)});

  // All ones if the next quarter is the nearer. The distance to it is then the complement.
  const Expr rounds_up = bitcast(
      ElementType::kU32, shift_right(bitcast(ElementType::kI32, shift_left(turns[0], 2)), 31));
  Expr distance;
  for (size_t i = turns.size(); i-- > 0;) {
    const Expr digits = ir::apply(ScalarOp::kXor, {turns[i], rounds_up});
    const Expr part = cast(x.type(), i == 0 ? digits & like(digits, (1 << 30) - 1) : digits);
    distance = distance ? multiply_add(distance, like(x, 0x1p-32), part) : part;
  }
  const Expr zero = like(field, 0);
  const Expr rest = distance * like(x, 0x1p-31 * std::numbers::pi);
  const Expr is_small = less(magnitude_of(x), like(x, std::numbers::pi / 4));
  return {select(is_small, zero, shift_right(turns[0], 30) - rounds_up),
          select(is_small, magnitude_of(x), select(equal(rounds_up, zero), rest, -rest))};
}

// sin(|x| + extra_quarters * π/2), by the Taylor series.
Expr shifted_sine(const Expr& x, int extra_quarters) {
  const auto [reduced_quarters, r] = reduce_angle(x);
  const Expr quarters = reduced_quarters + like(reduced_quarters, extra_quarters);
  const auto lacks = [&](int bit) {
    return equal(quarters & like(quarters, bit), like(quarters, 0));
  };
  const int terms = is_single(x) ? 5 : 9;
  const Expr sine =
      r * horner(r * r, series(terms, [](int i) { return -1.0 / (2 * i * (2 * i + 1)); }));
  const Expr cosine =
      horner(r * r, series(terms, [](int i) { return -1.0 / (2 * i * (2 * i - 1)); }));
  const Expr value = select(lacks(1), sine, cosine);
  return select(less(magnitude_of(x), like(x, kInfinity)), select(lacks(2), value, -value),
                like(x, NAN));
}

Expr expand_sin(const Expr& x) { return times_sign_of(x, shifted_sine(x, 0)); }
Expr expand_cos(const Expr& x) { return shifted_sine(x, 1); }

// atan|x| = k * π/4 + atan(t), with t within ±tan(π/8), where the Taylor series converges quickly.
Expr expand_atan(const Expr& x) {
  const Expr one = like(x, 1);
  const Expr a = magnitude_of(x);
  const auto by_range = [&](const Expr& low, const Expr& middle, const Expr& high) {
    return select(less(like(x, std::numbers::sqrt2 + 1), a), high,
                  select(less(like(x, std::numbers::sqrt2 - 1), a), middle, low));
  };
  const Expr t = by_range(a, a - one, -one) / by_range(one, a + one, a);
  const Expr slope = horner(
      t * t, series(is_single(x) ? 9 : 20, [](int i) { return (1 - 2.0 * i) / (2 * i + 1); }));
  const Expr base =
      by_range(like(x, 0), like(x, std::numbers::pi / 4), like(x, std::numbers::pi / 2));
  return times_sign_of(x, multiply_add(t, slope, base));
}

Expr is_whole(const Expr& x) { return equal(ir::apply(ScalarOp::kFloor, {x}), x); }

// size^y, for a size that is not negative. In f32 the detour through f64 makes whole powers exact.
// In f64 they take multiplications, wherever those round no more than the logarithm would.
Expr positive_power(const Expr& size, const Expr& y) {
  const Expr exponent = cast(ElementType::kF64, y) * expand_log(cast(ElementType::kF64, size));
  if (is_single(size)) return cast(size.type(), expand_exp(exponent));
  constexpr int kCountBits = 11;
  const Expr count = cast(ElementType::kU32, magnitude_of(y));
  Expr product = like(y, 1);
  for (int bit = 1 << (kCountBits - 1); bit > 0; bit /= 2) {
    const Expr square = product * product;
    product = select(equal(count & like(count, bit), like(count, 0)), square, square * size);
  }
  const Expr is_negative = less(y, like(y, 0));
  const Expr most = clamp_to(magnitude_of(exponent + exponent), 64, (1 << kCountBits) - 1);
  // A denormal product would lose the digits of its reciprocal.
  const Expr multiplies = is_whole(y) & less_equal(magnitude_of(y), most) &
                          (~is_negative | less(exponent, like(y, 708)));
  return select(multiplies, select(is_negative, like(y, 1) / product, product),
                expand_exp(exponent));
}

// The special cases are those of C's pow.
Expr expand_pow(const Expr& x, const Expr& y) {
  const Expr one = like(x, 1);
  const Expr size = magnitude_of(x);
  const Expr is_infinite = equal(size, like(x, kInfinity));
  const Expr power = select(equal(size, one) & equal(y, y), one, positive_power(size, y));
  const Expr is_odd = is_whole(y) & ~is_whole(y * like(x, 0.5));
  const Expr has_sign =
      less(bitcast(format_of(x).bits, magnitude_of(x)), bitcast(format_of(x).bits, x));
  const Expr has_no_root = less(x, like(x, 0)) & ~is_whole(y) & ~is_infinite;
  const Expr general = select(has_no_root, like(x, NAN), select(has_sign & is_odd, -power, power));
  return select(equal(y, like(x, 0)) | equal(x, one), one, general);
}

}  // namespace

Expr expand_math(const Expr& expr) {
  constexpr std::pair<ScalarOp, Expr (*)(const Expr&)> kExpansions[] = {
      {ScalarOp::kExp, expand_exp},  {ScalarOp::kLog, expand_log}, {ScalarOp::kTanh, expand_tanh},
      {ScalarOp::kErf, expand_erf},  {ScalarOp::kSin, expand_sin}, {ScalarOp::kCos, expand_cos},
      {ScalarOp::kAtan, expand_atan}};
  Expr result = rewrite(expr, ScalarOp::kPow, [](const Expr& call) {
    return expand_pow(call.operand(0), call.operand(1));
  });
  for (const auto& expansion : kExpansions) {
    result = rewrite(result, expansion.first,
                     [&](const Expr& call) { return expansion.second(call.operand(0)); });
  }
  return result;
}

}  // namespace plait::compiler
