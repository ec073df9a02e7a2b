#include "compiler/codegen/cpu/lower_cases.h"

#include <algorithm>

#include "compiler/codegen/contraction.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// Keeps in locals the parts that several expressions have.
class SharedParts {
 public:
  SharedParts(KernelBuilder& builder, const Expr& vector_axis, int lanes)
      : builder_(builder), vector_axis_(vector_axis), lanes_(lanes) {}

  void count(const Expr& expr) {
    if (expr.is_index() || ++uses_[expr] > 1 || is_whole(expr)) return;
    for (const Expr& operand : expr.operands()) count(operand);
  }

  // Assigns the locals that a counted expression needs, and gives it in terms of those.
  Expr prepare(const Expr& expr) {
    if (expr.is_index()) return expr;
    if (const auto held = held_.find(expr); held != held_.end()) return held->second;
    Expr value = expr;
    if (!is_whole(expr)) {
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

 private:
  // The sides of a kIf may not be evaluated ahead, and an emitter must see a load's index.
  static bool is_whole(const Expr& expr) {
    return expr.is(ir::ScalarOp::kIf) || expr.is(ir::ScalarOp::kLoad);
  }

  KernelBuilder& builder_;
  const Expr& vector_axis_;
  const int lanes_;
  ir::ExprMap<int> uses_;
  ir::ExprMap<Expr> held_;
};

}  // namespace

void store_cases(KernelBuilder& builder, const Nest& nest, const Expr& vector_axis, int lanes) {
  const ir::Shape extents = extents_of(nest.cases);
  SharedParts parts(builder, vector_axis, lanes);
  std::vector<Assign> stores;
  for (int64_t number = 0; number < ir::element_count(extents).as_integer(); ++number) {
    const std::vector<Expr> position = ir::unflatten_index(extents, number);
    std::vector<Expr> values(ir::kMaxVariables);
    for (size_t n = 0; n < position.size(); ++n) values[nest.cases[n].id()] = position[n];
    stores.push_back({substitute(nest.target, values), substitute(nest.body, values)});
    parts.count(stores.back().value);
  }
  for (const auto& [target, value] : stores) builder.assign(target, parts.prepare(value));
}

}  // namespace plait::compiler
