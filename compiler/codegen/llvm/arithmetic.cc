#include "compiler/codegen/llvm/arithmetic.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

// To integers of up to 32 bits that an i32 holds. LLVM's saturating casts take x86 a lane at a
// time.
Value* emit_saturating_vector(llvm::IRBuilder<>& builder, ElementType to, Value* value) {
  llvm::Type* real = value->getType();
  llvm::Type* word = llvm_type_of(builder.getContext(), ElementType::kI32, lanes_of(value));
  const auto constant = [&](double number) { return llvm::ConstantFP::get(real, number); };
  const int64_t greatest = ir::round_to(to, INFINITY).integer;
  Value* low = constant(static_cast<double>(ir::round_to(to, -INFINITY).integer));
  Value* high = constant(std::min<double>(static_cast<double>(greatest), 0x1.fffffep30));
  Value* bounded = value;
  if (is_signed(to))
    bounded = builder.CreateSelect(builder.CreateFCmpORD(value, value), value, constant(0));
  bounded = builder.CreateSelect(builder.CreateFCmpOGT(bounded, low), bounded, low);
  bounded = builder.CreateSelect(builder.CreateFCmpOLT(bounded, high), bounded, high);
  Value* whole = builder.CreateFPToSI(bounded, word);
  if (to != ElementType::kI32)
    return builder.CreateTrunc(whole, llvm_type_of(builder.getContext(), to, lanes_of(value)));
  return builder.CreateSelect(builder.CreateFCmpOGT(value, high),
                              llvm::ConstantInt::get(word, greatest), whole);
}

Value* emit_cast(llvm::IRBuilder<>& builder, ElementType to, ElementType from, Value* value) {
  llvm::Type* type = llvm_type_of(builder.getContext(), to, lanes_of(value));
  if (to == ElementType::kBool) {
    Value* zero = llvm::Constant::getNullValue(value->getType());
    return is_float(from) ? builder.CreateFCmpUNE(value, zero) : builder.CreateICmpNE(value, zero);
  }
  if (from == ElementType::kF16)
    value = builder.CreateBitCast(value, value->getType()->getWithNewType(builder.getHalfTy()));
  if (is_float(from) && is_float(to)) return builder.CreateFPCast(value, type);
  if (from == ElementType::kF32 && lanes_of(value) > 1 &&
      (size_of(to) < 4 || to == ElementType::kI32)) {
    return emit_saturating_vector(builder, to, value);
  }
  if (is_float(from)) {
    return builder.CreateIntrinsic(
        type, is_signed(to) ? intrinsic::fptosi_sat : intrinsic::fptoui_sat, {value});
  }
  if (!is_float(to)) return builder.CreateIntCast(value, type, is_signed(from));
  return is_signed(from) ? builder.CreateSIToFP(value, type) : builder.CreateUIToFP(value, type);
}

// Written so that it is a single instruction on x86 where `b` is a constant.
Value* emit_float_extremum(llvm::IRBuilder<>& builder, const Expr& expr, Value* a, Value* b) {
  Value* b_wins =
      expr.is(ScalarOp::kMin) ? builder.CreateFCmpOLT(b, a) : builder.CreateFCmpOGT(b, a);
  Value* unless_b_is_nan = builder.CreateSelect(b_wins, b, a);
  // Merged, the two would wait for each other's masks, and a running maximum take twice as long.
  if (b->getType()->isVectorTy() && !expr.operand(1).is(ScalarOp::kConstant))
    unless_b_is_nan = builder.CreateArithmeticFence(unless_b_is_nan, b->getType());
  return builder.CreateSelect(builder.CreateFCmpUNO(b, b), b, unless_b_is_nan);
}

Value* emit_float_operation(llvm::IRBuilder<>& builder, const Expr& expr,
                            std::span<Value* const> operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  using enum ScalarOp;
  switch (expr.op()) {
    case kNegate: return builder.CreateFNeg(a);
    case kAbs: return builder.CreateUnaryIntrinsic(intrinsic::fabs, a);
    case kFloor: return builder.CreateUnaryIntrinsic(intrinsic::floor, a);
    case kCeil: return builder.CreateUnaryIntrinsic(intrinsic::ceil, a);
    case kRound: return builder.CreateUnaryIntrinsic(intrinsic::roundeven, a);
    case kSqrt: return builder.CreateUnaryIntrinsic(intrinsic::sqrt, a);
    case kAdd: return builder.CreateFAdd(a, b);
    case kSub: return builder.CreateFSub(a, b);
    case kMul: return builder.CreateFMul(a, b);
    case kDiv: return builder.CreateFDiv(a, b);
    case kFma:
      return builder.CreateIntrinsic(a->getType(), intrinsic::fmuladd, {a, operands[1], b});
    case kMin:
    case kMax: return emit_float_extremum(builder, expr, a, b);
    case kEqual: return builder.CreateFCmpOEQ(a, b);
    case kLess: return builder.CreateFCmpOLT(a, b);
    case kLessEqual: return builder.CreateFCmpOLE(a, b);
    default: PLAIT_UNREACHABLE();
  }
}

// The hardware traps on a zero divisor, and on the least value divided by -1.
Value* emit_division(llvm::IRBuilder<>& builder, const Expr& expr, Value* a, Value* b) {
  llvm::Type* type = a->getType();
  Value* zero = llvm::Constant::getNullValue(type);
  Value* one = llvm::ConstantInt::get(type, 1);
  Value* by_zero = builder.CreateICmpEQ(b, zero);
  if (!is_signed(expr.type())) {
    Value* divisor = builder.CreateSelect(by_zero, one, b);
    if (expr.is(ScalarOp::kRem)) return builder.CreateURem(a, divisor);
    return builder.CreateSelect(by_zero, zero, builder.CreateUDiv(a, divisor));
  }
  Value* is_trivial =
      builder.CreateOr(by_zero, builder.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(type)));
  Value* divisor = builder.CreateSelect(is_trivial, one, b);
  if (expr.is(ScalarOp::kRem)) return builder.CreateSRem(a, divisor);
  return builder.CreateSelect(is_trivial, builder.CreateMul(a, b), builder.CreateSDiv(a, divisor));
}

