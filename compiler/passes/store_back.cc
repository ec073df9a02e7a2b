#include "compiler/passes/store_back.h"

#include <map>

#include "compiler/ir/effects.h"

namespace plait::compiler {
namespace {

void store_back(ir::Function& function, const ir::ProgramEffects& effects) {
  std::vector<ir::ValueId> order;
  std::map<std::string, ir::ValueId> taken;
  const auto put_back = [&](const std::string& global, ir::ValueId tensor) {
    const ir::Call store = {.form = ir::Call::Form::kStore, .callee = global, .tensors = {tensor}};
    order.push_back(function.add({.kind = ir::OpKind::kCall, .call = store}));
  };
  const auto count = static_cast<ir::ValueId>(function.ops.size());
  for (ir::ValueId value = 0; value < count; ++value) {
    for (const std::string& global : effects.of(function, value).globals) {
      const auto loaded = taken.extract(global);
      if (loaded && !function.ops[value].is(ir::Call::Form::kStore)) {
        put_back(global, loaded.mapped());
      }
    }
    const ir::Op& op = function.ops[value];
    if (op.is(ir::Call::Form::kLoad)) taken[op.call.callee] = value + 1;
    order.push_back(value);
  }
  for (const auto& [global, tensor] : taken) put_back(global, tensor);
  function.reorder(order);
}

}  // namespace

void store_back(ir::Program& program) {
  const ir::ProgramEffects effects(program);
  for (ir::Function& function : program.functions) {
    if (!effects.of(function.name).globals.empty()) store_back(function, effects);
  }
}

}  // namespace plait::compiler
