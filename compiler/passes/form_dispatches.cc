#include "compiler/passes/form_dispatches.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "compiler/codegen/attention.h"
#include "compiler/codegen/contraction.h"
#include "compiler/codegen/twins.h"
#include "compiler/ir/dispatch.h"
#include "compiler/passes/dataflow_order.h"

namespace plait::compiler {
namespace {

using ir::ValueId;

constexpr size_t kMostOpsInDispatch = 16;
// GPUs limit the arguments of a kernel.
constexpr size_t kMostOperandsInDispatch = 256;
// A row of every op should stay in cache until the next op reads it.
constexpr int64_t kMostRowElements = int64_t{1} << 15;
// Where there are many rows, the tensor fits no cache, and even the last level is a gain.
constexpr int64_t kMostLongRowElements = int64_t{1} << 20;
constexpr int64_t kFewestLongRows = 64;
// With fewer rows than this, cores would stand idle, unless there is little work anyway.
constexpr int64_t kFewestSharedRows = 8;
constexpr double kLittleWork = 1e6;
// Larger products gain nothing from sharing a launch, and placement needs them apart.
constexpr int64_t kMostTwinWeights = int64_t{1} << 22;
constexpr size_t kMostTwins = 4;

// A collective is in no dispatch, but has its place among them.
bool is_in_sequence(const ir::Op& op) { return op.runs_on_device() || op.collective; }

// A contraction that streams weights is better blocked by itself. One between activations, as in
// attention, can take the rows of the dispatch as its own.
bool tiles_within_rows(const ir::Function& function, std::span<const ValueId> ops, const ir::Op& op,
                       const Contraction& contraction, int shared_rank) {
  const int last = op.type.rank() - 1;
  return !function.ops[contraction.column_source].is_constant() &&
         std::ranges::count(ops, contraction.column_source) == 0 && shared_rank == last &&
         contraction.column.id() == last && !contraction.rows.empty() &&
         contraction.rows.back().id() == last - 1;
}

// Such an op must be shared out by its columns, since a call may bring a single row.
bool streams_weights(const ir::Function& function, const ir::Op& op) {
  return op.reduction && op.type.rank() > 0 &&
         std::ranges::any_of(
             collect(op.reduction->term, ir::ScalarOp::kLoad), [&](const ir::Expr& load) {
               const ir::Op& source = function.ops[load.id()];
               return source.is_constant() && typical_count(source.type.shape) > kMostRowElements &&
                      load.uses(op.type.rank() - 1);
             });
}

bool work_well_together(const ir::Function& function, std::span<const ValueId> ops) {
  const int shared_rank = ir::shared_rank(function, ops);
  if (shared_rank == 0 || ops.size() > kMostOpsInDispatch) return false;
  const int64_t rows = typical_count(std::span(function.ops[ops[0]].type.shape).first(shared_rank));
  double work = 0;
  size_t operands = 0;
  int64_t longest_row = 0;
  bool has_tiles = false;
  for (const ValueId value : ops) {
    const ir::Op& op = function.ops[value];
    if (op.kind != ir::OpKind::kCompute) return false;
    work += ir::work_of(op);
    operands += op.operands().size();
    if (operands > kMostOperandsInDispatch) return false;
    if (op.device != function.ops[ops[0]].device || streams_weights(function, op)) return false;
    longest_row =
        std::max(longest_row, typical_count(std::span(op.type.shape).subspan(shared_rank)));
    const std::optional<Contraction> contraction = match_contraction(function, op);
    if (contraction && !tiles_within_rows(function, ops, op, *contraction, shared_rank))
      return false;
    has_tiles |= contraction.has_value();
  }
  const bool allows_long_rows = rows >= kFewestLongRows && !has_tiles;
  return longest_row <= (allows_long_rows ? kMostLongRowElements : kMostRowElements) &&
         (work <= kLittleWork || rows >= kFewestSharedRows);
}

// Whether both reduce the same elements of one tensor, as a mean and a mean of squares do.
bool reduce_the_same(const ir::Function& function, const ir::Op& a, const ir::Op& b) {
  if (!a.reduction || !b.reduction || a.type.shape != b.type.shape ||
      a.reduction->extents != b.reduction->extents || match_contraction(function, a) ||
      match_contraction(function, b)) {
    return false;
  }
  const std::vector<ir::Expr> loads = collect(a.reduction->term, ir::ScalarOp::kLoad);
  return std::ranges::any_of(collect(b.reduction->term, ir::ScalarOp::kLoad),
                             [&](const ir::Expr& load) {
                               return load.variables() == a.reduction->term.variables() &&
                                      std::ranges::count(loads, load) > 0;
                             });
}

// Ops join groups in dataflow order. A group grows only while nothing else reads it, and nothing
// writes over what it reads, so the groups never wait for each other in a circle.
class Grouper {
 public:
  Grouper(const ir::Function& function, Twins twins)
      : function_(function),
        users_(function.users()),
        returned_(function.returned()),
        predecessors_(predecessors_of(function)),
        order_(dataflow_order(function)),
        places_(places_in(order_)),
        group_of_(function.ops.size(), -1) {
    std::erase_if(order_, [&](ValueId value) { return !is_in_sequence(op(value)); });
    for (const ValueId value : order_) set_attention_apart(value);
    if (twins == Twins::kTogether) set_twins_apart();
    for (const ValueId value : order_) {
      if (group_of_[value] < 0) join_a_group(value);
      for (const ValueId earlier : predecessors_[value]) {
        if (group_of_[earlier] >= 0 && group_of_[earlier] != group_of_[value])
          groups_[group_of_[earlier]].is_open = false;
      }
    }
  }

