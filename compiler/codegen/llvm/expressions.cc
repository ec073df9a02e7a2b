#include "compiler/codegen/llvm/expressions.h"

#include <fmt/core.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/kernel_abi.h"
#include "compiler/codegen/half_floats.h"
#include "compiler/codegen/llvm/arithmetic.h"
#include "compiler/codegen/llvm/narrow_products.h"
#include "compiler/codegen/llvm/shuffles.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;
using llvm::BasicBlock;
using llvm::Value;

Value* ramp(llvm::IntegerType* type, int lanes, int64_t step = 1) {
  std::vector<llvm::Constant*> elements;
  for (int lane = 0; lane < lanes; ++lane)
    elements.push_back(llvm::ConstantInt::getSigned(type, lane * step));
  return llvm::ConstantVector::get(elements);
}

}  // namespace

ExpressionEmitter::ExpressionEmitter(llvm::IRBuilder<>& builder, const Kernel& kernel,
                                     const CheckIds& checks, const CpuTarget* cpu)
    : context_(builder.getContext()),
      builder_(builder),
      kernel_(kernel),
      checks_(checks),
      cpu_(cpu) {
  llvm::MDBuilder metadata(context_);
  llvm::MDNode* root = metadata.createTBAARoot("buffers");
  for (size_t id = 0; id < kernel.buffers.size(); ++id) {
    llvm::MDNode* type = metadata.createTBAAScalarTypeNode(std::to_string(id), root);
    alias_classes_.push_back(metadata.createTBAAStructTagNode(type, type, 0));
  }
}

void ExpressionEmitter::assign(const Assign& assign) {
  Value* value = evaluate(assign.value);
  if (assign.target.is(ScalarOp::kLoad)) return store(assign.target, value);
  llvm::AllocaInst* target = slot(assign.target);
  if (const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(target->getAllocatedType())) {
    value = spread(value, static_cast<int>(type->getNumElements()));
    if (mask_ && !born_in_lanes_.contains(target))
      value = builder_.CreateSelect(mask_, value, read(target));
  }
  PLAIT_ASSERT(value->getType() == target->getAllocatedType());
  builder_.CreateStore(value, target);
}

void ExpressionEmitter::within(const Lanes& lanes, const std::function<void()>& body) {
  if (lanes.active) {
    Value* active =
        builder_.CreateTrunc(evaluate(min(lanes.active, lanes.width)), builder_.getInt32Ty());
    mask_ = builder_.CreateICmpSLT(ramp(builder_.getInt32Ty(), lanes.width),
                                   spread(active, lanes.width));
  }
  born_in_lanes_.clear();
  lane_variable_ = lanes.variable;
  width_ = lanes.width;
  body();
  lane_variable_ = {};
  width_ = 1;
  mask_ = nullptr;
}

llvm::AllocaInst* ExpressionEmitter::slot(const Expr& name) {
  // Variables with one number are one variable, whatever their extents.
  llvm::AllocaInst*& result = name.is(ScalarOp::kVariable) ? variables_[name.id()] : slots_[name];
  if (!result) {
    const int lanes = name.is(ScalarOp::kLocal) ? kernel_.locals[name.id()].lanes : 1;
    BasicBlock& entry = function()->getEntryBlock();
    result = llvm::IRBuilder<>(&entry, entry.begin())
                 .CreateAlloca(llvm_type_of(context_, name.type(), lanes));
    born_in_lanes_.insert(result);
  }
  return result;
}

Value* ExpressionEmitter::read(llvm::AllocaInst* slot) {
  return builder_.CreateLoad(slot->getAllocatedType(), slot);
}

void ExpressionEmitter::when(Value* condition, const std::function<void()>& body) {
  choose(condition, [&]() -> Value* { return body(), nullptr; }, [] { return nullptr; });
}

