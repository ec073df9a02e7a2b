#include "compiler/schedule/chains.h"

#include "base/error.h"
#include "compiler/ir/update.h"
#include "compiler/schedule/schedule.h"

namespace plait::compiler {

Chains::Chains(const ir::Function& function)
    : root(function.ops.size()), next(function.ops.size(), -1), escapes(function.returned()) {
  const std::vector<bool> returned = escapes;
  const auto refuse = [&](ir::ValueId update) {
    reject("\"{}\" cannot write over its destination; run the pass \"order-writes\"",
           value_label(function, update));
  };
  bool has_updates = false;
  for (ir::ValueId value = 0; value < std::ssize(function.ops); ++value) {
    const ir::Op& op = function.ops[value];
    root[value] = value;
    for (const ir::ValueId operand : has_updates ? op.operands() : std::vector<ir::ValueId>()) {
      if (next[operand] >= 0) refuse(next[operand]);
    }
    if (!op.update) continue;
    has_updates = true;
    const ir::ValueId destination = op.update->destination();
    const ir::Op& old = function.ops[destination];
    if (!is_writable(old) || returned[destination] || reads_what_it_replaces(op)) refuse(value);
    next[destination] = value;
    root[value] = root[destination];
    if (returned[value] || device_of(old) != device_of(op)) escapes[root[value]] = true;
  }
}

bool updates_callers_tensor(const ir::Function& function, const ir::Op& op) {
  return op.update && function.ops[op.update->destination()].consumed;
}

}  // namespace plait::compiler
