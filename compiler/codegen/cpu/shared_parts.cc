#include "compiler/codegen/cpu/shared_parts.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// The sides of a kIf may not be evaluated ahead, and an emitter must see a load's index.
bool is_indivisible(const Expr& expr) {
  return expr.is(ir::ScalarOp::kIf) || expr.is(ir::ScalarOp::kLoad);
}

}  // namespace

void SharedParts::count(const Expr& expr) {
  if (expr.is_index() || ++uses_[expr] > 1 || is_indivisible(expr)) return;
  for (const Expr& operand : expr.operands()) count(operand);
}

Expr SharedParts::prepare(const Expr& expr) {
  if (expr.is_index()) return expr;
  if (const auto held = held_.find(expr); held != held_.end()) return held->second;
  Expr value = expr;
  if (!is_indivisible(expr)) {
    std::vector<Expr> operands;
    for (const Expr& operand : expr.operands()) operands.push_back(prepare(operand));
    value = with_operands(expr, std::move(operands));
  }
  if (uses_.at(expr) == 1) return value;
  const bool varies = vector_axis_ && expr.uses(vector_axis_.id());
  const Expr local = builder_.local(expr.type(), varies ? lanes_ : 1);
  builder_.assign(local, value);
  return held_[expr] = local;
}

}  // namespace plait::compiler
