#include "compiler/codegen/half_floats.h"

#include "compiler/codegen/shifts.h"
#include "compiler/codegen/storage_types.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;
using enum ElementType;

bool is_half(ElementType type) { return type == kF16 || type == kBF16; }

Expr word(int64_t value) { return ir::integer(kU32, value); }

// The difference between the exponent biases of f32 and f16, in an f32's exponent field.
constexpr int64_t kRebias = (127 - 15) << 23;

// Neither direction makes an f32 denormal of an f16, so flushing those does no harm.
Expr decode_half(ElementType type, const Expr& stored) {
  const Expr bits = cast(kU32, stored);
  if (type == kBF16) return bitcast(kF32, shift_left(bits, 16));
  const Expr magnitude = bits & word(0x7fff);
  const Expr tiny = cast(kF32, bitcast(kI32, magnitude)) * ir::number(kF32, 0x1p-24);
  const Expr rebiased = shift_left(magnitude, 13) +
                        select(less(magnitude, word(0x7c00)), word(kRebias), word(2 * kRebias));
  return bitcast(kF32, select(less(magnitude, word(0x400)), bitcast(kU32, tiny), rebiased) |
                           shift_left(bits & word(0x8000), 16));
}

// Drops the low `count` bits, rounding to nearest even.
Expr round_off(const Expr& bits, int count) {
  return shift_right(bits + word((1 << (count - 1)) - 1) + (shift_right(bits, count) & word(1)),
                     count);
}

Expr encode_half(ElementType type, const Expr& value) {
  const Expr bits = bitcast(kU32, value);
  const Expr magnitude = bits & word(0x7fffffff);
  const Expr is_nan = less(word(0x7f800000), magnitude);
  if (type == kBF16) return cast(kU16, select(is_nan, word(0x7fc0), round_off(bits, 16)));
  // Adding a half leaves multiples of 2^-24 in the low bits.
  const Expr half = ir::number(kF32, 0.5);
  const Expr tiny = bitcast(kU32, bitcast(kF32, magnitude) + half) - bitcast(kU32, half);
  const Expr normal = min(round_off(magnitude - word(kRebias), 13), word(0x7c00));
  const Expr finite = select(less(magnitude, word(kRebias + (1 << 23))), tiny, normal);
  return cast(kU16, select(is_nan, word(0x7e00), finite) | (shift_right(bits, 16) & word(0x8000)));
}

class HalfWidener {
 public:
  Expr operator()(const Expr& expr) {
    if (expr.is(ScalarOp::kVariable)) return expr;
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    return done_[expr] = widen(expr);
  }

 private:
  Expr widen(const Expr& expr) {
    std::vector<Expr> operands;
    for (const Expr& operand : expr.operands()) operands.push_back((*this)(operand));
    const ElementType type = expr.type();
    if (expr.is(ScalarOp::kBitcast)) {
      const ElementType from = expr.operand(0).type();
      const Expr bits = is_half(from) ? stored(from, operands[0]) : operands[0];
      return is_half(type) ? decoded(type, bitcast(kU16, bits)) : bitcast(type, bits);
    }
    if (!is_half(type)) return with_operands(expr, std::move(operands));

    const auto rounded = [&](const Expr& value) { return decoded(type, encode_half(type, value)); };
    using enum ScalarOp;
    switch (expr.op()) {
      case kConstant: return ir::number(kF32, expr.scalar().real);
      case kFail: return ir::failure(kF32, expr.message());
      case kLoad: return decoded(type, ir::load(kU16, expr.id(), std::move(operands)));
      case kAccumulator: return rounded(ir::accumulator(kF32));
      case kCast: return rounded(cast(kF32, operands[0]));
      case kNegate:
      case kAbs:
      case kMin:
      case kMax:
      case kSelect:
      case kIf: return ir::apply(expr.op(), std::move(operands));
      default: return rounded(ir::apply(expr.op(), std::move(operands)));
    }
  }

  Expr decoded(ElementType type, const Expr& bits) {
    Expr value = decode_half(type, bits);
    encodings_[value] = bits;
    return value;
  }

  Expr stored(ElementType type, const Expr& value) const {
    const auto known = encodings_.find(value);
    return known != encodings_.end() ? known->second : encode_half(type, value);
  }

  ir::ExprMap<Expr> done_;
  ir::ExprMap<Expr> encodings_;
};

}  // namespace

Expr widen_halves(const Expr& expr) { return HalfWidener()(storage_types_as_bytes(expr)); }

Expr as_stored(const Expr& expr) {
  if (is_storage_type(expr.type())) return bitcast(kU8, expr);
  return is_half(expr.type()) ? bitcast(kU16, expr) : expr;
}

}  // namespace plait::compiler