Value* ExpressionEmitter::choose(Value* condition, const Side& if_true, const Side& if_false) {
  BasicBlock* blocks[] = {new_block(), new_block()};
  BasicBlock* after = new_block();
  builder_.CreateCondBr(condition, blocks[0], blocks[1]);
  Value* values[2];
  for (int side = 0; side < 2; ++side) {
    builder_.SetInsertPoint(blocks[side]);
    const ir::ExprMap<Value*> known_outside = known_;
    values[side] = side == 0 ? if_true() : if_false();
    known_ = known_outside;
    blocks[side] = builder_.GetInsertBlock();
  }
  for (int side = 0; side < 2; ++side) {
    builder_.SetInsertPoint(blocks[side]);
    if (values[side]) values[side] = spread(values[side], lanes_of(values[1 - side]));
    builder_.CreateBr(after);
  }
  builder_.SetInsertPoint(after);
  if (!values[0]) return nullptr;
  llvm::PHINode* result = builder_.CreatePHI(values[0]->getType(), 2);
  for (int side = 0; side < 2; ++side) result->addIncoming(values[side], blocks[side]);
  return result;
}

Value* ExpressionEmitter::spread(Value* value, int lanes) {
  return lanes_of(value) >= lanes ? value : builder_.CreateVectorSplat(lanes, value);
}

Value* ExpressionEmitter::evaluate(const Expr& expr) {
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  Value* value = translate(expr);
  return known_[expr] = value;
}

Value* ExpressionEmitter::evaluate_first_lane(const Expr& expr) {
  ir::ExprMap<Value*> known = known_;
  std::erase_if(known_, [&](const auto& entry) { return entry.first.uses(lane_variable_.id()); });
  const Expr variable = std::exchange(lane_variable_, {});
  Value* value = evaluate(expr);
  lane_variable_ = variable;
  known_ = std::move(known);
  return value;
}

Value* ExpressionEmitter::translate(const Expr& expr) {
  using enum ScalarOp;
  switch (expr.op()) {
    case kConstant: {
      llvm::Type* type = llvm_type_of(context_, expr.type());
      if (is_float(expr.type())) return llvm::ConstantFP::get(type, expr.scalar().real);
      return llvm::ConstantInt::get(type, expr.scalar().integer, is_signed(expr.type()));
    }
    case kSymbol:
    case kLocal: return read(slot(expr));
    case kVariable:
      if (!varies(expr)) return read(slot(expr));
      return builder_.CreateAdd(spread(read(slot(expr)), width_),
                                ramp(builder_.getInt64Ty(), width_));
    case kAddress:
      return evaluate(kernel_.buffers[expr.id()].address +
                      expr.operand(0) * size_of(kernel_.buffers[expr.id()].type));
    case kLoad: return load(expr);
    case kFail: return report_failure(expr);
    case kIf: return evaluate_lazily(expr);
    case kCast:
      if (expr.operand(0).type() != ElementType::kF16 || converts_halves(*cpu_)) break;
      return evaluate(widen_halves(expr));
    default: break;
  }
  std::vector<Value*> operands;
  int lanes = 1;
  for (const Expr& operand : expr.operands())
    lanes = std::max(lanes, lanes_of(operands.emplace_back(evaluate(operand))));
  for (Value*& operand : operands) operand = spread(operand, lanes);
  return emit_operation(builder_, expr, operands);
}

// Later kernels may still run on a GPU, and must not hide the cause.
Value* ExpressionEmitter::report_failure(const Expr& failure) {
  llvm::LoadInst* earlier =
      builder_.CreateAlignedLoad(builder_.getInt32Ty(), status_, llvm::Align(4));
  earlier->setAtomic(llvm::AtomicOrdering::Monotonic);
  when(builder_.CreateIsNull(earlier), [&] {
    builder_
        .CreateAlignedStore(builder_.getInt32(checks_.at(failure.message())), status_,
                            llvm::Align(4))
        ->setAtomic(llvm::AtomicOrdering::Monotonic);
  });
  return llvm::Constant::getNullValue(llvm_type_of(context_, failure.type()));
}

