#include "compiler/emit/destinations.h"

#include <set>

#include "compiler/ir/control.h"

namespace plait::compiler {
namespace {

class DestinationSearch {
 public:
  explicit DestinationSearch(const ir::Program& program) : callees_(program) {
    for (const ir::Function& function : program.functions) {
      for (const ir::Op& op : function.ops) {
        for (std::string& callee : ir::callees_of(op)) called_.insert(std::move(callee));
      }
    }
    for (const ir::Function& function : program.functions) {
      if (function.linkage != ir::Linkage::kExported || called_.contains(function.name)) continue;
      for (size_t i = 0; i < function.outputs.size(); ++i) follow(function, i, i);
    }
  }

  Destinations found;

 private:
  // A function that is called from one place is in no cycle that can be reached, so this ends.
  void follow(const ir::Function& function, size_t returned, size_t output) {
    ir::ValueId value = function.outputs[returned].value;
    while (function.ops[value].update) value = function.ops[value].update->destination();
    if (function.ops[value].runs_on_device()) found[{function.name, value}] = output;
    if (function.ops[value].kind != ir::OpKind::kResult) return;
    ir::ValueId call = value;
    while (function.ops[call].kind == ir::OpKind::kResult) --call;
    if (function.ops[call].is(ir::Call::Form::kLoop)) return;
    for (const std::string& name : ir::callees_of(function.ops[call])) {
      const ir::Function& callee = callees_.at(name);
      if (callee.linkage != ir::Linkage::kPrivate || called_.count(name) != 1) continue;
      follow(callee, value - call - 1, output);
    }
  }

  const ir::Callees callees_;
  std::multiset<std::string> called_;  // Once for each place that calls it.
};

}  // namespace

Destinations find_destinations(const ir::Program& program) {
  return DestinationSearch(program).found;
}

}  // namespace plait::compiler
