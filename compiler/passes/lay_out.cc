#include "compiler/passes/lay_out.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "compiler/codegen/contraction.h"
#include "compiler/ir/collective.h"
#include "compiler/passes/axis_order.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// Along a shorter one, vectors are mostly empty, and so it matters little where it lies.
constexpr int64_t kLongAxis = 8;
// For fewer, a further dispatch costs more than it saves.
constexpr int64_t kFewestCopiedElements = 4096;

// An op that is no contraction follows the largest operand that it reduces, or else that it has,
// and rather one that has been reordered. A copy does not follow any other, since it is there for
// the order that it has.
Expr leader_of(const ir::Function& function, const ir::Op& op, std::span<const AxisOrder> orders) {
  const bool is_copy = !op.reduction && op.body.is(ir::ScalarOp::kLoad);
  Expr leader;
  int64_t best = 0;
  for (const Expr& load :
       op.reduction ? collect(op.reduction->term, ir::ScalarOp::kLoad) : op.loads()) {
    const ir::Op& source = function.ops[load.id()];
    const int64_t size = typical_count(source.type.shape);
    const bool is_reordered = !orders[load.id()].empty();
    if (!is_reordered && (is_copy || source.is_constant() || source.type.rank() == 0 ||
                          size < typical_count(op.type.shape))) {
      continue;
    }
    const int64_t merit = is_reordered ? 16 * size : size;
    if (merit > best) std::tie(leader, best) = std::pair(load, merit);
  }
  return leader;
}