// A side runs only if some lane chooses it, so what is the same in all lanes needs no mask.
Value* ExpressionEmitter::evaluate_lazily(const Expr& expr) {
  Value* condition = evaluate(expr.operand(0));
  if (lanes_of(condition) == 1) {
    return choose(
        condition, [&] { return evaluate(expr.operand(1)); },
        [&] { return evaluate(expr.operand(2)); });
  }
  Value* const outer = mask_;
  const auto side = [&](const Expr& value, Value* chosen) {
    if (value.is_index()) return spread(evaluate(value), width_);
    mask_ = outer ? builder_.CreateAnd(outer, chosen) : chosen;
    Value* result = choose(
        builder_.CreateOrReduce(mask_), [&] { return evaluate(value); },
        [&] { return llvm::Constant::getNullValue(llvm_type_of(context_, value.type())); });
    mask_ = outer;
    return spread(result, width_);
  };
  Value* if_true = side(expr.operand(1), condition);
  return builder_.CreateSelect(condition, if_true,
                               side(expr.operand(2), builder_.CreateNot(condition)));
}

llvm::Type* ExpressionEmitter::stored_type(const Expr& element, int lanes) {
  return llvm_type_of(
      context_, element.type() == ElementType::kBool ? ElementType::kU8 : element.type(), lanes);
}

Value* ExpressionEmitter::base_of(int id) {
  const Kernel::Buffer& buffer = kernel_.buffers[id];
  if (!buffer.is_shared())
    return builder_.CreateIntToPtr(evaluate(buffer.address),
                                   builder_.getPtrTy(kernel_.is_for_gpu() ? kGlobalSpace : 0));
  const std::string name = fmt::format("{}_shared{}", function()->getName().str(), id);
  llvm::Module& module = *function()->getParent();
  return module.getOrInsertGlobal(name, nullptr, [&] {
    llvm::Type* type =
        llvm::ArrayType::get(llvm_type_of(context_, buffer.type), buffer.shared_count);
    auto* array = new llvm::GlobalVariable(module, type, false, llvm::GlobalValue::InternalLinkage,
                                           llvm::UndefValue::get(type), name, nullptr,
                                           llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    array->setAlignment(llvm::Align(kGpuAddressAlignment));
    return array;
  });
}

Value* ExpressionEmitter::address_of(const Expr& element) {
  Value* base = base_of(element.id());
  return builder_.CreateGEP(stored_type(element), base, evaluate(element.operand(0)));
}

Value* ExpressionEmitter::tagged(const Expr& element, llvm::Instruction* access) {
  access->setMetadata(llvm::LLVMContext::MD_tbaa, alias_classes_[element.id()]);
  // This lets a GPU use its read-only cache.
  if (kernel_.is_for_gpu() && !kernel_.buffers[element.id()].is_assigned) {
    access->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(context_, {}));
  }
  return access;
}

Value* ExpressionEmitter::access(const Expr& element, const Access& at_one, const Access& at_each) {
  const Expr& position = element.operand(0);
  llvm::Type* type = stored_type(element);
  if (!varies(position)) return at_one(address_of(element));
  const std::optional<Expr> stride = stride_along(position, lane_variable_.id());
  if (!stride) return at_each(address_of(element));

  Value* base = base_of(element.id());
  Value* first = builder_.CreateGEP(type, base, evaluate_first_lane(position));
  if (stride->as_integer() == 1) return at_one(first);
  if (const auto step = stride->as_integer();
      step && *step > INT32_MIN / width_ && *step < INT32_MAX / width_) {
    return at_each(builder_.CreateGEP(type, first, ramp(builder_.getInt32Ty(), width_, *step)));
  }
  Value* step = evaluate(*stride);
  return choose(
      builder_.CreateICmpEQ(step, builder_.getInt64(1)), [&] { return at_one(first); },
      [&] {
        return at_each(builder_.CreateGEP(
            type, first,
            builder_.CreateMul(ramp(builder_.getInt64Ty(), width_), spread(step, width_))));
      });
}