Value* emit_index_division(llvm::IRBuilder<>& builder, const Expr& expr, Value* a, Value* b) {
  llvm::Type* type = a->getType();
  // Lanes that are masked off may hold anything, even where the divisor is known to be positive.
  Value* divisor =
      llvm::isa<llvm::Constant>(b) && expr.operand(1).interval().min > 0
          ? b
          : builder.CreateBinaryIntrinsic(intrinsic::smax, b, llvm::ConstantInt::get(type, 1));
  const ir::Interval dividend = expr.operand(0).interval();
  Value* quotient = nullptr;
  if (dividend.min >= 0 && dividend.max <= INT32_MAX && expr.operand(1).as_integer() &&
      expr.operand(1).interval().max <= INT32_MAX) {
    // Vectors can divide by a constant only in 32 bits.
    llvm::Type* narrow = type->getWithNewBitWidth(32);
    quotient = builder.CreateZExt(
        builder.CreateUDiv(builder.CreateTrunc(a, narrow), builder.CreateTrunc(divisor, narrow)),
        type);
  } else if (dividend.min >= 0) {
    quotient = builder.CreateUDiv(a, divisor);
  } else {
    // floordiv(a, b) = ~(~a / b) where a is negative.
    Value* sign = builder.CreateAShr(a, 63);
    quotient = builder.CreateXor(builder.CreateUDiv(builder.CreateXor(a, sign), divisor), sign);
  }
  return expr.is(ScalarOp::kFloorDiv) ? quotient
                                      : builder.CreateSub(a, builder.CreateMul(quotient, divisor));
}

Value* emit_integer_step(llvm::IRBuilder<>& builder, const Expr& expr, Value* a, Value* b) {
  const bool has_sign = is_signed(expr.operand(0).type());
  const auto count = [&] { return builder.CreateAnd(b, a->getType()->getScalarSizeInBits() - 1); };
  using enum ScalarOp;
  switch (expr.op()) {
    case kNegate: return builder.CreateNeg(a);
    case kAbs: return builder.CreateBinaryIntrinsic(intrinsic::abs, a, builder.getFalse());
    case kAdd: return builder.CreateAdd(a, b);
    case kSub: return builder.CreateSub(a, b);
    case kMul: return builder.CreateMul(a, b);
    case kDiv:
    case kRem: return emit_division(builder, expr, a, b);
    case kMin:
      return builder.CreateBinaryIntrinsic(has_sign ? intrinsic::smin : intrinsic::umin, a, b);
    case kMax:
      return builder.CreateBinaryIntrinsic(has_sign ? intrinsic::smax : intrinsic::umax, a, b);
    case kFloorDiv:
    case kMod: return emit_index_division(builder, expr, a, b);
    case kBroadcast:
      return builder.CreateSelect(builder.CreateICmpEQ(a, llvm::ConstantInt::get(a->getType(), 1)),
                                  b, a);
    case kNot: return builder.CreateNot(a);
    case kAnd: return builder.CreateAnd(a, b);
    case kOr: return builder.CreateOr(a, b);
    case kXor: return builder.CreateXor(a, b);
    case kShiftLeft: return builder.CreateShl(a, count());
    case kShiftRight:
      return has_sign ? builder.CreateAShr(a, count()) : builder.CreateLShr(a, count());
    case kEqual: return builder.CreateICmpEQ(a, b);
    case kLess: return has_sign ? builder.CreateICmpSLT(a, b) : builder.CreateICmpULT(a, b);
    case kLessEqual: return has_sign ? builder.CreateICmpSLE(a, b) : builder.CreateICmpULE(a, b);
    default: PLAIT_UNREACHABLE();
  }
}

}  // namespace

llvm::Type* llvm_type_of(llvm::LLVMContext& context, ElementType type, int lanes) {
  llvm::Type* element =
      llvm::Type::getIntNTy(context, type == ElementType::kBool ? 1 : 8 * size_of(type));
  if (type == ElementType::kF32) element = llvm::Type::getFloatTy(context);
  if (type == ElementType::kF64) element = llvm::Type::getDoubleTy(context);
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

int lanes_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector ? static_cast<int>(vector->getNumElements()) : 1;
}

Value* emit_operation(llvm::IRBuilder<>& builder, const Expr& expr,
                      std::span<Value* const> operands) {
  const ElementType operand_type = expr.operands().back().type();
  if (expr.is(ScalarOp::kCast)) return emit_cast(builder, expr.type(), operand_type, operands[0]);
  if (expr.is(ScalarOp::kBitcast)) {
    return builder.CreateBitCast(
        operands[0], llvm_type_of(builder.getContext(), expr.type(), lanes_of(operands[0])));
  }
  if (info_of(expr.op()).typing == ir::Typing::kChoice)
    return builder.CreateSelect(operands[0], operands[1], operands[2]);
  if (is_float(operand_type)) return emit_float_operation(builder, expr, operands);
  Value* result =
      emit_integer_step(builder, expr, operands[0], operands[operands.size() > 1 ? 1 : 0]);
  for (size_t next = 2; next < operands.size(); ++next)
    result = emit_integer_step(builder, expr, result, operands[next]);
  return result;
}

}  // namespace plait::compiler
