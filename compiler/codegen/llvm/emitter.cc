#include "compiler/codegen/llvm/emitter.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/MDBuilder.h>

#include <numeric>

#include "base/kernel_abi.h"
#include "compiler/codegen/llvm/arithmetic.h"
#include "compiler/codegen/llvm/expressions.h"
#include "compiler/codegen/llvm/narrow_products.h"
#include "compiler/codegen/llvm/shuffles.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using llvm::BasicBlock;
using llvm::Value;

constexpr int kWarpSize = 32;

// The kernel's entry and its statements.
class KernelEmitter {
 public:
  KernelEmitter(llvm::Module& module, const Kernel& kernel, const CheckIds& checks,
                const CpuTarget* cpu)
      : module_(module),
        context_(module.getContext()),
        builder_(context_),
        kernel_(kernel),
        cpu_(cpu),
        values_(builder_, kernel, checks, cpu) {
    llvm::FastMathFlags flags;
    flags.setAllowContract();
    builder_.setFastMathFlags(flags);
  }

  llvm::Function* emit(const std::string& name) {
    if (kernel_.is_for_gpu()) {
      start_gpu_kernel(name);
    } else if (kernel_.is_routine()) {
      start(declare_routine(name, kernel_.parameters.size()),
            [&](unsigned i) { return function_->getArg(i); });
    } else {
      start_cpu_kernel(name);
    }
    statements(kernel_.body);
    builder_.CreateRetVoid();
    return function_;
  }

  void operator()(const Assign& assign) { values_.assign(assign); }

  void operator()(const CombineLanes& combine) {
    const Expr operation =
        ir::apply(scalar_op_of(combine.combiner), {combine.source, combine.target});
    Value* vector = values_.read(values_.slot(combine.source));
    for (int half = lanes_of(vector) / 2; half > 0; half /= 2) {
      std::vector<int> order(2 * static_cast<size_t>(half));
      std::iota(order.begin(), order.end(), 0);
      const auto part = [&](int first) -> Value* {
        if (half == 1) return builder_.CreateExtractElement(vector, first);
        return builder_.CreateShuffleVector(vector, llvm::ArrayRef(order).slice(first, half));
      };
      Value* const halves[] = {part(0), part(half)};
      vector = emit_operation(builder_, operation, halves);
    }
    builder_.CreateStore(vector, values_.slot(combine.target));
  }

  void operator()(const AddProducts& add) {
    Value* left = values_.evaluate_in_lanes(add.left);
    Value* right = values_.evaluate(add.right);
    values_.set(add.total,
                emit_narrow_products(builder_, *cpu_, values_.evaluate(add.total), left, right));
  }

  void operator()(const Loop& loop) {
    Value* begin = values_.evaluate(loop.begin);
    Value* end = values_.evaluate(loop.end);
    Value* step = values_.evaluate(loop.step);
    llvm::AllocaInst* counter = values_.slot(loop.counter);
    BasicBlock* body = values_.new_block();
    BasicBlock* after = values_.new_block();
    builder_.CreateStore(begin, counter);
    builder_.CreateCondBr(builder_.CreateICmpSLT(begin, end), body, after);
    builder_.SetInsertPoint(body);
    Value* current = values_.read(counter);
    statements(loop.body);
    Value* next = builder_.CreateNSWAdd(current, step);
    if (loop.poll_mask) poll_if(builder_.CreateIsNull(builder_.CreateAnd(next, *loop.poll_mask)));
    builder_.CreateStore(next, counter);
    llvm::Instruction* back_edge =
        builder_.CreateCondBr(builder_.CreateICmpSLT(next, end), body, after);
    if (loop.unrolled) {
      llvm::MDNode* hint =
          llvm::MDNode::get(context_, llvm::MDString::get(context_, "llvm.loop.unroll.full"));
      llvm::MDNode* identity = llvm::MDNode::getDistinct(context_, {nullptr, hint});
      identity->replaceOperandWith(0, identity);
      back_edge->setMetadata(llvm::LLVMContext::MD_loop, identity);
    }
    builder_.SetInsertPoint(after);
  }

  void operator()(const Lanes& lanes) {
    values_.within(lanes, [&] { statements(lanes.body); });
  }

  void operator()(const Branch& branch) {
    values_.when(values_.evaluate(branch.condition), [&] { statements(branch.body); });
  }

  void operator()(const TransposeTile& tile) {
    transpose_square(builder_, values_.stored_type(tile.first, tile.side),
                     values_.address_of(tile.first));
  }

