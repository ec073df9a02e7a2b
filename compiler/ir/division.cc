// Simplifies floordiv and mod, so that chains of reshapes cancel.
#include <algorithm>
#include <numeric>

#include "compiler/ir/node.h"
#include "compiler/ir/polynomial.h"

namespace plait::ir {
namespace {

// x = multiple * divisor + rest
struct Division {
  Expr multiple;
  Expr rest;
};

Division take_multiples(const Expr& x, const Expr& divisor) {
  const Polynomial divisor_terms = polynomial_of(divisor);
  const Term& leader = *std::ranges::max_element(
      divisor_terms, {}, [](const Term& term) { return term.factors.size(); });
  Division result = {0, x};
  for (const Term& term : polynomial_of(x)) {
    std::optional<Term> quotient = divide_terms(term, leader);
    if (term.factors.empty() && divisor.as_integer()) {
      quotient = {*floor_div(term.coefficient, divisor).as_integer(), {}};
    }
    if (!quotient) continue;
    const Expr multiple = from_polynomial({*quotient});
    const Expr rest = result.rest - multiple * divisor;
    // A divisor that is a sum must be there whole.
    if (divisor_terms.size() > 1 && polynomial_of(rest).size() >= polynomial_of(result.rest).size())
      continue;
    result = {result.multiple + multiple, rest};
  }
  return result;
}

bool is_below(const Expr& x, const Expr& limit) {
  return proves_at_most(0, x) && proves_at_most(x, limit - 1);
}

std::optional<Expr> exact_quotient(const Expr& x, const Expr& divisor) {
  if (divisor.as_integer() == 0) return std::nullopt;
  const Division division = take_multiples(x, divisor);
  return division.rest.as_integer() == 0 ? std::optional(division.multiple) : std::nullopt;
}

// x = high * unit + low, where low is below a unit that divides the divisor `count` times.
struct Digits {
  Expr high;
  Expr unit;
  Expr low;
  Expr count;
};

std::optional<Digits> split_digits(const Expr& x, const Expr& divisor) {
  const Polynomial divisor_terms = polynomial_of(divisor);
  if (divisor_terms.size() != 1 || divisor_terms[0].coefficient <= 0) return std::nullopt;
  const Term& whole = divisor_terms[0];
  for (const Term& term : polynomial_of(x)) {
    if (term.factors.empty() || term.coefficient == INT64_MIN) continue;
    Term shared = {std::gcd(term.coefficient, whole.coefficient), {}};
    std::ranges::set_intersection(term.factors, whole.factors, std::back_inserter(shared.factors),
                                  [](const Expr& a, const Expr& b) { return order_of(a, b) < 0; });
    const Expr unit = from_polynomial({shared});
    if (unit.as_integer() == 1 || unit == divisor || unit.interval().min < 0) continue;
    const auto [high, low] = take_multiples(x, unit);
    if (is_below(low, unit))
      return Digits{high, unit, low, from_polynomial({*divide_terms(whole, shared)})};
  }
  return std::nullopt;
}

// The algebra holds for integers, and not for what has wrapped.
bool may_wrap(const Expr& x) {
  const bool unbounded = x.interval().min == INT64_MIN && x.interval().max == INT64_MAX;
  return unbounded && !(x.is_index() && x.contains(ScalarOp::kSymbol));
}

bool product_wraps(const Expr& a, const Expr& b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a.as_integer().value_or(0), b.as_integer().value_or(0), &product);
}

Expr division_node(ScalarOp op, const Expr& x, const Expr& divisor) {
  const Expr node = make_node(op, ElementType::kI64, {x, divisor});
  return node.interval().min == node.interval().max ? Expr(node.interval().min) : node;
}

}  // namespace

std::optional<std::pair<Expr, Expr>> nested_quotient(const Expr& dividend, const Expr& divisor) {
  const bool is_shifted = dividend.is(ScalarOp::kAdd) && dividend.operands().size() == 2 &&
                          dividend.operand(1).as_integer();
  const Expr& inner = is_shifted ? dividend.operand(0) : dividend;
  if (!inner.is(ScalarOp::kFloorDiv) || divisor.interval().min < 0 ||
      (is_shifted && may_wrap(inner.operand(0))))
    return std::nullopt;
  const Expr shift = is_shifted ? dividend.operand(1) : 0;
  if (product_wraps(inner.operand(1), divisor) || product_wraps(inner.operand(1), shift))
    return std::nullopt;
  const Expr product = inner.operand(1) * divisor;
  if (product.interval().min < 0) return std::nullopt;
  if (!is_shifted) return std::pair(inner.operand(0), product);
  const Expr shifted = inner.operand(0) + shift * inner.operand(1);
  return may_wrap(shifted) ? std::nullopt : std::optional(std::pair(shifted, product));
}

Expr index_quotient(const Expr& x, const Expr& divisor) {
  if (divisor.interval().max <= 0) return 0;
  if (divisor.as_integer() == 1) return x;
  if (may_wrap(x)) return division_node(ScalarOp::kFloorDiv, x, divisor);

  const auto [multiple, rest] = take_multiples(x, divisor);
  if (rest.as_integer() == 0 || is_below(rest, divisor)) return multiple;
  if (rest.as_integer() == -1) return multiple - 1;
  if (const auto digits = split_digits(rest, divisor))
    return multiple + floor_div(digits->high, digits->count);
  if (const auto nested = nested_quotient(rest, divisor))
    return multiple + floor_div(nested->first, nested->second);
  if (rest.is(ScalarOp::kMod)) {
    if (const auto count = exact_quotient(rest.operand(1), divisor)) {
      return multiple + mod(floor_div(rest.operand(0), divisor), *count);
    }
  }
  return multiple + division_node(ScalarOp::kFloorDiv, rest, divisor);
}

Expr index_remainder(const Expr& x, const Expr& divisor) {
  if (divisor.interval().max <= 1) return 0;
  if (may_wrap(x)) return division_node(ScalarOp::kMod, x, divisor);

  Expr rest = take_multiples(x, divisor).rest;
  if (rest.as_integer() == 0 || is_below(rest, divisor)) return rest;
  if (const auto digits = split_digits(rest, divisor)) {
    return mod(digits->high, digits->count) * digits->unit + digits->low;
  }
  if (rest.is(ScalarOp::kMod) && exact_quotient(rest.operand(1), divisor))
    return mod(rest.operand(0), divisor);
  return division_node(ScalarOp::kMod, rest, divisor);
}

}  // namespace plait::ir
