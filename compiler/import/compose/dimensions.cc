#include "compiler/import/compose/dimensions.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "compiler/import/compose/extents.h"

namespace plait::compiler::compose {
namespace {

using ir::ScalarOp;

// Leaves most of an f32's digits to the whole part.
constexpr int64_t kMaxDenominator = 1024;

struct Fraction {
  Expr numerator;
  int64_t denominator = 1;

  // Otherwise the float was rounded, and all that is still known is its floor and its ceiling.
  bool is_exact() const { return std::has_single_bit(static_cast<uint64_t>(denominator)); }
};

class FractionFinder {
 public:
  // What a float stands for, if that is known.
  std::optional<Fraction> find(const Expr& real) {
    if (const auto found = known_.find(real); found != known_.end()) return found->second;
    std::optional<Fraction> fraction = size_of(real.type()) >= 4 ? derive(real) : std::nullopt;
    if (fraction && fraction->denominator > kMaxDenominator) fraction.reset();
    return known_[real] = fraction;
  }

 private:
  static std::optional<Fraction> of_constant(double value) {
    const double scaled = value * kMaxDenominator;
    if (scaled != std::floor(scaled) || std::abs(value) > 0x1p24) return std::nullopt;
    const int64_t common = std::gcd(static_cast<int64_t>(scaled), kMaxDenominator);
    return Fraction{static_cast<int64_t>(scaled) / common, kMaxDenominator / common};
  }

  static std::optional<Fraction> combine(ScalarOp op, const Fraction& a, const Fraction& b) {
    if (!a.is_exact() || !b.is_exact()) return std::nullopt;
    if (op == ScalarOp::kMul)
      return Fraction{a.numerator * b.numerator, a.denominator * b.denominator};
    if (op == ScalarOp::kDiv) {
      const int64_t divisor = b.numerator.as_integer().value_or(0);
      if (divisor <= 0) return std::nullopt;
      return Fraction{a.numerator * b.denominator, a.denominator * divisor};
    }
    const int64_t common = std::max(a.denominator, b.denominator);
    return Fraction{ir::apply(op, {a.numerator * (common / a.denominator),
                                   b.numerator * (common / b.denominator)}),
                    common};
  }

  std::optional<Fraction> derive(const Expr& real) {
    if (real.is(ScalarOp::kConstant)) return of_constant(real.scalar().real);
    const Expr& first = real.operand(0);
    if (!is_float(first.type())) {
      if (!real.is(ScalarOp::kCast)) return std::nullopt;
      return Fraction{cast(ElementType::kI64, first)};
    }
    std::optional<Fraction> a = find(first);
    if (!a) return std::nullopt;
    switch (real.op()) {
      case ScalarOp::kCast: return a;
      case ScalarOp::kNegate: return Fraction{-a->numerator, a->denominator};
      case ScalarOp::kFloor: return Fraction{floor_div(a->numerator, a->denominator)};
      case ScalarOp::kCeil: return Fraction{ceil_div(a->numerator, a->denominator)};
      case ScalarOp::kAdd:
      case ScalarOp::kSub:
      case ScalarOp::kMul:
      case ScalarOp::kDiv:
      case ScalarOp::kMin:
      case ScalarOp::kMax: {
        const std::optional<Fraction> b = find(real.operand(1));
        return b ? combine(real.op(), *a, *b) : std::nullopt;
      }
      default: return std::nullopt;
    }
  }

  ir::ExprMap<std::optional<Fraction>> known_;
};

}  // namespace

bool is_host_dimension(const Expr& value) {
  bool suits = value.is_dimension();
  visit(value, [&](const Expr& part) {
    const bool divides = part.is(ScalarOp::kDiv) || part.is(ScalarOp::kRem);
    suits &= !is_float(part.type()) && !(divides && part.type() == ElementType::kU64);
  });
  return suits;
}

Expr to_dimension(const Expr& value) {
  FractionFinder fractions;
  const Expr whole = rewrite(cast(ElementType::kI64, value), ScalarOp::kCast, [&](const Expr& e) {
    if (is_float(e.type()) || e.type() == ElementType::kBool || !is_float(e.operand(0).type()))
      return e;
    const std::optional<Fraction> fraction = fractions.find(e.operand(0));
    if (!fraction) return e;
    const auto& [numerator, denominator] = *fraction;
    return cast(e.type(), denominator == 1 ? numerator : numerator / denominator);
  });
  return rewrite(whole, ScalarOp::kDiv, [](const Expr& e) {
    const auto is_extent = [](const Expr& x) { return is_true(less_equal(0, x)); };
    if (e.type() != ElementType::kI64 || !is_extent(e.operand(0)) || !is_extent(e.operand(1)))
      return e;
    return quotient_of({e.operand(0)}, {e.operand(1)});
  });
}

}  // namespace plait::compiler::compose