  void operator()(const Prefetch& prefetch) {
    Value* address =
        builder_.CreateIntToPtr(values_.evaluate_first_lane(prefetch.address), builder_.getPtrTy());
    // For reading, into the second level, as data.
    builder_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
        {address, builder_.getInt32(0), builder_.getInt32(2), builder_.getInt32(1)});
  }

  void operator()(const Call& call) {
    std::vector<Value*> arguments;
    for (const Expr& argument : call.arguments) arguments.push_back(values_.evaluate(argument));
    builder_.CreateCall(declare_routine(call.routine, arguments.size()), arguments);
  }

  void operator()(const LoadVector& load) {
    const int count = static_cast<int>(load.targets.size());
    Value* vector = values_.tagged(
        load.element, builder_.CreateAlignedLoad(values_.stored_type(load.element, count),
                                                 values_.address_of(load.element),
                                                 llvm::Align(kGpuAddressAlignment)));
    for (int i = 0; i < count; ++i)
      values_.set(load.targets[i], builder_.CreateExtractElement(vector, i));
  }

  void operator()(const StoreVector& store) {
    const int count = static_cast<int>(store.values.size());
    Value* vector = llvm::PoisonValue::get(values_.stored_type(store.element, count));
    for (int i = 0; i < count; ++i)
      vector = builder_.CreateInsertElement(vector, values_.evaluate(store.values[i]), i);
    values_.tagged(store.element,
                   builder_.CreateAlignedStore(vector, values_.address_of(store.element),
                                               llvm::Align(kGpuAddressAlignment)));
  }

  void operator()(const Barrier&) {
    builder_.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all,
                             {builder_.getInt32(0)});
  }

  void operator()(const Shuffle& shuffle) {
    values_.set(shuffle.target,
                builder_.CreateIntrinsic(
                    llvm::Intrinsic::nvvm_shfl_sync_bfly_i32,
                    {builder_.getInt32(~0U), values_.evaluate(shuffle.source),
                     builder_.getInt32(shuffle.distance), builder_.getInt32(kWarpSize - 1)}));
  }

 private:
  void start(llvm::Function* function, const std::function<Value*(unsigned)>& parameter) {
    function_ = function;
    builder_.SetInsertPoint(BasicBlock::Create(context_, "", function));
    for (unsigned i = 0; i < kernel_.parameters.size(); ++i)
      values_.set(kernel_.parameters[i], parameter(i));
  }

  llvm::Function* define(const std::string& name, llvm::ArrayRef<llvm::Type*> parameters) {
    return llvm::Function::Create(llvm::FunctionType::get(builder_.getVoidTy(), parameters, false),
                                  llvm::Function::ExternalLinkage, name, module_);
  }

  void start_cpu_kernel(const std::string& name) {
    start(define(name, {builder_.getPtrTy(), word(), word(), builder_.getPtrTy()}),
          [&](unsigned i) {
            return builder_.CreateLoad(
                word(), builder_.CreateConstGEP1_64(word(), function_->getArg(0), i));
          });
    values_.set(kernel_.workgroup, function_->getArg(1));
    values_.set(kernel_.scratch, function_->getArg(2));
    values_.set_status(function_->getArg(3));
  }

  void start_gpu_kernel(const std::string& name) {
    constexpr unsigned kHeaderWords = sizeof(GpuLaunchHeader) / sizeof(uint64_t);
    const auto argument = [&](unsigned i) {
      return builder_.CreateExtractValue(function_->getArg(0), i);
    };
    const auto header = [&](size_t offset) { return argument(offset / sizeof(uint64_t)); };
    const auto special = [&](llvm::Intrinsic::ID id) {
      return builder_.CreateZExt(builder_.CreateIntrinsic(id, {}), word());
    };
    start(define(name, {llvm::ArrayType::get(word(), kHeaderWords + kernel_.parameters.size())}),
          [&](unsigned i) { return argument(kHeaderWords + i); });
    function_->setCallingConv(llvm::CallingConv::PTX_Kernel);
    function_->setConvergent();
    function_->addFnAttr("nvvm.reqntid", std::to_string(kernel_.threads));

    values_.set_status(builder_.CreateIntToPtr(header(offsetof(GpuLaunchHeader, status)),
                                               builder_.getPtrTy(kGlobalSpace)));
    values_.set(kernel_.scratch, header(offsetof(GpuLaunchHeader, scratch)));
    values_.set(kernel_.workgroup,
                builder_.CreateAdd(header(offsetof(GpuLaunchHeader, first_workgroup)),
                                   special(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x)));
    values_.set(kernel_.thread, special(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x));
    if (kernel_.subgroup_size) values_.set(kernel_.subgroup_size, builder_.getInt64(kWarpSize));
  }

  llvm::IntegerType* word() { return builder_.getInt64Ty(); }

  llvm::Function* declare_routine(const std::string& name, size_t parameters) {
    auto* type = llvm::FunctionType::get(builder_.getVoidTy(),
                                         std::vector<llvm::Type*>(parameters, word()), false);
    auto* routine = llvm::cast<llvm::Function>(module_.getOrInsertFunction(name, type).getCallee());
    routine->setVisibility(llvm::GlobalValue::HiddenVisibility);
    return routine;
  }

  void statements(const Block& block) {
    for (const Statement& statement : block) {
      values_.start_statement();
      std::visit(*this, statement);
    }
  }

  // An atomic load would be the same instruction, but would keep LLVM from moving others past it.
  void poll_if(Value* is_due) {
    BasicBlock* poll = values_.new_block();
    BasicBlock* stop = values_.new_block();
    BasicBlock* go_on = values_.new_block();
    llvm::MDNode* seldom = llvm::MDBuilder(context_).createUnlikelyBranchWeights();
    builder_.CreateCondBr(is_due, poll, go_on, seldom);
    llvm::IRBuilder<> aside(poll);
    Value* status = aside.CreateLoad(aside.getInt32Ty(), values_.status(), /*isVolatile=*/true);
    aside.CreateCondBr(aside.CreateIsNotNull(status), stop, go_on, seldom);
    llvm::IRBuilder<>(stop).CreateRetVoid();
    builder_.SetInsertPoint(go_on);
  }

  llvm::Module& module_;
  llvm::LLVMContext& context_;
  llvm::IRBuilder<> builder_;
  const Kernel& kernel_;
  const CpuTarget* cpu_;
  ExpressionEmitter values_;
  llvm::Function* function_ = nullptr;
};

}  // namespace

llvm::Function* emit_kernel(llvm::Module& module, const NamedKernel& kernel, const CheckIds& checks,
                            const CpuTarget* cpu) {
  return KernelEmitter(module, kernel.kernel, checks, cpu).emit(kernel.name);
}

}  // namespace plait::compiler