// Those of the variables over `extents` that run along the innermost axis of the op's leader.
std::vector<int> leading_variables(const ir::Function& function, const ir::Op& op,
                                   std::span<const AxisOrder> orders, const ir::Shape& extents,
                                   int first = 0) {
  const Expr leader = leader_of(function, op, orders);
  if (!leader) return {};
  const Expr position = position_of(function, leader);
  std::vector<int> axes;
  std::multimap<int64_t, int, std::greater<>> by_stride;
  for (const Expr& variable : ir::variables_over(extents, first)) {
    if (!variable.is(ir::ScalarOp::kVariable) || !leader.operands().back().uses(variable.id()))
      continue;
    axes.push_back(variable.id());
    if (const std::optional<Expr> stride = stride_along(position, variable.id()))
      by_stride.emplace(stride->is_dimension() ? std::abs(typical_value(*stride)) : 0,
                        variable.id());
  }
  // Where channels are spread out over space, the positions too take part in the innermost index.
  if (by_stride.empty() && !orders[leader.id()].empty()) return axes;
  const auto even_axes = std::views::values(by_stride);
  return {even_axes.begin(), even_axes.end()};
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
    if (reads_panels(load)) return load;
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

void follow_orders(const ir::Function& function, ir::Op& op, std::span<const AxisOrder> orders) {
  op.rewrite_loads([&](const Expr& load) {
    const AxisOrder& order = orders[load.id()];
    return order.empty() ? load : function.load(load.id(), permuted(load.operands(), order));
  });
}

// Moves the axes `last` of an op to the end. Gives the new order, or none if it was so already.
AxisOrder reorder(ir::Function& function, ir::Op& op, std::span<const int> last) {
  AxisOrder order = order_ending_with(op.type.rank(), last);
  if (std::ranges::is_sorted(order)) return {};
  op.body = with_constants_reordered(function, op.body, last);
  permute_axes(op, order);
  return order;
}

// Whether a result is better computed in another order, and then copied to its own.
bool repays_a_copy(const ir::Op& op, std::span<const int> last, bool has_users) {
  // Its vectors already run the right way.
  if (!last.empty() && last.back() == op.type.rank() - 1) return false;
  ir::Shape extents;
  for (const int axis : last) extents.push_back(op.type.shape[axis]);
  const int64_t size = typical_count(op.type.shape);
  return (op.reduction || has_users) && size >= kFewestCopiedElements &&
         typical_count(extents) >= kLongAxis && size / typical_count(extents) >= kLongAxis;
}

// A copy of `value` in the order that it had.
ir::ValueId restored(ir::Function& function, ir::ValueId value, const AxisOrder& order) {
  AxisOrder back(order.size());
  for (int axis = 0; axis < order.size(); ++axis) back[order[axis]] = axis;
  ir::Op copy = reordered_copy(function, value, back);
  copy.name = function.ops[value].name;
  copy.sources = function.ops[value].sources;
  copy.device = function.ops[value].device;
  return function.add(std::move(copy));
}

void return_a_copy(ir::Function& function, ir::ValueId value, const AxisOrder& order) {
  const ir::ValueId added = restored(function, value, order);
  for (ir::Output& output : function.outputs) {
    if (output.value == value) output.value = added;
  }
}

// An all-reduce takes the order that its sources agree on. Any other gets them as they were.
void follow_sources(ir::Function& function, ir::ValueId value, std::span<const ir::Party> parties,
                    const std::vector<bool>& is_written, std::vector<AxisOrder>& orders) {
  ir::Collective collective = function.ops[value].collective.value();
  const auto agrees = [&](const ir::Party& party) {
    return orders[party.source] == orders[parties[0].source] && !is_written[party.result];
  };
  if (collective.kind == ir::Collective::Kind::kAllReduce && std::ranges::all_of(parties, agrees)) {
    for (const ir::Party& party : parties) {
      orders[party.result] = orders[party.source];
      function.ops[party.result].type = function.ops[party.source].type;
    }
    return;
  }
  for (ir::ValueId& source : collective.sources) {
    if (!orders[source].empty()) source = restored(function, source, orders[source]);
  }
  function.ops[value].collective = std::move(collective);
}

std::vector<bool> written_in_place(const ir::Function& function) {
  std::vector<bool> is_written(function.ops.size());
  for (const ir::Op& op : function.ops) {
    if (op.update) is_written[op.update->destination()] = true;
  }
  return is_written;
}

void follow_operands(ir::Function& function, std::vector<AxisOrder>& orders) {
  const std::vector<bool> is_returned = function.returned();
  const std::vector<bool> is_written = written_in_place(function);
  const std::vector<std::vector<ir::ValueId>> users = function.users();
  const ir::Collectives collectives = ir::collectives_of(function);
  for (ir::ValueId value = 0; value < orders.size(); ++value) {
    if (function.ops[value].collective)
      follow_sources(function, value, collectives.at(value), is_written, orders);
    if (!function.ops[value].runs_on_device()) continue;
    ir::Op op = function.ops[value];
    follow_orders(function, op, orders);
    const std::vector<int> last =
        op.kind == ir::OpKind::kCompute ? innermost_axes(function, op, orders) : std::vector<int>();
    // Packing sees to the operands of a contraction.
    if (op.reduction && !match_contraction(function, op)) {
      const std::vector<int> along =
          last.empty()
              ? leading_variables(function, op, orders, op.reduction->extents, op.type.rank())
              : last;
      op.reduction->term = with_constants_reordered(function, op.reduction->term, along);
    }
    if (!is_written[value] && !op.member &&
        (!is_returned[value] || repays_a_copy(op, last, !users[value].empty()))) {
      orders[value] = reorder(function, op, last);
    }
    function.ops[value] = std::move(op);
    if (is_returned[value] && !orders[value].empty()) return_a_copy(function, value, orders[value]);
  }
}

// The axis of the loaded value that `user` would have innermost, if it cares.
std::optional<int> wanted_axis(const ir::Function& function, const ir::Op& user, bool is_reordered,
                               const Expr& load) {
  const std::optional<Contraction> contraction = match_contraction(function, user);
  Expr variable;
  if (contraction && load == contraction->row_load) {
    if (!contraction->taps.empty() && typical_extent(contraction->depth) >= kLongAxis)
      variable = contraction->depth;
  } else if (is_reordered && (!contraction || load.id() != contraction->column_source)) {
    variable = ir::variables_over(user.type.shape).back();
  }
  if (!variable || !variable.is(ir::ScalarOp::kVariable)) return std::nullopt;
  const auto runs_along = [&](const Expr& index) { return index.uses(variable.id()); };
  if (std::ranges::count_if(load.operands(), runs_along) != 1) return std::nullopt;
  return std::ranges::find_if(load.operands(), runs_along) - load.operands().begin();
}

// An elementwise op that had no operand to follow takes the order on which its users agree. If that
// makes it a transpose, it is one that they would otherwise each do.
void follow_users(ir::Function& function, std::vector<AxisOrder>& orders) {
  const std::vector<bool> is_exposed = function.exposed();
  const std::vector<bool> is_written = written_in_place(function);
  const std::vector<std::vector<ir::ValueId>> users = function.users();
  std::vector<AxisOrder> changed(users.size());
  for (auto value = static_cast<ir::ValueId>(orders.size()); value-- > 0;) {
    ir::Op op = function.ops[value];
    if (op.kind != ir::OpKind::kCompute || op.precomputed || op.reduction || is_exposed[value] ||
        is_written[value] || !orders[value].empty()) {
      continue;
    }
    std::set<std::optional<int>> wishes;
    for (const ir::ValueId user : users[value]) {
      for (const Expr& load : function.ops[user].loads_from(value)) {
        wishes.insert(wanted_axis(function, function.ops[user], !orders[user].empty(), load));
      }
    }
    if (wishes.size() != 1 || !*wishes.begin()) continue;
    orders[value] = reorder(function, op, std::array{**wishes.begin()});
    function.ops[value] = std::move(op);
    changed.resize(function.ops.size());
    changed[value] = orders[value];
    for (const ir::ValueId user : users[value])
      follow_orders(function, function.ops[user], changed);
    changed[value].clear();
  }
}

}  // namespace

void lay_out(ir::Function& function) {
  std::vector<AxisOrder> orders(function.ops.size());  // Empty where nothing changed.
  follow_operands(function, orders);
  follow_users(function, orders);
  function.tidy();
}

}  // namespace plait::compiler
