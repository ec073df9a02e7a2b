#include "compiler/passes/tabulate.h"

#include <algorithm>

#include "compiler/codegen/contraction.h"
#include "compiler/passes/axis_order.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;

// Below this many evaluations, a further dispatch costs more than it saves.
constexpr int64_t kFewestTabulatedPoints = int64_t{1} << 14;
constexpr int64_t kFewestUsesOfAnEntry = 16;

// For one expression of an op.
class Tabulator {
 public:
  Tabulator(ir::Function& function, const ir::Op& user, const ir::Shape& domain,
            const Expr& innermost)
      : function_(function),
        user_(user),
        variables_(ir::variables_over(domain)),
        points_(typical_count(domain)),
        innermost_(innermost) {}

  Expr operator()(const Expr& expr) {
    if (points_ < kFewestTabulatedPoints || !is_uneven(expr)) return expr;
    if (const auto known = done_.find(expr); known != done_.end()) return known->second;
    std::vector<Expr> used = variables_;
    std::erase_if(used, [&](const Expr& variable) {
      return !variable.is(ScalarOp::kVariable) || !expr.uses(variable.id());
    });
    if (typical_count(extents_of(used)) <= points_ / kFewestUsesOfAnEntry && is_safe_alone(expr)) {
      return done_[expr] = table_of(expr, used);
    }
    std::vector<Expr> operands = expr.operands();
    for (Expr& operand : operands) operand = (*this)(operand);
    return done_[expr] = with_operands(expr, std::move(operands));
  }

 private:
  bool is_uneven(const Expr& expr) const {
    return expr.uses(innermost_.id()) &&
           std::ranges::any_of(collect(expr, ScalarOp::kLoad), [&](const Expr& load) {
             return !stride_along(position_of(function_, load), innermost_.id()) &&
                    !reads_panels(load);
           });
  }

  // Whether it can be evaluated everywhere, whatever guarded it.
  bool is_safe_alone(const Expr& expr) const {
    if (expr.contains(ScalarOp::kAccumulator) || expr.contains(ScalarOp::kFail)) return false;
    return std::ranges::all_of(collect(expr, ScalarOp::kLoad),
                               [&](const Expr& load) { return function_.is_in_bounds(load); });
  }

  Expr table_of(const Expr& expr, const std::vector<Expr>& used) {
    ir::Op table = {.name = user_.name + ".table",
                    .sources = user_.sources,
                    .type = {expr.type(), extents_of(used)},
                    .device = user_.device};
    const std::vector<Expr> own = ir::variables_over(table.type.shape);
    std::vector<Expr> values(variables_.size());
    for (size_t axis = 0; axis < used.size(); ++axis) values[used[axis].id()] = own[axis];
    table.body = substitute(expr, values);
    return function_.load(function_.add(std::move(table)), used);
  }

  ir::Function& function_;
  const ir::Op& user_;
  const std::vector<Expr> variables_;
  const int64_t points_;
  const Expr innermost_;
  ir::ExprMap<Expr> done_;
};

}  // namespace

void tabulate(ir::Function& function) {
  const auto count = static_cast<ir::ValueId>(function.ops.size());
  for (ir::ValueId value = 0; value < count; ++value) {
    if (function.ops[value].kind != ir::OpKind::kCompute || function.ops[value].precomputed)
      continue;
    ir::Op op = function.ops[value];
    std::vector<Expr> axes = ir::variables_over(op.type.shape);
    std::erase(axes, Expr(0));
    if (axes.empty()) continue;
    if (op.reduction && !match_contraction(function, op)) {
      op.reduction->term =
          Tabulator(function, op, op.all_extents(), axes.back())(op.reduction->term);
    }
    op.body = Tabulator(function, op, op.type.shape, axes.back())(op.body);
    function.ops[value] = std::move(op);
  }
  if (count < std::ssize(function.ops)) function.tidy();
}

}  // namespace plait::compiler
