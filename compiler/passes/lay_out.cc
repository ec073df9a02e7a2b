#include "compiler/passes/lay_out.h"

#include <algorithm>

#include "compiler/codegen/contraction.h"
#include "compiler/passes/axis_order.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// An op that is no contraction follows the largest of its operands that has been reordered. Gives
// those of the variables over `extents` that run along that one's innermost axis.
std::vector<int> leading_variables(const ir::Function& function, const ir::Op& op,
                                   std::span<const AxisOrder> orders, const ir::Shape& extents,
                                   int first = 0) {
  Expr leader;
  int64_t largest = 0;
  for (const Expr& load : op.loads()) {
    const int64_t size = typical_count(function.ops[load.id()].type.shape);
    if (!orders[load.id()].empty() && size > largest)
      std::tie(leader, largest) = std::pair(load, size);
  }
  if (!leader) return {};
  std::vector<int> axes;
  for (const Expr& variable : ir::variables_over(extents, first)) {
    if (variable.is(ir::ScalarOp::kVariable) && leader.operands().back().uses(variable.id()))
      axes.push_back(variable.id());
  }
  return axes;
}

// The axes that belong innermost, or none if the present order will do.
std::vector<int> innermost_axes(const ir::Function& function, const ir::Op& op,
                                std::span<const AxisOrder> orders) {
  const auto is_last = [&](const Expr& variable) {
    return ir::element_count(std::span(op.type.shape).subspan(variable.id() + 1)).as_integer() == 1;
  };
  if (const std::optional<Contraction> contraction = match_contraction(function, op)) {
    if (is_last(contraction->column)) return {};
    // The groups of a convolution stay beside their channels.
    std::vector<int> axes;
    for (const Expr& batch : contraction->batches) axes.push_back(batch.id());
    axes.push_back(contraction->column.id());
    return axes;
  }

  return leading_variables(function, op, orders, op.type.shape);
}

// Reorders the constants that `expr` reads to match: the axes that `last` index go to the end.
Expr with_constants_reordered(ir::Function& function, const Expr& expr, std::span<const int> last) {
  return rewrite(expr, ir::ScalarOp::kLoad, [&](const Expr& load) {
    const std::vector<Expr>& indices = load.operands();
    if (!function.ops[load.id()].is_constant() || !std::ranges::all_of(indices, &Expr::is_index))
      return load;
    std::vector<int> axes;
    for (int axis = 0; axis < indices.size(); ++axis) {
      if (std::ranges::any_of(last, [&](int variable) { return indices[axis].uses(variable); }))
        axes.push_back(axis);
    }
    const ir::Op& source = function.ops[load.id()];
    const AxisOrder order = order_ending_with(source.type.rank(), axes);
    const std::vector<Expr> reordered = permuted(indices, order);
    if (ir::flatten_index(permuted(source.type.shape, order), reordered) ==
        position_of(function, load))
      return load;
    ir::Op copy = reordered_copy(function, load.id(), order);
    copy.name = source.name + ".reordered";
    copy.precomputed = true;
    return function.load(function.add(std::move(copy)), reordered);
  });
}

}  // namespace

void lay_out(ir::Function& function) {
  std::vector<bool> is_fixed = function.returned();
  for (const ir::Op& op : function.ops) {
    if (op.update) is_fixed[op.update->destination()] = true;
  }
  std::vector<AxisOrder> orders(function.ops.size());  // Empty where nothing changed.
  for (ir::ValueId value = 0; value < orders.size(); ++value) {
    if (!function.ops[value].runs_on_device()) continue;
    ir::Op op = function.ops[value];
    op.transform([&](const Expr& expr) {
      return rewrite(expr, ir::ScalarOp::kLoad, [&](const Expr& load) {
        const AxisOrder& order = orders[load.id()];
        return order.empty() ? load : function.load(load.id(), permuted(load.operands(), order));
      });
    });
    const std::vector<int> last = is_fixed[value] || op.kind != ir::OpKind::kCompute
                                      ? std::vector<int>()
                                      : innermost_axes(function, op, orders);
    if (op.reduction && last.empty() && !match_contraction(function, op)) {
      const std::vector<int> along =
          leading_variables(function, op, orders, op.reduction->extents, op.type.rank());
      if (!along.empty())
        op.reduction->term = with_constants_reordered(function, op.reduction->term, along);
    }
    AxisOrder order = order_ending_with(op.type.rank(), last);
    if (!std::ranges::is_sorted(order)) {
      // Packing sees to the operands of a contraction.
      if (op.reduction && !match_contraction(function, op)) {
        op.reduction->term = with_constants_reordered(function, op.reduction->term, last);
      }
      op.body = with_constants_reordered(function, op.body, last);
      permute_axes(op, order);
      orders[value] = std::move(order);
    }
    function.ops[value] = std::move(op);
  }
  function.tidy();
}

}  // namespace plait::compiler