  // Each runs where its last op was listed, or else as soon after as it can.
  std::vector<std::vector<ValueId>> dispatches() && {
    std::vector<std::vector<int>> successors(groups_.size());
    std::vector<int> waits(groups_.size());
    for (const ValueId value : order_) {
      for (const ValueId earlier : predecessors_[value]) {
        if (group_of_[earlier] < 0 || group_of_[earlier] == group_of_[value]) continue;
        successors[group_of_[earlier]].push_back(group_of_[value]);
        ++waits[group_of_[value]];
      }
    }
    std::set<ValueId> ready;
    for (size_t group = 0; group < groups_.size(); ++group) {
      std::ranges::sort(groups_[group].ops);
      if (waits[group] == 0) ready.insert(groups_[group].ops.back());
    }
    std::vector<std::vector<ValueId>> result;
    while (!ready.empty()) {
      const int group = group_of_[ready.extract(ready.begin()).value()];
      result.push_back(groups_[group].ops);
      for (const int next : successors[group]) {
        if (--waits[next] == 0) ready.insert(groups_[next].ops.back());
      }
    }
    PLAIT_ASSERT(result.size() == groups_.size());
    return result;
  }

 private:
  struct Group {
    std::vector<ValueId> ops;
    bool is_open = true;
  };

  const ir::Op& op(ValueId value) const { return function_.ops[value]; }

  void add_group(Group group) {
    for (const ValueId value : group.ops) group_of_[value] = static_cast<int>(groups_.size());
    groups_.push_back(std::move(group));
  }

  bool is_overwritten(ValueId value, const std::function<bool(ValueId)>& counts) const {
    return std::ranges::any_of(
        users_[value], [&](ValueId user) { return op(user).updates(value) && counts(user); });
  }

  void set_attention_apart(ValueId result) {
    const std::optional<Attention> attention = match_attention(function_, result);
    if (!attention) return;
    const std::vector<ValueId> ops = attention->ops();
    const auto is_inside = [&](ValueId value) { return std::ranges::count(ops, value) > 0; };
    const auto is_lost_by_then = [&](ValueId operand) {
      return is_overwritten(operand,
                            [&](ValueId update) { return places_[update] < places_[result]; });
    };
    const bool stands_apart = std::ranges::all_of(ops, [&](ValueId value) {
      return group_of_[value] < 0 && op(value).device == op(result).device &&
             std::ranges::none_of(op(value).operands(), is_lost_by_then) &&
             (value == result ||
              (!returned_[value] && std::ranges::all_of(users_[value], is_inside)));
    });
    if (stands_apart) add_group({ops, /*is_open=*/false});
  }

