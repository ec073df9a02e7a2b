// Proves inequalities between indices whose bounds are symbolic.
#include <algorithm>

#include "compiler/ir/node.h"
#include "compiler/ir/polynomial.h"

namespace plait::ir {
namespace {

// How many times a proof may replace a min, a max or a floordiv.
constexpr int kProofSteps = 3;

// Whether sums and differences of such expressions cannot wrap.
bool is_tame(const Expr& expr) {
  constexpr int64_t kLimit = int64_t{1} << 56;
  if (!expr.is_index()) return false;
  if (expr.interval().min == INT64_MIN && expr.interval().max == INT64_MAX &&
      (!expr.is(ScalarOp::kAdd) || has_unbounded_symbol(expr))) {
    return false;
  }
  return std::ranges::all_of(polynomial_of(expr), [](const Term& term) {
    return term.coefficient > -kLimit && term.coefficient < kLimit;
  });
}

Expr extreme_of(const Expr& expr, bool greatest);

Expr extreme_of_factor(const Expr& factor, bool greatest) {
  if (factor.variables() == 0 && !factor.is(ScalarOp::kMod)) return factor;
  if (greatest && factor.is(ScalarOp::kVariable)) {
    // The variable exists, so its extent is positive.
    const Expr& extent = factor.operand(0);
    const bool clamped = extent.is(ScalarOp::kMax) && extent.operand(1).as_integer() == 0;
    return (clamped ? extent.operand(0) : extent) - 1;
  }
  if (greatest && factor.is(ScalarOp::kMod) && !factor.operand(1).as_integer()) {
    return factor.operand(1).variables() == 0 ? factor.operand(1) - 1 : Expr();
  }
  if (factor.is(ScalarOp::kFloorDiv) && factor.operand(1).variables() == 0) {
    const Expr dividend = extreme_of(factor.operand(0), greatest);
    return dividend ? floor_div(dividend, factor.operand(1)) : Expr();
  }
  const int64_t bound = greatest ? factor.interval().max : factor.interval().min;
  return bound > INT32_MIN && bound <= INT32_MAX ? Expr(bound) : Expr();
}

// A bound on `expr` that has no variables, or no expression.
Expr extreme_of(const Expr& expr, bool greatest) {
  std::vector<Expr> parts;
  for (const Term& term : polynomial_of(expr)) {
    const bool monotonic =
        term.factors.size() == 1 || std::ranges::all_of(term.factors, [](const Expr& factor) {
          return factor.interval().min >= 0;
        });
    Expr part = term.coefficient;
    for (const Expr& factor : term.factors) {
      if (!monotonic && factor.variables() != 0) return {};
      const Expr bound =
          monotonic ? extreme_of_factor(factor, greatest == (term.coefficient > 0)) : factor;
      if (!bound) return {};
      part = part * bound;
    }
    parts.push_back(part);
  }
  return index_sum(parts);
}

bool proves_non_negative(const Expr& expr, int steps) {
  if (expr.interval().min >= 0) return true;
  if (expr.interval().max < 0 || steps == 0 || !is_tame(expr)) return false;

  for (const Term& term : polynomial_of(expr)) {
    if (term.factors.size() != 1) continue;
    const Expr& factor = term.factors[0];
    const bool lowers = term.coefficient < 0;
    const bool chooses = factor.is(ScalarOp::kMin) || factor.is(ScalarOp::kMax);
    const bool divides = factor.is(ScalarOp::kFloorDiv) && factor.operand(1).as_integer() &&
                         factor.operand(1).interval().max <= INT32_MAX;
    if (!chooses && !divides) continue;
    const Expr rest = expr - factor * term.coefficient;
    if (chooses) {
      const auto holds = [&](const Expr& side) {
        return is_tame(side) && proves_non_negative(rest + side * term.coefficient, steps - 1);
      };
      // Subtracting a min, or adding a max, is no worse than doing so with either side.
      if (lowers == factor.is(ScalarOp::kMin) ? std::ranges::any_of(factor.operands(), holds)
                                              : std::ranges::all_of(factor.operands(), holds)) {
        return true;
      }
    } else if (is_tame(factor.operand(0))) {
      // x - d + 1 <= d * floordiv(x, d) <= x, and an integer above -1 is not negative.
      const Expr& divisor = factor.operand(1);
      const Expr x = lowers ? factor.operand(0) : factor.operand(0) - divisor + 1;
      if (proves_non_negative(rest * divisor + x * term.coefficient + divisor - 1, steps - 1))
        return true;
    }
    break;
  }

  if (!expr.contains(ScalarOp::kSymbol)) return false;
  const Expr least = extreme_of(expr, /*greatest=*/false);
  return least && least != expr && proves_non_negative(least, steps - 1);
}

}  // namespace

bool proves_at_most(const Expr& a, const Expr& b) {
  if (a == b || a.interval().max <= b.interval().min) return true;
  if (a.interval().min > b.interval().max || !is_tame(a) || !is_tame(b)) return false;
  return proves_non_negative(b - a, kProofSteps);
}

}  // namespace plait::ir
