// Type checks and simplification rules: every operation is built here.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "compiler/ir/node.h"
#include "compiler/ir/polynomial.h"

namespace plait::ir {
namespace {

using enum ScalarOp;

bool accepts(Typing typing, ElementType type) {
  if (is_storage_type(type)) return typing == Typing::kChoice;
  switch (typing) {
    case Typing::kNumber: return type != ElementType::kBool;
    case Typing::kFloat: return is_float(type);
    case Typing::kInteger: return !is_float(type) && type != ElementType::kBool;
    case Typing::kBits: return !is_float(type);
    case Typing::kIndex: return type == ElementType::kI64;
    default: return true;
  }
}

ElementType check_operands(ScalarOp op, std::span<const Expr> operands) {
  const ScalarOpInfo& info = info_of(op);
  PLAIT_ASSERT(info.typing != Typing::kSpecial);
  const bool is_polynomial =
      (op == kAdd || op == kMul) && operands.size() > 2 && operands[0].type() == ElementType::kI64;
  if (info.operands == kVariadic ? operands.empty()
                                 : operands.size() != info.operands && !is_polynomial) {
    reject("{} takes {} operands, not {}", info.name, std::max(info.operands, 1), operands.size());
  }
  if (info.typing == Typing::kChoice) {
    if (operands[0].type() != ElementType::kBool) {
      reject("the condition of {} is {}, not i1", info.name, name_of(operands[0].type()));
    }
    operands = operands.subspan(1);
  }
  const ElementType type = operands[0].type();
  for (const Expr& operand : operands) {
    if (operand.type() != type) {
      reject("the operands of {} differ in type: {} and {}", info.name, name_of(type),
             name_of(operand.type()));
    }
  }
  if (!accepts(info.typing, type)) reject("{} does not take {}", info.name, name_of(type));
  return info.typing == Typing::kCompare ? ElementType::kBool : type;
}

Expr fold(ScalarOp op, ElementType type, std::span<const Expr> operands) {
  std::vector<const Scalar*> values;
  for (const Expr& operand : operands) {
    if (!operand.is(kConstant)) return {};
    values.push_back(&operand.node().payload);
  }
  Scalar result;
  apply_to_elements(op, type, operands.back().type(), values, {&result, 1});
  return constant(type, result);
}

bool is_number(const Expr& expr, double value) {
  return expr.is(kConstant) && expr == number(expr.type(), value);
}

bool is_power_of_two(const Expr& expr) {
  int exponent = 0;
  return expr.is(kConstant) && std::frexp(expr.scalar().real, &exponent) == 0.5 &&
         std::abs(exponent) < 14;
}

// Slices, pads and pools leave dimensions such as max(min(max(n - 1, 0) + 2, 9) - 1, 0). Any such
// chain is one clamp: min(max(n + shift, low), high). Merging a long one keeps it shallow. A short
// one stays, since proofs about a slice find the sliced extent in it.
Expr merge_clamps(ScalarOp op, Expr x, const Expr& bound) {
  constexpr int kMostNestedClamps = 8;
  // The bounds below keep every sum from wrapping.
  const auto fits = [](const Expr& expr, int bits) {
    return expr.interval().min > -(int64_t{1} << bits) && expr.interval().max < int64_t{1} << bits;
  };
  if (x.depth() < kMostNestedClamps || !x.is_dimension()) return {};
  int64_t shift = 0;
  Interval range;
  int clamps = 0;
  // Takes in one more operation, on the inside of those so far.
  const auto absorb = [&](ScalarOp inner, const Expr& operand) {
    if (!operand.is(kConstant) || !fits(operand, 48)) return false;
    const int64_t value = operand.scalar().integer + shift;
    if (inner == kAdd) {
      shift = value;
    } else {
      (inner == kMax ? range.min : range.max) = std::clamp(value, range.min, range.max);
      ++clamps;
    }
    return true;
  };
  if (!absorb(op, bound)) return {};
  while ((x.is(kAdd) || x.is(kMin) || x.is(kMax)) && x.operands().size() == 2 &&
         absorb(x.op(), x.operand(1))) {
    x = Expr(x.operand(0));
  }
  if (clamps <= kMostNestedClamps || !fits(x, 62)) return {};
  return min(max(x + shift, range.min), range.max);
}

Expr simplify_extremum(ScalarOp op, const Expr& a, const Expr& b) {
  if (proves_at_most(a, b)) return op == kMin ? a : b;
  if (proves_at_most(b, a)) return op == kMin ? b : a;
  if (a.is(op) && a.operand(1).is(kConstant) && b.is(kConstant)) {
    return apply(op, {a.operand(0), apply(op, {a.operand(1), b})});
  }
  return merge_clamps(op, a, b);
}

Expr simplify_broadcast(const std::vector<Expr>& operands) {
  std::vector<Expr> extents;
  for (const Expr& operand : operands) {
    if (operand.interval().min > 1 || operand.interval().max < 1) return operand;
    if (operand.is(kBroadcast)) {
      extents.insert(extents.end(), operand.operands().begin(), operand.operands().end());
    } else if (operand.as_integer() != 1) {
      extents.push_back(operand);
    }
  }
  std::ranges::sort(extents, [](const Expr& a, const Expr& b) { return order_of(a, b) < 0; });
  extents.erase(std::ranges::unique(extents).begin(), extents.end());
  if (extents.size() <= 1) return extents.empty() ? Expr(1) : extents[0];
  return make_node(kBroadcast, ElementType::kI64, std::move(extents));
}

bool proves_below(const Expr& a, const Expr& b) {
  return a.interval().max < b.interval().min ||
         (a.is_index() && a.as_integer() != INT64_MAX && proves_at_most(a + 1, b) &&
          (a.interval().max < INT64_MAX || a.contains(kSymbol)));
}

Expr simplify_index(ScalarOp op, const std::vector<Expr>& operands) {
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  switch (op) {
    case kNegate: return index_product(a, -1);
    case kAbs: return a.interval().min >= 0 ? a : Expr();
    case kAdd: return index_sum(operands);
    case kSub: return a + -b;
    case kMul: {
      Expr product = a;
      for (const Expr& factor : std::span(operands).subspan(1))
        product = index_product(product, factor);
      return product;
    }
    case kDiv:
    case kRem:
      if (b.as_integer() == 1) return op == kDiv ? a : Expr(0);
      if (b.interval().min <= 0 || !proves_at_most(0, a)) return {};
      return op == kDiv ? floor_div(a, b) : mod(a, b);
    case kFloorDiv: return index_quotient(a, b);
    case kMod: return index_remainder(a, b);
    case kMin:
    case kMax: return simplify_extremum(op, a, b);
    case kBroadcast: return simplify_broadcast(operands);
    case kEqual:
      if (a == b) return boolean(true);
      return proves_below(a, b) || proves_below(b, a) ? boolean(false) : Expr();
    case kLess:
      if (proves_below(a, b)) return boolean(true);
      return proves_at_most(b, a) ? boolean(false) : Expr();
    case kLessEqual:
      if (proves_at_most(a, b)) return boolean(true);
      return proves_below(b, a) ? boolean(false) : Expr();
    default: return {};
  }
}

Expr simplify_logic(ScalarOp op, const Expr& a, const Expr& b) {
  switch (op) {
    case kNot: return a.is(kNot) ? a.operand(0) : Expr();
    case kAnd: return a == b || is_true(b) ? a : is_false(b) ? b : Expr();
    case kOr: return a == b || is_false(b) ? a : is_true(b) ? b : Expr();
    case kXor: return is_false(b) ? a : is_true(b) ? ~a : Expr();
    case kEqual: return is_true(b) ? a : is_false(b) ? ~a : Expr();
    default: return {};
  }
}

// Only what is exact for every value, infinities and NaN included.
Expr simplify_number(ScalarOp op, const Expr& a, const Expr& b) {
  const Expr one = number(a.type(), 1);
  switch (op) {
    case kNegate: return a.is(kNegate) ? a.operand(0) : Expr();
    case kAbs: return is_float(a.type()) || is_signed(a.type()) ? Expr() : a;
    case kAdd: return is_number(b, -0.0) ? a : Expr();
    case kSub: return is_number(b, 0) ? a : Expr();
    case kMul:
      if (!is_float(a.type()) && is_number(b, 0) && !a.contains(kFail)) return b;
      return b == one ? a : Expr();
    case kDiv:
      return b == one ? a : is_float(a.type()) && is_power_of_two(b) ? a * (one / b) : Expr();
    case kMin:
    case kMax: return a == b ? a : Expr();
    case kPow:
      if (b == one) return a;
      if (is_number(b, 2)) return a * a;
      if (is_number(b, 3)) return a * a * a;
      return is_number(b, -1) ? one / a : Expr();
    default: return {};
  }
}

Expr simplify_choice(ScalarOp op, const Expr& condition, const Expr& a, const Expr& b) {
  if (is_true(condition) || (a == b && !condition.contains(kFail))) return a;
  if (is_false(condition)) return b;
  if (condition.is(kNot)) return apply(op, {condition.operand(0), b, a});
  if (a.type() == ElementType::kBool && is_true(a) && is_false(b)) return condition;
  if (op == kIf && a.is_index() && b.is_index()) return select(condition, a, b);
  if (a.is(op) && a.operand(0) == condition) return apply(op, {condition, a.operand(1), b});
  if (b.is(op) && b.operand(0) == condition) return apply(op, {condition, a, b.operand(2)});
  if (a.is(op) && a.operand(2) == b && a.operand(0).is_index()) {
    return apply(op, {condition & a.operand(0), a.operand(1), b});
  }
  return {};
}

bool commutes(ScalarOp op) {
  return op == kAdd || op == kMul || op == kMin || op == kMax || op == kAnd || op == kOr ||
         op == kXor || op == kEqual;
}

bool fits_in(Interval values, ElementType type) {
  if (is_float(type)) return false;
  const Interval range = type == ElementType::kU64 ? Interval{0, INT64_MAX} : interval_of(type);
  return values.min >= range.min && values.max <= range.max;
}

// An index that was narrowed, and perhaps added to or multiplied, as the same i64; or nothing.
Expr widen_index(const Expr& value) {
  if (value.is(kConstant)) return value.scalar().integer;
  Expr wide;
  if (value.is(kCast) && value.operand(0).type() == ElementType::kI64) {
    wide = value.operand(0);
  } else if (value.depth() < 8 && (value.is(kAdd) || value.is(kSub) || value.is(kMul) ||
                                   value.is(kDiv) || value.is(kMin) || value.is(kMax))) {
    const Expr a = widen_index(value.operand(0));
    const Expr b = widen_index(value.operand(1));
    if (a && b) wide = apply(value.op(), {a, b});
  }
  return wide && fits_in(wide.interval(), value.type()) ? wide : Expr();
}

}  // namespace

Expr apply(ScalarOp op, std::vector<Expr> operands) {
  const ElementType type = check_operands(op, operands);
  if (Expr folded = fold(op, type, operands)) return folded;
  if (commutes(op) && operands[0].is(kConstant)) std::swap(operands[0], operands[1]);

  const ElementType operand_type = operands.back().type();
  Expr simpler;
  if (info_of(op).typing == Typing::kChoice) {
    simpler = simplify_choice(op, operands[0], operands[1], operands[2]);
  } else if (operand_type == ElementType::kI64) {
    simpler = simplify_index(op, operands);
  } else if (operand_type == ElementType::kBool) {
    simpler = simplify_logic(op, operands.front(), operands.back());
  } else {
    simpler = simplify_number(op, operands.front(), operands.back());
  }
  return simpler ? simpler : make_node(op, type, std::move(operands));
}

Expr cast(ElementType type, const Expr& value) {
  if (value.type() == type) return value;
  if (Expr folded = fold(kCast, type, {&value, 1})) return folded;
  if (type == ElementType::kI64 && !is_float(value.type()) && value.type() != ElementType::kU64 &&
      value.type() != ElementType::kBool) {
    if (Expr wide = widen_index(value)) return wide;
  }
  return make_node(kCast, type, {value});
}

Expr bitcast(ElementType type, const Expr& value) {
  if (value.type() == type) return value;
  if (size_of(type) != size_of(value.type()) || type == ElementType::kBool ||
      value.type() == ElementType::kBool) {
    reject("cannot bitcast {} to {}", name_of(value.type()), name_of(type));
  }
  if (Expr folded = fold(kBitcast, type, {&value, 1})) return folded;
  return value.is(kBitcast) ? bitcast(type, value.operand(0)) : make_node(kBitcast, type, {value});
}

Expr with_operands(const Expr& expr, std::vector<Expr> operands) {
  if (operands == expr.operands()) return expr;
  switch (expr.op()) {
    case kVariable: return variable(expr.id(), operands[0]);
    case kLoad: return load(expr.type(), expr.id(), std::move(operands));
    case kCurrent: return current(expr.type(), std::move(operands));
    case kAddress: return address(expr.id(), operands[0]);
    case kCast: return cast(expr.type(), operands[0]);
    case kBitcast: return bitcast(expr.type(), operands[0]);
    default: return apply(expr.op(), std::move(operands));
  }
}

}  // namespace plait::ir
