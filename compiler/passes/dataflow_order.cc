#include "compiler/passes/dataflow_order.h"

#include <algorithm>

namespace plait::compiler {

using ir::ValueId;

std::vector<std::vector<ValueId>> predecessors_of(const ir::Function& function) {
  std::vector<std::vector<ValueId>> predecessors;
  std::vector<std::vector<ValueId>> readers(function.ops.size());
  for (ValueId value = 0; value < function.ops.size(); ++value) {
    const ir::Op& op = function.ops[value];
    const std::vector<ValueId> operands = op.operands();
    predecessors.push_back(operands);
    if (op.update)
      std::ranges::copy(readers[op.update->destination()], std::back_inserter(predecessors.back()));
    for (const ValueId operand : operands) readers[operand].push_back(value);
  }
  return predecessors;
}

std::vector<ValueId> dataflow_order(const ir::Function& function) {
  const std::vector<std::vector<ValueId>> predecessors = predecessors_of(function);
  const auto count = static_cast<ValueId>(function.ops.size());
  std::vector<int> depths(count);
  for (ValueId value = 0; value < count; ++value) {
    for (const ValueId earlier : predecessors[value])
      depths[value] = std::max(depths[value], depths[earlier] + 1);
  }

  // An op is pushed to be opened, and is placed when it comes to the top again.
  std::vector<ValueId> pending;
  const auto push = [&](const std::vector<ValueId>& values) {
    std::vector<std::pair<int, int>> turns;
    for (int place = 0; place < std::ssize(values); ++place)
      turns.emplace_back(depths[values[place]], -place);
    std::ranges::sort(turns);
    for (const auto& [depth, place] : turns) pending.push_back(values[-place]);
  };
  for (ValueId value = count; value-- > 0;) pending.push_back(value);
  std::vector<ValueId> outputs;
  for (const ir::Output& output : function.outputs) outputs.push_back(output.value);
  push(outputs);

  std::vector<ValueId> order;
  std::vector<bool> is_open(count);
  std::vector<bool> is_placed(count);
  while (!pending.empty()) {
    const ValueId value = pending.back();
    if (!is_open[value]) {
      is_open[value] = true;
      push(predecessors[value]);
      continue;
    }
    pending.pop_back();
    if (!is_placed[value]) order.push_back(value);
    is_placed[value] = true;
  }
  return order;
}

std::vector<int> places_in(const std::vector<ValueId>& order) {
  std::vector<int> places(order.size());
  for (int place = 0; place < std::ssize(order); ++place) places[order[place]] = place;
  return places;
}

}  // namespace plait::compiler
