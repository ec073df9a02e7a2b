#include "compiler/passes/assign_ownership.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/control.h"
#include "compiler/ir/excerpt.h"

namespace plait::compiler {
namespace {

// Where each value of a function is used for the last time.
class LastUses {
 public:
  explicit LastUses(const ir::Function& function)
      : function_(function), users_(function.users()), returned_(function.returned()) {}

  // Whether nothing but one argument of `call` needs the value from there on.
  bool ends_at(ir::ValueId value, ir::ValueId call) const {
    return !returned_[value] && users_[value].back() == call &&
           std::ranges::count(function_.ops[call].call.tensors, value) == 1;
  }

 private:
  const ir::Function& function_;
  std::vector<std::vector<ir::ValueId>> users_;
  std::vector<bool> returned_;
};

class Ownership {
 public:
  explicit Ownership(ir::Program& program) : program_(program) {
    for (ir::Function& function : program.functions) {
      Node& node = nodes_[function.name];
      node.function = &function;
      node.inputs = function.inputs();
      for (const ir::ValueId input : node.inputs) {
        const bool is_offered = std::exchange(function.ops[input].consumed, false);
        node.consumable.push_back(is_offered || function.linkage == ir::Linkage::kPrivate);
      }
    }
    for (const ir::Function& function : program.functions) {
      for (ir::ValueId value = 0; value < std::ssize(function.ops); ++value) {
        for (const std::string& name : ir::callees_of(function.ops[value])) {
          Node& callee = nodes_.at(name);
          callee.callers.insert(function.name);
          if (function.ops[value].call.form != ir::Call::Form::kLoop) continue;
          // Every trip needs the tensors that are not carried.
          callee.consumable.resize(
              std::min(callee.consumable.size(), callee.function->outputs.size()));
        }
      }
    }
  }

  // Marks only grow, so this ends, under recursion too.
  void mark_consumed_inputs() {
    std::set<std::string> pending;
    for (const auto& [name, node] : nodes_) pending.insert(name);
    while (!pending.empty()) {
      const Node& node = nodes_.at(pending.extract(pending.begin()).value());
      if (std::ranges::count(node.consumable, true) == 0) continue;
      const std::vector<bool> wanted = wanted_inputs(*node.function);
      for (size_t position = 0; position < node.consumable.size(); ++position) {
        if (!node.consumable[position]) continue;
        bool& consumed = node.function->ops[node.inputs[position]].consumed;
        if (!wanted[position] || std::exchange(consumed, true)) continue;
        pending.insert(node.callers.begin(), node.callers.end());
      }
    }
  }

  void insert_copies() {
    std::vector<std::pair<ir::Function*, ir::Function>> changed;
    for (ir::Function& function : program_.functions) {
      if (!function.is_straight()) changed.emplace_back(&function, with_copies(function));
    }
    for (auto& [function, replacement] : changed) *function = std::move(replacement);
    std::ranges::move(copiers_, std::back_inserter(program_.functions));
  }

 private:
  struct Node {
    ir::Function* function = nullptr;
    std::vector<ir::ValueId> inputs;
    std::vector<bool> consumable;  // For the first inputs. The others are not.
    std::set<std::string> callers;
  };

  // Whether the call must own its tensor at `position`. A loop of no trips returns those it
  // carries.
  bool takes(const ir::Function& caller, ir::ValueId call, size_t position) const {
    const ir::Op& op = caller.ops[call];
    if (op.is(ir::Call::Form::kStore)) return true;
    if (op.call.form == ir::Call::Form::kLoop)
      return position < ir::results_of(caller, call).size();
    return std::ranges::any_of(ir::callees_of(op), [&](const std::string& name) {
      const Node& callee = nodes_.at(name);
      return callee.function->ops[callee.inputs[position]].consumed;
    });
  }

  static bool owns(const ir::Function& function, ir::ValueId value) {
    return function.ops[value].consumed || function.ops[value].kind == ir::OpKind::kResult;
  }

  std::vector<bool> wanted_inputs(const ir::Function& function) const {
    if (function.is_straight()) return inputs_worth_consuming(function);
    const LastUses uses(function);
    std::vector<bool> handed_on = function.returned();
    for (ir::ValueId call = 0; call < std::ssize(function.ops); ++call) {
      const std::vector<ir::ValueId>& tensors = function.ops[call].call.tensors;
      for (size_t position = 0; position < tensors.size(); ++position) {
        if (takes(function, call, position) && uses.ends_at(tensors[position], call)) {
          handed_on[tensors[position]] = true;
        }
      }
    }
    std::vector<bool> wanted;
    for (const ir::ValueId input : function.inputs()) wanted.push_back(handed_on[input]);
    return wanted;
  }

  ir::ValueId add_copy(ir::Function& function, ir::ValueId value) {
    std::string name;
    for (size_t number = copiers_.size(); name.empty() || nodes_.contains(name);) {
      name = fmt::format("{}.copy{}", function.name, number++);
    }
    nodes_[name];
    const ir::Excerpt nothing = {.results = {.tensors = {value}}};
    const ir::Interface arguments = nothing.captures(function);
    ir::Function& copier = copiers_.emplace_back(nothing.extract(function, name, arguments));
    const ir::Op original = function.ops[value];
    copier.outputs[0].name = original.name.empty() ? "copy" : original.name + ".copy";
    function.add({.kind = ir::OpKind::kCall,
                  .details = arguments.dimensions,
                  .call = {.callee = name, .tensors = arguments.tensors}});
    return function.add(
        {.kind = ir::OpKind::kResult, .name = original.name, .type = original.type});
  }

  ir::Function with_copies(const ir::Function& source) {
    const LastUses uses(source);
    ir::Function function = source;
    function.ops.clear();
    std::vector<ir::ValueId> renamed;
    for (ir::ValueId value = 0; value < std::ssize(source.ops); ++value) {
      ir::Op op = source.ops[value];
      op.renumber([&](ir::ValueId operand) { return renamed[operand]; });
      for (size_t position = 0; position < op.call.tensors.size(); ++position) {
        const ir::ValueId tensor = source.ops[value].call.tensors[position];
        if (takes(source, value, position) &&
            !(owns(source, tensor) && uses.ends_at(tensor, value))) {
          op.call.tensors[position] = add_copy(function, renamed[tensor]);
        }
      }
      renamed.push_back(function.add(std::move(op)));
    }
    std::set<ir::ValueId> given;
    for (ir::Output& output : function.outputs) {
      const bool is_free = owns(source, output.value) && given.insert(output.value).second;
      output.value = is_free ? renamed[output.value] : add_copy(function, renamed[output.value]);
    }
    return function;
  }

  ir::Program& program_;
  std::map<std::string, Node> nodes_;
  std::vector<ir::Function> copiers_;
};

}  // namespace

void assign_ownership(ir::Program& program, Copying copying) {
  Ownership ownership(program);
  if (copying == Copying::kWhereNeeded) ownership.mark_consumed_inputs();
  ownership.insert_copies();
}

}  // namespace plait::compiler
