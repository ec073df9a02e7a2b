#include "compiler/passes/form_dispatches.h"

#include <algorithm>

#include "compiler/codegen/attention.h"
#include "compiler/codegen/contraction.h"
#include "compiler/ir/dispatch.h"

namespace plait::compiler {
namespace {

using ir::ValueId;

constexpr size_t kMostOpsInDispatch = 16;
// GPUs limit the arguments of a kernel.
constexpr size_t kMostOperandsInDispatch = 256;
// A row of every op should stay in cache until the next op reads it.
constexpr int64_t kMostRowElements = int64_t{1} << 15;
// With fewer rows than this, cores would stand idle, unless there is little work anyway.
constexpr int64_t kFewestSharedRows = 8;
constexpr double kLittleWork = 1e6;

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
  double work = 0;
  size_t operands = 0;
  for (const ValueId value : ops) {
    const ir::Op& op = function.ops[value];
    if (op.kind != ir::OpKind::kCompute) return false;
    work += ir::work_of(op);
    operands += op.operands().size();
    if (operands > kMostOperandsInDispatch) return false;
    if (op.device != function.ops[ops[0]].device || streams_weights(function, op)) return false;
    if (typical_count(std::span(op.type.shape).subspan(shared_rank)) > kMostRowElements)
      return false;
    const std::optional<Contraction> contraction = match_contraction(function, op);
    if (contraction && !tiles_within_rows(function, ops, op, *contraction, shared_rank))
      return false;
  }
  return work <= kLittleWork ||
         typical_count(std::span(function.ops[ops[0]].type.shape).first(shared_rank)) >=
             kFewestSharedRows;
}

// Whether the ops of an attention can all run where its result stands, and by themselves.
bool stands_apart(const ir::Function& function, const std::vector<ValueId>& ops,
                  std::span<const std::vector<ValueId>> users, const std::vector<bool>& returned) {
  const auto is_inside = [&](ValueId value) { return std::ranges::count(ops, value) > 0; };
  const auto is_overwritten = [&](ValueId operand) {
    return std::ranges::any_of(users[operand], [&](ValueId user) {
      const std::optional<ir::Update>& update = function.ops[user].update;
      return update && update->destination() == operand && user < ops.back();
    });
  };
  return std::ranges::all_of(ops, [&](ValueId value) {
    const ir::Op& op = function.ops[value];
    return op.device == function.ops[ops[0]].device &&
           std::ranges::none_of(op.operands(), is_overwritten) &&
           (value == ops.back() ||
            (!returned[value] && std::ranges::all_of(users[value], is_inside)));
  });
}

}  // namespace

// A group runs where its last op stood. It can therefore grow only while nothing else reads it,
// and nothing writes over what it reads.
void form_dispatches(ir::Function& function) {
  struct Group {
    std::vector<ValueId> ops;
    bool is_open = true;
  };
  std::vector<Group> groups;
  std::vector<int> group_of(function.ops.size(), -1);
  std::vector<ValueId> order;
  const std::vector<std::vector<ValueId>> users = function.users();
  const std::vector<bool> returned = function.returned();
  for (ValueId value = 0; value < function.ops.size(); ++value) {
    const std::optional<Attention> attention = match_attention(function, value);
    if (!attention || !stands_apart(function, attention->ops(), users, returned) ||
        std::ranges::any_of(attention->ops(), [&](ValueId op) { return group_of[op] >= 0; })) {
      continue;
    }
    for (const ValueId op : attention->ops()) group_of[op] = static_cast<int>(groups.size());
    groups.push_back({attention->ops(), /*is_open=*/false});
  }

  for (ValueId value = 0; value < function.ops.size(); ++value) {
    if (!function.ops[value].runs_on_device()) {
      order.push_back(value);
      continue;
    }
    std::vector<ValueId> operands = function.ops[value].operands();
    std::erase_if(operands, [&](ValueId operand) { return group_of[operand] < 0; });
    std::ranges::sort(operands, std::greater());
    const auto joined = std::ranges::find_if(operands, [&](ValueId operand) {
      Group trial = groups[group_of[operand]];
      trial.ops.push_back(value);
      return group_of[value] < 0 && trial.is_open && work_well_together(function, trial.ops);
    });
    if (group_of[value] < 0) {
      group_of[value] =
          joined != operands.end() ? group_of[*joined] : static_cast<int>(groups.size());
      if (joined == operands.end()) groups.emplace_back();
      groups[group_of[value]].ops.push_back(value);
    }
    for (const ValueId operand : operands) {
      if (group_of[operand] != group_of[value]) groups[group_of[operand]].is_open = false;
    }
    if (const std::optional<ir::Update>& update = function.ops[value].update) {
      for (const ValueId reader : users[update->destination()]) {
        if (group_of[reader] >= 0) groups[group_of[reader]].is_open = false;
      }
    }
  }

  std::ranges::sort(groups, {}, [](const Group& group) { return group.ops.back(); });
  for (int dispatch = 0; dispatch < groups.size(); ++dispatch) {
    for (const ValueId value : groups[dispatch].ops) {
      function.ops[value].dispatch = dispatch;
      order.push_back(value);
    }
  }
  function.reorder(order);
}

}  // namespace plait::compiler
