#include "compiler/passes/order_writes.h"

#include <algorithm>

#include "compiler/ir/update.h"

namespace plait::compiler {
namespace {

using ir::ValueId;

// Lists each op after its operands, and an update in place also after the other readers of its
// destination. Where that makes a cycle, an update on the cycle gives up its claim.
class WriteOrder {
 public:
  WriteOrder(const ir::Function& function, const std::function<bool(const ir::Op&)>& may_write)
      : function_(function),
        users_(function.users()),
        in_place_(function.ops.size()),
        states_(function.ops.size()) {
    const std::vector<bool> returned = function.returned();
    for (ValueId value = 0; value < function.ops.size(); ++value) {
      const ir::Op& op = function.ops[value];
      if (!op.update) continue;
      const ValueId destination = op.update->destination();
      in_place_[value] = may_write(function.ops[destination]) && !returned[destination] &&
                         !reads_what_it_replaces(op);
    }
    // A reader that moves up must not take an input past another.
    for (const ValueId input : function.inputs()) list(input);
    for (ValueId value = 0; value < function.ops.size(); ++value) list(value);
  }

  const std::vector<ValueId>& order() const { return order_; }
  bool is_in_place(ValueId update) const { return in_place_[update]; }

 private:
  enum class State : uint8_t { kUnseen, kWaiting, kListed };

  struct Visit {
    ValueId value;
    std::vector<ValueId> earlier;  // Its operands, and then the readers.
    size_t operands = 0;
    size_t next = 0;
  };

  void enter(ValueId value) {
    const ir::Op& op = function_.ops[value];
    Visit visit = {value, op.operands()};
    visit.operands = visit.earlier.size();
    if (in_place_[value]) {
      std::ranges::remove_copy(users_[op.update->destination()], std::back_inserter(visit.earlier),
                               value);
    }
    states_[value] = State::kWaiting;
    path_.push_back(std::move(visit));
  }

  void list(ValueId root) {
    if (states_[root] == State::kUnseen) enter(root);
    while (!path_.empty()) {
      Visit& visit = path_.back();
      if (visit.next >= visit.earlier.size()) {
        states_[visit.value] = State::kListed;
        order_.push_back(visit.value);
        path_.pop_back();
        continue;
      }
      const ValueId earlier = visit.earlier[visit.next++];
      if (states_[earlier] == State::kUnseen) {
        enter(earlier);
      } else if (states_[earlier] == State::kWaiting) {
        break_cycle();
      }
    }
  }

  // Operands alone make no cycle, so the last op of the path that waits for a reader is on it.
  void break_cycle() {
    for (; path_.back().next <= path_.back().operands; path_.pop_back()) {
      states_[path_.back().value] = State::kUnseen;
    }
    in_place_[path_.back().value] = false;
    path_.back().earlier.clear();
  }

  const ir::Function& function_;
  std::vector<std::vector<ValueId>> users_;
  std::vector<bool> in_place_;
  std::vector<State> states_;
  std::vector<Visit> path_;
  std::vector<ValueId> order_;
};

ValueId copy_destination(ir::Function& function, ValueId update) {
  const ir::Op& op = function.ops[update];
  const ValueId destination = op.update->destination();
  const std::string& name = function.ops[destination].name;
  ir::Op copy = {.name = name.empty() ? "copy" : name + ".copy",
                 .sources = op.sources,
                 .type = op.type,
                 .body = function.load(destination, ir::variables_over(op.type.shape)),
                 .device = op.device};
  const ValueId value = function.add(std::move(copy));
  function.ops[update].update->whole = ir::whole_of(value, function.ops[value].type);
  return value;
}

}  // namespace

void order_writes(ir::Function& function, Copying copying) {
  if (std::ranges::count(function.ops, ir::OpKind::kUpdate, &ir::Op::kind) == 0) return;
  const WriteOrder writes(function, [&](const ir::Op& destination) {
    return copying == Copying::kWhereNeeded && is_writable(destination);
  });
  std::vector<ValueId> order;
  for (const ValueId value : writes.order()) {
    if (function.ops[value].update && !writes.is_in_place(value)) {
      order.push_back(copy_destination(function, value));
    }
    order.push_back(value);
  }
  function.reorder(order);
}

std::vector<bool> inputs_worth_consuming(const ir::Function& function) {
  const WriteOrder writes(function, [](const ir::Op& destination) {
    return is_writable(destination) || destination.kind == ir::OpKind::kInput;
  });
  std::vector<bool> saves = function.returned();
  for (ValueId value = 0; value < function.ops.size(); ++value) {
    if (writes.is_in_place(value)) saves[function.ops[value].update->destination()] = true;
  }
  std::vector<bool> result;
  for (const ValueId input : function.inputs()) result.push_back(saves[input]);
  return result;
}

}  // namespace plait::compiler
