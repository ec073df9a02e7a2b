#include "compiler/passes/axis_order.h"

#include <algorithm>

#include "compiler/codegen/contraction.h"

namespace plait::compiler {

AxisOrder order_ending_with(int rank, std::span<const int> last) {
  AxisOrder order;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::find(last, axis) == last.end()) order.push_back(axis);
  }
  order.insert(order.end(), last.begin(), last.end());
  return order;
}

std::vector<ir::Expr> permuted(std::span<const ir::Expr> items, const AxisOrder& order) {
  std::vector<ir::Expr> result;
  for (const int axis : order) result.push_back(items[axis]);
  return result;
}

void permute_axes(ir::Op& op, const AxisOrder& order) {
  op.type.shape = permuted(op.type.shape, order);
  const std::vector<ir::Expr> variables = ir::variables_over(op.type.shape);
  std::vector<ir::Expr> values(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) values[order[axis]] = variables[axis];
  op.transform([&](const ir::Expr& expr) { return substitute(expr, values); });
}

ir::Op reordered_copy(const ir::Function& function, ir::ValueId value, const AxisOrder& order) {
  ir::Op copy = {.type = function.ops[value].type};
  copy.body = function.load(value, ir::variables_over(copy.type.shape));
  permute_axes(copy, order);
  return copy;
}

void merge_reduced_axes(const ir::Function& function, ir::Op& op) {
  ir::Reduction& reduction = *op.reduction;
  const ir::Expr count = ir::element_count(reduction.extents);
  const int merged = op.type.rank();
  std::vector<ir::Expr> values(merged);
  std::ranges::copy(ir::unflatten_index(reduction.extents, ir::variable(merged, count)),
                    std::back_inserter(values));
  const ir::Expr term = substitute(reduction.term, values);
  const bool is_linear =
      std::ranges::all_of(collect(term, ir::ScalarOp::kLoad), [&](const ir::Expr& load) {
        return stride_along(position_of(function, load), merged).has_value();
      });
  if (is_linear) reduction = {reduction.combiner, {count}, term};
}

bool reads_panels(const ir::Expr& load) {
  const std::vector<ir::Expr>& indices = load.operands();
  return indices.size() > 2 && indices.back().is(ir::ScalarOp::kMod) &&
         indices.front() == floor_div(indices.back().operand(0), indices.back().operand(1));
}

}  // namespace plait::compiler
