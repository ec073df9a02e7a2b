#include "compiler/passes/sharding/expose_splits.h"

#include <algorithm>
#include <set>

#include "compiler/passes/index_range.h"
#include "compiler/passes/sharding/distribution.h"
#include "compiler/passes/sharding/ordered_ops.h"
#include "compiler/passes/sharding/pace.h"
#include "compiler/passes/sharding/part_axes.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;
using ir::ValueId;

// Reshapes that do not cancel make an index deeper each time.
constexpr int kMostComposedDepth = 24;

bool is_unpinned_view(const ir::Op& op) {
  return op.kind == ir::OpKind::kCompute && !op.reduction && !op.precomputed && !op.device &&
         op.body.is(ScalarOp::kLoad) && std::ranges::all_of(op.body.operands(), &Expr::is_index);
}

class SliceSeparator {
 public:
  SliceSeparator(ir::Function& function, std::vector<std::optional<Distribution>> distributions)
      : function_(function),
        distributions_(std::move(distributions)),
        is_fixed_(fixed_values(function)),
        returned_(function.returned()),
        split_variables_(function.ops.size()) {
    for (const std::vector<ValueId>& users : function.users())
      readers_.emplace_back(users.begin(), users.end());
    for (size_t value = 0; value < distributions_.size(); ++value) {
      if (!distributions_[value]) continue;
      for (const Distribution::Cut& cut : distributions_[value]->cuts) {
        const auto variable =
            cut.axis ? variable_along(function.ops[value], *cut.axis) : std::nullopt;
        if (variable) split_variables_[value].insert(*variable);
      }
    }
  }

  // Readers come first, since the slices of one op take slices of its operands.
  void run() {
    for (auto value = static_cast<ValueId>(distributions_.size()); value-- > 0;) {
      if (!may_be_separated(value)) continue;
      for (int axis = 0; axis < op(value).type.rank(); ++axis) {
        if (!split_variables_[value].contains(axis) && separate(value, axis)) break;
      }
    }
    function_.tidy();
  }

 private:
  const ir::Op& op(ValueId value) const { return function_.ops[value]; }

  // What no slice holds is not computed, and so could not fail.
  bool may_be_separated(ValueId value) const {
    const ir::Op& whole = op(value);
    const auto needs_it_whole = [&](ValueId reader) {
      return !op(reader).runs_on_device() || op(reader).updates(value);
    };
    return whole.kind == ir::OpKind::kCompute && !whole.device && !whole.sharding &&
           !is_fixed_[value] && !returned_[value] && !whole.contains(ScalarOp::kFail) &&
           std::ranges::none_of(readers_[value], needs_it_whole);
  }

  bool separate(ValueId value, int axis) {
    std::vector<Expr> indices;
    bool is_split = false;
    for (const ValueId reader : readers_[value]) {
      for (const Expr& load : op(reader).loads_from(value)) {
        const std::optional<Pace> pace = pace_of(indices.emplace_back(load.operand(axis)));
        is_split |= pace && split_variables_[reader].contains(pace->variable);
      }
    }
    if (!is_split) return false;
    const std::vector<ir::Interval> slices = disjoint_slices(indices, op(value).type.shape[axis]);
    if (slices.size() < 2) return false;

    const auto first = static_cast<ValueId>(function_.ops.size());
    for (const ir::Interval& slice : slices) add_slice(value, axis, slice);
    const auto redirect = [&](const Expr& load) {
      if (load.id() != value) return load;
      std::vector<Expr> index = load.operands();
      const auto slice =
          std::ranges::lower_bound(slices, index[axis].interval().min, {}, &ir::Interval::max);
      index[axis] = index[axis] - slice->min;
      return function_.load(first + static_cast<ValueId>(slice - slices.begin()), index);
    };
    for (const ValueId reader : readers_[value]) function_.ops[reader].rewrite_loads(redirect);
    for (const ValueId operand : op(value).operands()) readers_[operand].erase(value);
    return true;
  }

  void add_slice(ValueId value, int axis, const ir::Interval& slice) {
    ir::Op part = op(value);
    part.type.shape[axis] = slice.max + 1 - slice.min;
    const Expr index = ir::variable(axis, part.type.shape[axis]) + slice.min;
    part.transform([&](const Expr& expr) { return substitute(expr, axis, index); });
    const ValueId made = function_.add(std::move(part));
    split_variables_.push_back({axis});
    for (const ValueId operand : op(made).operands()) readers_[operand].insert(made);
  }

  ir::Function& function_;
  const std::vector<std::optional<Distribution>> distributions_;
  const std::vector<bool> is_fixed_;
  const std::vector<bool> returned_;
  std::vector<std::set<int>> split_variables_;  // Of the slices too.
  std::vector<std::set<ValueId>> readers_;      // Of the old values.
};

}  // namespace

void compose_views(ir::Function& function) {
  for (ir::Op& op : function.ops) {
    if (!is_unpinned_view(op)) continue;
    const ir::Op& source = function.ops[op.body.id()];
    if (!is_unpinned_view(source) || source.sharding) continue;
    Expr composed = substitute(source.body, op.body.operands());
    if (composed.depth() <= kMostComposedDepth) op.body = std::move(composed);
  }
}

void expose_splits(ir::Function& function, int device_count) {
  compose_views(function);
  function.tidy();
  std::vector<std::optional<Distribution>> distributions = distribute(function, device_count);
  if (part_axes(function, distributions)) distributions = distribute(function, device_count);
  SliceSeparator(function, std::move(distributions)).run();
}

}  // namespace plait::compiler
