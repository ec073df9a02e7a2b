#include "compiler/ir/excerpt.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/control.h"

namespace plait::ir {

void Interface::merge(const Interface& other) {
  std::unordered_set<Expr, ExprHash> known_dimensions(dimensions.begin(), dimensions.end());
  for (const Expr& dimension : other.dimensions) {
    if (known_dimensions.insert(dimension).second) dimensions.push_back(dimension);
  }
  std::unordered_set<ValueId> known_tensors(tensors.begin(), tensors.end());
  for (const ValueId tensor : other.tensors) {
    if (known_tensors.insert(tensor).second) tensors.push_back(tensor);
  }
}

bool is_made_of_constants(const Op& op, const std::vector<bool>& earlier) {
  return op.is_constant() ||
         (op.kind == OpKind::kCompute && !op.reduction && !op.contains(ScalarOp::kSymbol) &&
          std::ranges::all_of(op.operands(), [&](ValueId operand) { return earlier[operand]; }));
}

Interface Excerpt::captures(const Function& source, const Interface& given) const {
  std::unordered_set<ValueId> known_tensors(ops.begin(), ops.end());
  known_tensors.insert(given.tensors.begin(), given.tensors.end());
  std::unordered_set<Expr, ExprHash> known_symbols(given.dimensions.begin(),
                                                   given.dimensions.end());
  Interface captured;
  const auto use_symbols = [&](const std::vector<Expr>& symbols) {
    for (const Expr& symbol : symbols) {
      if (known_symbols.insert(symbol).second) captured.dimensions.push_back(symbol);
    }
  };
  const auto use_each = [&](const std::vector<Expr>& dimensions) {
    for (const Expr& dimension : dimensions) use_symbols(collect(dimension, ScalarOp::kSymbol));
  };
  const auto use_tensor = [&](ValueId tensor) {
    if (!known_tensors.insert(tensor).second) return;
    captured.tensors.push_back(tensor);
    use_each(source.ops[tensor].type.shape);
  };

  for (const ValueId tensor : given.tensors) use_each(source.ops[tensor].type.shape);
  for (const ValueId value : ops) {
    const Op& op = source.ops[value];
    known_symbols.insert(op.defines.begin(), op.defines.end());
    for (const ValueId operand : op.operands()) use_tensor(operand);
    use_symbols(symbols_in(op));
  }
  for (const ValueId tensor : results.tensors) use_tensor(tensor);
  use_each(results.dimensions);
  return captured;
}

Function Excerpt::extract(const Function& source, std::string name,
                          const Interface& arguments) const {
  Function function = {.name = std::move(name),
                       .linkage = Linkage::kPrivate,
                       .arguments = arguments.dimensions,
                       .returned_dimensions = results.dimensions};
  std::unordered_map<ValueId, ValueId> copies;
  for (const ValueId tensor : arguments.tensors) {
    const Op& op = source.ops[tensor];
    copies[tensor] = function.add({.kind = OpKind::kInput, .name = op.name, .type = op.type});
    if (op.kind == OpKind::kInput) function.ops.back().sharding = op.sharding;
  }
  for (const ValueId value : ops) {
    Op op = source.ops[value];
    op.renumber([&](ValueId operand) { return copies.at(operand); });
    copies[value] = function.add(std::move(op));
  }
  for (const ValueId tensor : results.tensors) {
    function.outputs.push_back({source.ops[tensor].name, copies.at(tensor)});
  }
  function.tidy();
  return function;
}

}  // namespace plait::ir
