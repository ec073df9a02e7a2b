#include "compiler/codegen/storage_types.h"

#include <cmath>

#include "compiler/codegen/shifts.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;
using enum ElementType;

constexpr int kSingleFraction = 23;
constexpr int kSingleBias = 127;

Expr u32(int64_t value) { return ir::integer(kU32, value); }
Expr own_bits(ElementType type, const Expr& bits) {
  return bits & ir::integer(bits.type(), (1 << bit_width_of(type)) - 1);
}

// As an f32 or an i32.
Expr value_of_byte(ElementType type, const Expr& byte) {
  const Expr bits = cast(kU32, byte);
  const int spare = 32 - bit_width_of(type);
  if (is_signed(type)) return shift_right(bitcast(kI32, shift_left(bits, spare)), spare);
  if (!is_float(type)) return bitcast(kI32, own_bits(type, bits));

  const auto [fraction_bits, bias, sign, largest, infinity, nan] = encoding_of(type);
  const Expr quiet = ir::number(kF32, NAN);
  if (sign == 0) {
    const Expr power = max(shift_left(bits, kSingleFraction), u32(1 << (kSingleFraction - 1)));
    return select(equal(bits, u32(nan)), quiet, bitcast(kF32, power));
  }
  const Expr pattern = bits & u32(sign - 1);
  const Expr denormal = cast(kF32, bitcast(kI32, pattern)) *
                        ir::number(kF32, std::ldexp(1.0, 1 - bias - fraction_bits));
  const Expr normal = shift_left(pattern + u32((kSingleBias - bias) << fraction_bits),
                                 kSingleFraction - fraction_bits);
  Expr magnitude = select(less(pattern, u32(1 << fraction_bits)), denormal, bitcast(kF32, normal));
  if (nan != 0)
    magnitude =
        select(nan == sign ? equal(bits, u32(nan)) : less(u32(largest), pattern), quiet, magnitude);
  if (infinity != 0)
    magnitude = select(equal(pattern, u32(infinity)), ir::number(kF32, INFINITY), magnitude);
  return bitcast(kF32, bitcast(kU32, magnitude) | shift_left(bits & u32(sign), spare));
}

Expr pattern_of_single(ElementType type, const Expr& value) {
  const FloatEncoding encoding = encoding_of(type);
  const Expr magnitude = bitcast(kU32, value) & u32(INT32_MAX);
  if (encoding.sign == 0) return shift_right(magnitude, kSingleFraction);

  // Adding a number whose last place is the result's rounds, and leaves the significand in the low
  // bits. Its leading one, and any carry, add themselves to the exponent field.
  const Expr bounded = min(magnitude, bitcast(kU32, ir::number(kF32, 2 * largest_float(type))));
  const Expr least_field = u32(kSingleBias + 1 - encoding.bias);
  const Expr field = max(shift_right(bounded, kSingleFraction), least_field);
  const Expr rounder =
      shift_left(field + u32(kSingleFraction - encoding.fraction_bits), kSingleFraction);
  const Expr significand = bitcast(kU32, bitcast(kF32, bounded) + bitcast(kF32, rounder)) - rounder;
  const Expr rounded = shift_left(field - least_field, encoding.fraction_bits) + significand;
  const Expr pattern =
      select(equal(value, value),
             select(less(u32(encoding.largest), rounded), u32(encoding.overflow()), rounded),
             u32(encoding.nan));
  const Expr with_sign =
      pattern | (shift_right(bitcast(kU32, value), 32 - bit_width_of(type)) & u32(encoding.sign));
  return encoding.nan == encoding.sign ? select(equal(pattern, u32(0)), pattern, with_sign)
                                       : with_sign;
}

Expr byte_of_value(ElementType type, const Expr& value) {
  if (is_float(type)) return cast(kU8, pattern_of_single(type, cast(kF32, value)));
  Expr whole = cast(kI32, value);
  if (is_float(value.type())) {
    const auto limit = [&](double end) {
      return ir::integer(kI32, ir::round_to(type, end).integer);
    };
    whole = min(max(whole, limit(-INFINITY)), limit(INFINITY));
  }
  return cast(kU8, own_bits(type, whole));
}

class ByteRewriter {
 public:
  Expr operator()(const Expr& expr) {
    if (expr.is(ScalarOp::kVariable)) return expr;
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    return done_[expr] = as_byte(expr);
  }

 private:
  Expr as_byte(const Expr& expr) {
    std::vector<Expr> operands = expr.operands();
    for (Expr& operand : operands) operand = (*this)(operand);
    const ElementType type = expr.type();
    if (expr.is(ScalarOp::kCast) && is_storage_type(expr.operand(0).type())) {
      operands[0] = value_of_byte(expr.operand(0).type(), operands[0]);
    }
    if (!is_storage_type(type)) return with_operands(expr, std::move(operands));
    switch (expr.op()) {
      case ScalarOp::kConstant: return bitcast(kU8, expr);
      case ScalarOp::kFail: return ir::failure(kU8, expr.message());
      case ScalarOp::kLoad: return ir::load(kU8, expr.id(), std::move(operands));
      case ScalarOp::kCast: return byte_of_value(type, operands[0]);
      case ScalarOp::kBitcast: return bitcast(kU8, operands[0]);
      default: return ir::apply(expr.op(), std::move(operands));
    }
  }

  ir::ExprMap<Expr> done_;
};

}  // namespace

Expr storage_types_as_bytes(const Expr& expr) { return ByteRewriter()(expr); }

}  // namespace plait::compiler
