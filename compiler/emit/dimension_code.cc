#include "compiler/emit/dimension_code.h"

#include "base/error.h"
#include "compiler/ir/text.h"

namespace plait::compiler {
namespace {

using ir::ScalarOp;
using vm::Opcode;

[[noreturn]] void refuse_dimension(const ir::Expr& expr, std::string_view reason) {
  fail(ErrorCode::kUnsupported,
       "a dimension depends on {}, and {} at run time; fix its symbols with --dim=NAME=N",
       ir::to_string(expr), reason);
}

}  // namespace

vm::Operand DimensionCode::value(const ir::Expr& expr) {
  if (const auto constant = expr.as_integer()) return *constant;
  if (const auto found = values_.find(expr); found != values_.end()) return found->second;
  vm::Operands operands;
  for (const ir::Expr& operand : expr.operands()) {
    if (is_float(operand.type())) refuse_dimension(expr, "floats cannot give dimensions");
    operands.push_back(value(operand));
  }
  return values_.emplace(expr, translate(expr, operands)).first->second;
}

vm::Operand DimensionCode::size(const ir::Expr& expr) {
  if (const auto found = sizes_.find(expr); found != sizes_.end()) return found->second;
  const bool can_overflow = expr.is(ScalarOp::kAdd) || expr.is(ScalarOp::kMul);
  if (!can_overflow && !expr.is(ScalarOp::kMax) && !expr.is(ScalarOp::kFloorDiv)) {
    return value(expr);
  }
  vm::Operands operands;
  for (const ir::Expr& operand : expr.operands()) operands.push_back(size(operand));
  const vm::Operand result =
      can_overflow
          ? fold(expr.is(ScalarOp::kAdd) ? Opcode::kAddChecked : Opcode::kMulChecked, operands)
          : translate(expr, operands);
  values_.emplace(expr, result);
  return sizes_.emplace(expr, result).first->second;
}

vm::Operand DimensionCode::compute(Opcode opcode, const vm::Operands& operands) {
  std::vector<std::pair<bool, int64_t>> names;
  for (const vm::Operand& operand : operands) {
    const auto* held = std::get_if<vm::Register>(&operand);
    names.emplace_back(held != nullptr, held != nullptr ? held->index : std::get<int64_t>(operand));
  }
  // Code that gets past a checked instruction has the result of the wrapping one too.
  if (opcode == Opcode::kAdd || opcode == Opcode::kMul) {
    const Opcode checked = opcode == Opcode::kAdd ? Opcode::kAddChecked : Opcode::kMulChecked;
    if (computed_.contains({checked, names})) opcode = checked;
  }
  const auto [entry, is_new] = computed_.try_emplace({opcode, std::move(names)});
  if (is_new) entry->second = code_.compute(opcode, operands);
  return entry->second;
}

vm::Operand DimensionCode::fold(Opcode opcode, const vm::Operands& operands) {
  vm::Operand result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = compute(opcode, {result, operands[i]});
  return result;
}

// A register holds a narrow integer extended by its signedness, as ir::Scalar does.
vm::Operand DimensionCode::narrow(ElementType type, const vm::Operand& wide) {
  const int64_t spare = 64 - bit_width_of(type);
  if (spare == 0) return wide;
  if (!is_signed(type)) return compute(Opcode::kAnd, {wide, ~uint64_t{0} >> spare});
  return compute(Opcode::kShiftRight, {compute(Opcode::kShiftLeft, {wide, spare}), spare});
}

vm::Operand DimensionCode::compare(Opcode opcode, ElementType type, const vm::Operand& a,
                                   const vm::Operand& b) {
  if (type != ElementType::kU64) return compute(opcode, {a, b});
  return compute(opcode,
                 {compute(Opcode::kXor, {a, INT64_MIN}), compute(Opcode::kXor, {b, INT64_MIN})});
}

// The VM fails on a zero divisor, where the IR gives 0. An empty tensor is enough to cause one.
vm::Operand DimensionCode::divide(const ir::Expr& expr, const vm::Operand& a,
                                  const vm::Operand& b) {
  if (expr.type() == ElementType::kU64) refuse_dimension(expr, "ui64 cannot be divided");
  const bool floors = expr.is(ScalarOp::kFloorDiv) || expr.is(ScalarOp::kMod);
  const bool is_quotient = expr.is(ScalarOp::kFloorDiv) || expr.is(ScalarOp::kDiv);
  const Opcode opcode = floors ? (is_quotient ? Opcode::kDivFloor : Opcode::kModFloor)
                               : (is_quotient ? Opcode::kDivTrunc : Opcode::kModTrunc);
  if (expr.operand(1).interval().min > 0) return compute(opcode, {a, b});
  const vm::Operand valid = compute(floors ? Opcode::kLess : Opcode::kNotEqual, {0, b});
  const vm::Operand result = compute(opcode, {a, compute(Opcode::kSelect, {valid, b, 1})});
  return is_quotient ? compute(Opcode::kSelect, {valid, result, 0}) : result;
}

vm::Operand DimensionCode::translate(const ir::Expr& expr, const vm::Operands& operands) {
  PLAIT_ASSERT(!operands.empty());  // Or else it is a symbol that no input defines.
  const ElementType type = expr.type();
  const vm::Operand& a = operands.front();
  const vm::Operand& b = operands.back();
  const auto wrapped = [&](Opcode opcode, const vm::Operands& terms) {
    return narrow(type, fold(opcode, terms));
  };
  const auto shift_count = [&] { return compute(Opcode::kAnd, {b, bit_width_of(type) - 1}); };
  const auto pick = [&](Opcode opcode, const vm::Operand& if_less, const vm::Operand& otherwise) {
    if (type != ElementType::kU64) return fold(opcode, operands);
    return compute(Opcode::kSelect, {compare(Opcode::kLess, type, a, b), if_less, otherwise});
  };

  using enum ScalarOp;
  switch (expr.op()) {
    case kCast:
      return type == ElementType::kBool ? compute(Opcode::kNotEqual, {a, 0}) : narrow(type, a);
    case kBitcast: return narrow(type, a);
    case kNegate: return wrapped(Opcode::kSub, {0, a});
    case kAbs:
      return is_signed(type) ? wrapped(Opcode::kMax, {a, compute(Opcode::kSub, {0, a})}) : a;
    case kAdd: return wrapped(Opcode::kAdd, operands);
    case kSub: return wrapped(Opcode::kSub, operands);
    case kMul: return wrapped(Opcode::kMul, operands);
    case kDiv:
    case kRem:
    case kFloorDiv:
    case kMod: return narrow(type, divide(expr, a, b));
    case kMin: return pick(Opcode::kMin, a, b);
    case kMax: return pick(Opcode::kMax, b, a);
    case kBroadcast: {
      vm::Operand extent = a;
      for (const vm::Operand& next : std::span(operands).subspan(1)) {
        extent = compute(Opcode::kSelect, {compute(Opcode::kEqual, {extent, 1}), next, extent});
      }
      return extent;
    }
    case kNot: return compute(Opcode::kXor, {a, ir::wrap_to(type, -1).integer});
    case kAnd: return fold(Opcode::kAnd, operands);
    case kOr: return fold(Opcode::kOr, operands);
    case kXor: return fold(Opcode::kXor, operands);
    case kShiftLeft: return wrapped(Opcode::kShiftLeft, {a, shift_count()});
    case kShiftRight:
      return compute(is_signed(type) ? Opcode::kShiftRight : Opcode::kShiftRightZero,
                     {a, shift_count()});
    case kEqual: return compute(Opcode::kEqual, operands);
    case kLess: return compare(Opcode::kLess, expr.operand(0).type(), a, b);
    case kLessEqual: return compare(Opcode::kLessEqual, expr.operand(0).type(), a, b);
    case kSelect:
    case kIf: return compute(Opcode::kSelect, operands);
    default: PLAIT_UNREACHABLE();
  }
}

}  // namespace plait::compiler
