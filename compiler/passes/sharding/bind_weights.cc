#include "compiler/passes/sharding/bind_weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "compiler/ir/control.h"
#include "compiler/ir/excerpt.h"
#include "compiler/ir/identity.h"
#include "compiler/ir/sharding_text.h"

namespace plait::compiler {
namespace {

// A smaller constant costs little to pass, and is no reason for another copy of a function.
constexpr int64_t kMostPassedBytes = 4096;
// Recursion could pass the same weights in every order.
constexpr size_t kMostBoundFunctions = 4096;

// By the position of an argument: a function that has no inputs, and returns it.
using BoundWeights = std::map<size_t, ir::Function>;

ir::Function recipe_of(const ir::Function& function, ir::ValueId weight) {
  std::set<ir::ValueId> ops;
  for (std::vector pending = {weight}; !pending.empty();) {
    const ir::ValueId value = pending.back();
    pending.pop_back();
    if (ops.insert(value).second)
      std::ranges::copy(function.ops[value].operands(), std::back_inserter(pending));
  }
  const ir::Excerpt excerpt = {.ops = {ops.begin(), ops.end()}, .results = {.tensors = {weight}}};
  return excerpt.extract(function, "", {});
}

ir::Function with_weights(ir::Function function, const BoundWeights& weights) {
  const std::vector<ir::ValueId> inputs = function.inputs();
  for (const auto& [position, recipe] : weights) {
    const auto first = static_cast<ir::ValueId>(function.ops.size());
    for (ir::Op op : recipe.ops) {
      op.renumber([&](ir::ValueId operand) { return first + operand; });
      function.add(std::move(op));
    }
    // The recipe's last op is its result.
    ir::Op& input = function.ops[inputs[position]];
    if (input.sharding && !function.ops.back().device)
      function.ops.back().sharding = input.sharding;
    input = function.ops.back();
  }
  function.tidy();
  return function;
}

class WeightBinder {
 public:
  explicit WeightBinder(const ir::Program& program) : originals_(program) {
    for (const ir::Function& function : program.functions) names_.insert(function.name);
  }

  std::vector<ir::Function> run(const ir::Program& program) && {
    functions_.assign(program.functions.begin(), program.functions.end());
    // The copies join the end of the list.
    for (size_t done = 0; done < functions_.size();) bind_calls(functions_[done++]);
    return {std::make_move_iterator(functions_.begin()), std::make_move_iterator(functions_.end())};
  }

 private:
  void bind_calls(ir::Function& function) {
    std::vector<bool> is_fixed;
    for (const ir::Op& op : function.ops) is_fixed.push_back(is_made_of_constants(op, is_fixed));
    for (ir::ValueId value = 0; value < std::ssize(function.ops); ++value) {
      ir::Op& op = function.ops[value];
      if (ir::callees_of(op).empty() || copies_.size() >= kMostBoundFunctions) continue;
      const size_t carried =
          op.is(ir::Call::Form::kLoop) ? ir::results_of(function, value).size() : 0;
      BoundWeights weights;
      std::vector<ir::ValueId> passed;
      for (size_t position = 0; position < op.call.tensors.size(); ++position) {
        const ir::ValueId tensor = op.call.tensors[position];
        if (position >= carried && is_fixed[tensor] &&
            can_bind(op, position, function.ops[tensor].type)) {
          weights[position] = recipe_of(function, tensor);
        } else {
          passed.push_back(tensor);
        }
      }
      if (weights.empty()) continue;
      op.call.tensors = std::move(passed);
      op.call.callee = copy_of(op.call.callee, weights);
      if (op.is(ir::Call::Form::kBranch)) op.call.otherwise = copy_of(op.call.otherwise, weights);
    }
  }

  bool can_bind(const ir::Op& call, size_t position, const ir::TensorType& type) const {
    return type.bytes().as_integer() > kMostPassedBytes &&
           std::ranges::all_of(ir::callees_of(call), [&](const std::string& name) {
             const ir::Function& callee = originals_.at(name);
             return callee.linkage == ir::Linkage::kPrivate &&
                    callee.ops[callee.inputs()[position]].type == type;
           });
  }

  std::string copy_of(const std::string& callee, const BoundWeights& weights) {
    std::string key;
    for (const auto& [position, recipe] : weights) {
      key += fmt::format("\n{}", position);
      for (const ir::Op& op : recipe.ops)
        key += fmt::format(" {} {};", ir::key_of(op), op.sharding ? to_string(*op.sharding) : "");
    }
    std::string& name = copies_[{callee, key}];
    if (!name.empty()) return name;
    for (size_t number = copies_.size() - 1; name.empty() || !names_.insert(name).second;)
      name = fmt::format("{}.bound{}", callee, number++);
    functions_.push_back(with_weights(originals_.at(callee), weights));
    return functions_.back().name = name;
  }

  const ir::Callees originals_;
  std::deque<ir::Function> functions_;
  std::set<std::string> names_;
  // The name of each, by the original's and by its weights.
  std::map<std::pair<std::string, std::string>, std::string> copies_;
};

}  // namespace

void bind_weights(ir::Program& program) { program.functions = WeightBinder(program).run(program); }

}  // namespace plait::compiler