  // Among products of one input with weights, which are needed before any other such product.
  void set_twins_apart() {
    std::vector<std::vector<ValueId>> sets;
    std::vector<ValueId> inputs;
    const auto end_siblings = [&] {
      for (std::vector<ValueId>& twins : std::exchange(sets, {})) {
        if (twins.size() > 1) add_group({std::move(twins), /*is_open=*/false});
      }
    };
    for (const ValueId value : order_) {
      if (group_of_[value] >= 0) continue;
      const std::optional<Contraction> contraction = match_contraction(function_, op(value));
      if (!contraction || !op(contraction->column_source).is_constant()) continue;
      std::vector<ValueId> own = op(value).operands();
      std::erase_if(own, [&](ValueId operand) { return op(operand).is_constant(); });
      if (own != std::exchange(inputs, own)) end_siblings();
      if (!contraction->taps.empty() ||
          typical_count(op(contraction->column_source).type.shape) > kMostTwinWeights) {
        continue;
      }
      const auto set = std::ranges::find_if(sets, [&](const std::vector<ValueId>& twins) {
        return twins.size() < kMostTwins && are_twins(function_, twins[0], value);
      });
      (set != sets.end() ? *set : sets.emplace_back()).push_back(value);
    }
    end_siblings();
  }

  // That of an operand, the latest first; or else that of a sibling.
  void join_a_group(ValueId value) {
    std::vector<ValueId> operands = op(value).operands();
    std::ranges::sort(operands, std::greater(), [&](ValueId operand) { return places_[operand]; });
    std::vector<ValueId> partners = operands;
    for (const ValueId operand : op(value).reduction ? operands : std::vector<ValueId>()) {
      if (users_[operand].size() > kMostOpsInDispatch) continue;
      std::vector<ValueId> siblings = users_[operand];
      std::ranges::sort(siblings, std::greater(), [&](ValueId other) { return places_[other]; });
      std::ranges::copy_if(siblings, std::back_inserter(partners), [&](ValueId sibling) {
        return group_of_[sibling] >= 0 && reduce_the_same(function_, op(sibling), op(value));
      });
    }
    for (const ValueId partner : partners) {
      if (group_of_[partner] < 0 || !groups_[group_of_[partner]].is_open) continue;
      std::vector<ValueId>& ops = groups_[group_of_[partner]].ops;
      ops.push_back(value);
      if (work_well_together(function_, ops)) {
        group_of_[value] = group_of_[partner];
        return;
      }
      ops.pop_back();
    }
    add_group({{value}});
  }

  const ir::Function& function_;
  const std::vector<std::vector<ValueId>> users_;
  const std::vector<bool> returned_;
  const std::vector<std::vector<ValueId>> predecessors_;
  std::vector<ValueId> order_;  // Of the ops that are in sequence.
  const std::vector<int> places_;
  std::vector<int> group_of_;
  std::vector<Group> groups_;
};

}  // namespace

void form_dispatches(ir::Function& function, Twins twins) {
  std::vector<ValueId> order;
  for (ValueId value = 0; value < function.ops.size(); ++value) {
    if (!is_in_sequence(function.ops[value])) order.push_back(value);
  }
  const std::vector<std::vector<ValueId>> dispatches = Grouper(function, twins).dispatches();
  for (int dispatch = 0; dispatch < dispatches.size(); ++dispatch) {
    for (const ValueId value : dispatches[dispatch]) {
      if (!function.ops[value].collective) function.ops[value].dispatch = dispatch;
      order.push_back(value);
    }
  }
  function.reorder(order);
}

}  // namespace plait::compiler
