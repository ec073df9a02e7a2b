// Translates a kernel's expressions and its accesses to memory into LLVM IR, as scalars or vectors.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "compiler/codegen/machine_code.h"

namespace plait::compiler {

// The address spaces of NVPTX.
inline constexpr unsigned kGlobalSpace = 1;
inline constexpr unsigned kSharedSpace = 3;

// Variables and locals live in stack slots, which LLVM promotes to registers. Each buffer has an
// alias class of its own, so that LLVM can move what does not change out of loops.
class ExpressionEmitter {
 public:
  // Code goes wherever `builder` points at the time. `cpu` is null for a GPU.
  ExpressionEmitter(llvm::IRBuilder<>& builder, const Kernel& kernel, const CheckIds& checks,
                    const CpuTarget* cpu);

  // The address of the status word, which a routine does not have.
  llvm::Value* status() const { return status_; }
  void set_status(llvm::Value* address) { status_ = address; }

  // Forgets the values so far: within one statement, each subexpression is computed once.
  void start_statement() { known_.clear(); }
  // A vector only if it varies between the lanes.
  llvm::Value* evaluate(const ir::Expr& expr);
  // The value in the first lane, of an expression that loads nothing that varies.
  llvm::Value* evaluate_first_lane(const ir::Expr& expr);
  // With a value in each of the present lanes.
  llvm::Value* evaluate_in_lanes(const ir::Expr& expr) { return spread(evaluate(expr), width_); }

  // Leaves the inactive lanes as they are.
  void assign(const Assign& assign);
  // Emits `body` for the lanes that the statement has.
  void within(const Lanes& lanes, const std::function<void()>& body);
  void when(llvm::Value* condition, const std::function<void()>& body);
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(context_, "", function()); }

  // `name` is a variable, a local or a symbol. These take no notice of which lanes are active.
  llvm::AllocaInst* slot(const ir::Expr& name);
  llvm::Value* read(llvm::AllocaInst* slot);
  void set(const ir::Expr& name, llvm::Value* value) { builder_.CreateStore(value, slot(name)); }

  // Each `element` is a load.
  llvm::Type* stored_type(const ir::Expr& element, int lanes = 1);
  llvm::Value* address_of(const ir::Expr& element);
  // Gives `access`, with what is known about the element's buffer attached.
  llvm::Value* tagged(const ir::Expr& element, llvm::Instruction* access);

 private:
  using Side = std::function<llvm::Value*()>;
  using Access = std::function<llvm::Value*(llvm::Value* address)>;

  llvm::Function* function() const { return builder_.GetInsertBlock()->getParent(); }
  bool varies(const ir::Expr& expr) const {
    return lane_variable_ && expr.uses(lane_variable_.id());
  }
  llvm::Value* spread(llvm::Value* value, int lanes);
  // Branches, and gives the value of the side that ran, if the sides have values.
  llvm::Value* choose(llvm::Value* condition, const Side& if_true, const Side& if_false);

  llvm::Value* translate(const ir::Expr& expr);
  llvm::Value* report_failure(const ir::Expr& failure);
  llvm::Value* evaluate_lazily(const ir::Expr& expr);

  llvm::Value* base_of(int id);
  // Calls `at_one` with the address of all lanes' elements if those are neighbours, and otherwise
  // `at_each` with a vector of addresses.
  llvm::Value* access(const ir::Expr& element, const Access& at_one, const Access& at_each);
  llvm::Value* load(const ir::Expr& element);
  void store(const ir::Expr& element, llvm::Value* value);
  void stream(const ir::Expr& element, llvm::Value* vector, llvm::Value* address,
              llvm::Value* is_wanted);

  llvm::LLVMContext& context_;
  llvm::IRBuilder<>& builder_;
  const Kernel& kernel_;
  const CheckIds& checks_;
  const CpuTarget* cpu_;
  llvm::Value* status_ = nullptr;
  std::vector<llvm::MDNode*> alias_classes_;
  std::map<int, llvm::AllocaInst*> variables_;
  ir::ExprMap<llvm::AllocaInst*> slots_;
  ir::ExprMap<llvm::Value*> known_;

  ir::Expr lane_variable_;
  int width_ = 1;
  llvm::Value* mask_ = nullptr;  // None if all lanes are active.
  // Locals that are new within the present Lanes have nothing to keep in the inactive ones.
  std::set<llvm::AllocaInst*> born_in_lanes_;
};

}  // namespace plait::compiler