Value* ExpressionEmitter::load(const Expr& element) {
  const Expr& position = element.operand(0);
  const int lanes = varies(position) ? width_ : 1;
  llvm::Type* type = stored_type(element, lanes);
  const llvm::Align alignment(size_of(element.type()));
  Value* zero = llvm::Constant::getNullValue(type);
  const auto read_at = [&](Value* address, Value* mask) {
    if (!mask) return tagged(element, builder_.CreateAlignedLoad(type, address, alignment));
    return tagged(element, builder_.CreateMaskedLoad(type, address, alignment, mask, zero));
  };
  Value* value = access(
      element, [&](Value* address) { return read_at(address, lanes > 1 ? mask_ : nullptr); },
      [&](Value* addresses) -> Value* {
        const std::optional<Expr> stride = stride_along(position, lane_variable_.id());
        const int64_t step = stride ? stride->as_integer().value_or(0) : 0;
        if (step < 2 || step > kLongestShuffledStride)
          return builder_.CreateMaskedGather(type, addresses, alignment, mask_, zero);
        Value* first = builder_.CreateGEP(stored_type(element), base_of(element.id()),
                                          evaluate_first_lane(position));
        return read_strided(builder_, type, first, static_cast<int>(step), mask_, read_at);
      });
  return element.type() == ElementType::kBool ? builder_.CreateICmpNE(value, zero) : value;
}

void ExpressionEmitter::stream(const Expr& element, Value* vector, Value* address,
                               Value* is_wanted) {
  const int64_t size = size_of(element.type());
  const int64_t unit = std::min(width_ * size, kBufferAlignment);
  Value* is_aligned = builder_.CreateIsNull(
      builder_.CreateAnd(builder_.CreatePtrToInt(address, builder_.getInt64Ty()), unit - 1));
  const auto store_with = [&](int64_t alignment) {
    auto* store = builder_.CreateAlignedStore(vector, address, llvm::Align(alignment));
    tagged(element, store);
    return store;
  };
  choose(
      builder_.CreateAnd(is_wanted, is_aligned),
      [&]() -> Value* {
        // Or LLVM would merge the two stores into a plain one.
        builder_.CreateIntrinsic(llvm::Intrinsic::sideeffect, {});
        store_with(unit)->setMetadata(
            llvm::LLVMContext::MD_nontemporal,
            llvm::MDNode::get(context_, llvm::ConstantAsMetadata::get(builder_.getInt32(1))));
        builder_.CreateIntrinsic(llvm::Intrinsic::sideeffect, {});
        return nullptr;
      },
      [&]() -> Value* { return store_with(size), nullptr; });
}

void ExpressionEmitter::store(const Expr& element, Value* value) {
  value = spread(value, width_);
  if (element.type() == ElementType::kBool)
    value = builder_.CreateZExt(value, stored_type(element, width_));
  // The simplifier drops an axis that has at most one element, which the first lane holds.
  const bool first_only = width_ > 1 && !varies(element);
  if (first_only) value = builder_.CreateExtractElement(value, uint64_t{0});
  const llvm::Align alignment(size_of(element.type()));
  const Expr& streams = kernel_.buffers[element.id()].streams;
  access(
      element,
      [&](Value* address) -> Value* {
        if (mask_ && !first_only) {
          const bool may_truncate = !is_float(element.type()) && size_of(element.type()) < 8;
          tagged(element,
                 builder_.CreateMaskedStore(value, address, alignment,
                                            may_truncate ? opaque_mask(builder_, mask_) : mask_));
        } else if (streams && lanes_of(value) > 1) {
          stream(element, value, address, evaluate(streams));
        } else {
          tagged(element, builder_.CreateAlignedStore(value, address, alignment));
        }
        return nullptr;
      },
      [&](Value* addresses) -> Value* {
        builder_.CreateMaskedScatter(value, addresses, alignment, mask_);
        return nullptr;
      });
}

}  // namespace plait::compiler
