#include "compiler/passes/outline.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "compiler/ir/control.h"
#include "compiler/ir/dispatch.h"
#include "compiler/ir/effects.h"
#include "compiler/ir/excerpt.h"
#include "compiler/passes/share_parts.h"

namespace plait::compiler {
namespace {

using Names = std::unordered_set<std::string>;

constexpr int64_t kMostCopiedBytes = 4096;

// The functions that update a tensor, themselves or through a callee.
Names find_writers(const ir::Program& program) {
  std::multimap<std::string, std::string> callers;
  std::vector<std::string> pending;
  for (const ir::Function& function : program.functions) {
    for (const ir::Op& op : function.ops) {
      if (op.update) pending.push_back(function.name);
      for (const std::string& callee : ir::callees_of(op)) callers.emplace(callee, function.name);
    }
  }
  Names writers;
  while (!pending.empty()) {
    const auto [writer, is_new] = writers.insert(pending.back());
    pending.pop_back();
    if (!is_new) continue;
    for (auto [at, end] = callers.equal_range(*writer); at != end; ++at)
      pending.push_back(at->second);
  }
  return writers;
}

// Cheaper to repeat in each part that uses it, where it fuses or folds, than to store and pass.
bool is_repeated(const ir::Op& op) {
  if (op.is_constant()) return true;
  return op.kind == ir::OpKind::kCompute && !op.reduction && !op.device && op.loads().size() <= 1 &&
         ir::cost_of(op.body) == 0;
}

// Rebuilds a function in one sweep. A call or a read is preceded by a part that has all the work
// that it needs, and that no earlier part has done.
class Outliner {
 public:
  Outliner(const ir::Function& source, const ir::ProgramEffects& effects, const Names& writers,
           Names& names)
      : source_(source),
        effects_(effects),
        definitions_(source),
        writers_(writers),
        names_(names),
        end_(static_cast<ir::ValueId>(source.ops.size())) {}

  // The function, and then its parts.
  std::vector<ir::Function> run() && {
    find_constants();
    assign_parts();
    function_ = {.name = source_.name,
                 .linkage = source_.linkage,
                 .arguments = source_.arguments,
                 .returned_dimensions = source_.returned_dimensions};
    for (const ir::ValueId input : source_.inputs()) keep(input);
    for (const ir::ValueId weight : weights_) keep(weight);
    check_requirements(ir::Definitions::kAtEntry);
    for (const auto& [user, part] : parts_) {
      if (!part.results.tensors.empty()) call_part(part);
      for (const ir::ValueId store : stores_[user]) keep(store);
      if (user == end_) break;
      keep(user);
      for (const ir::ValueId result : results_of(user)) keep(result);
      check_requirements(user);
    }
    for (const ir::Output& output : source_.outputs) {
      function_.outputs.push_back({output.name, copies_.at(output.value)});
    }
    share_parts(function_, functions_);
    functions_.insert(functions_.begin(), std::move(function_));
    return std::move(functions_);
  }

 private:
  std::ranges::iota_view<ir::ValueId, ir::ValueId> results_of(ir::ValueId value) const {
    return ir::results_of(source_, value);
  }

  // The call of a result, or else the op itself.
  ir::ValueId head_of(ir::ValueId value) const {
    while (value >= 0 && source_.ops[value].kind == ir::OpKind::kResult) --value;
    return value;
  }

  void find_constants() {
    std::vector<bool> fixed;
    for (const ir::Op& op : source_.ops) {
      fixed.push_back(ir::is_made_of_constants(op, fixed));
      repeated_.push_back(fixed.back() || is_repeated(op));
    }
  }

  // The reads and calls that have effects, and those that they, the results or the requirements
  // depend on.
  std::set<ir::ValueId> needed_control() {
    std::vector<bool>& needed = needed_;
    const auto need_symbols = [&](const std::vector<ir::Expr>& symbols) {
      for (const ir::Expr& symbol : symbols) {
        const ir::ValueId definition = definitions_.of(symbol.symbol());
        if (definition != ir::Definitions::kAtEntry) needed[definition] = true;
      }
    };
    need_symbols(ir::symbols_in({.details = source_.returned_dimensions}));
    std::set<ir::ValueId> control;
    for (ir::ValueId value = end_; value-- > 0;) {
      const ir::Op& op = source_.ops[value];
      const ir::Effects effects = effects_.of(source_, value);
      if (!needed[value] && op.kind != ir::OpKind::kRequire && !effects.any() && !effects.checks) {
        continue;
      }
      if (op.kind == ir::OpKind::kRequire) {
        requirements_[head_of(definitions_.latest(op))].insert(value);
      }
      if (op.kind == ir::OpKind::kResult) needed[head_of(value)] = true;
      if (op.kind == ir::OpKind::kRead || op.kind == ir::OpKind::kCall) control.insert(value);
      if (op.kind == ir::OpKind::kCall) {
        for (const ir::ValueId result : results_of(value)) {
          need_symbols(ir::symbols_in(source_.ops[result]));
        }
      }
      for (const ir::ValueId operand : op.operands()) needed[operand] = true;
      need_symbols(ir::symbols_in(op));
    }
    return control;
  }

  // The earlier ops that read what `writer` may write. Left until after it, they would force a
  // copy.
  std::vector<ir::ValueId> readers_to_hasten(ir::ValueId writer) const {
    if (writer == end_) return {};
    const ir::Op& op = source_.ops[writer];
    std::vector<ir::ValueId> written;
    if (op.update) written = {op.update->destination()};
    for (const std::string& callee : ir::callees_of(op)) {
      if (writers_.contains(callee)) written = op.call.tensors;
    }
    std::vector<ir::ValueId> readers;
    for (const ir::ValueId tensor : written) {
      if (repeated_[tensor]) continue;
      for (const ir::ValueId user : users_[tensor]) {
        if (user < writer && needed_[user]) readers.push_back(user);
      }
    }
    return readers;
  }

  // A weight that is passed to a function stays where it is. A part would copy it at each call,
  // which is worth while only for a small one that the callee may write, as an import never does.
  bool is_passed_as_it_is(ir::ValueId value, ir::ValueId user) const {
    const ir::Op& op = source_.ops[value];
    if (user == end_ || ir::callees_of(source_.ops[user]).empty() ||
        (op.kind != ir::OpKind::kConstant && op.kind != ir::OpKind::kParameter)) {
      return false;
    }
    const std::string& callee = source_.ops[user].call.callee;
    return op.type.bytes().as_integer() > kMostCopiedBytes ||
           effects_.of(callee).imports.contains(callee);
  }

  // A store waits until something could notice it, so that a series of them needs only one part.
  void put_off_stores(std::set<ir::ValueId>& users) {
    std::vector<ir::ValueId> pending;
    for (const ir::ValueId user : std::vector(users.begin(), users.end())) {
      const auto notices = [&](ir::ValueId store) {
        return effects_.of(source_, user).globals.contains(source_.ops[store].call.callee);
      };
      if (user != end_ && source_.ops[user].is(ir::Call::Form::kStore)) {
        users.erase(pending.emplace_back(user));
      } else if (user == end_ || std::ranges::any_of(pending, notices)) {
        stores_[user] = std::exchange(pending, {});
      }
    }
  }

  void assign_parts() {
    std::set<ir::ValueId> users = needed_control();
    users.insert(end_);
    put_off_stores(users);
    // For each value that is stored, the part that makes it; and whether that returns it yet.
    std::vector<ir::Excerpt*> owners(end_);
    std::vector<bool> returned(end_);
    for (const ir::ValueId user : users) {
      ir::Excerpt& part = parts_[user];
      const auto is_work = [&](ir::ValueId value) {
        return source_.ops[value].kind != ir::OpKind::kInput && !source_.ops[value].is_control();
      };
      const auto hand_out = [&](ir::ValueId value) {
        if (!returned[value]) owners[value]->results.tensors.push_back(value);
        returned[value] = true;
      };
      std::vector<ir::ValueId> wanted;
      if (user != end_) wanted = source_.ops[user].operands();
      for (const ir::ValueId value : wanted) {
        if (returned[value] || !is_passed_as_it_is(value, user)) continue;
        weights_.push_back(value);
        returned[value] = true;
      }
      for (size_t i = 0; user == end_ && i < source_.outputs.size(); ++i) {
        wanted.push_back(source_.outputs[i].value);
      }
      for (const ir::ValueId store : stores_[user]) {
        wanted.push_back(source_.ops[store].call.tensors[0]);
      }
      std::erase_if(wanted, [&](ir::ValueId value) { return !is_work(value) || returned[value]; });

      std::vector<ir::ValueId> pending = wanted;
      std::set<ir::ValueId> ops;
      const auto hasten_readers = [&](ir::ValueId writer) {
        for (const ir::ValueId reader : readers_to_hasten(writer)) {
          if (repeated_[reader] && !returned[reader] && !ops.contains(reader))
            owners[reader] = nullptr;
          repeated_[reader] = false;
          if (owners[reader] == nullptr) pending.push_back(reader);
        }
      };
      hasten_readers(user);
      while (!pending.empty()) {
        const ir::ValueId value = pending.back();
        pending.pop_back();
        if (!is_work(value) || ops.contains(value)) continue;
        if (owners[value] != nullptr && !repeated_[value]) {
          hand_out(value);
          continue;
        }
        ops.insert(value);
        owners[value] = &part;
        hasten_readers(value);
        std::ranges::copy(source_.ops[value].operands(), std::back_inserter(pending));
      }
      part.ops.assign(ops.begin(), ops.end());
      std::ranges::for_each(wanted, hand_out);
    }
  }

  void keep(ir::ValueId value) {
    ir::Op op = source_.ops[value];
    op.renumber([&](ir::ValueId operand) { return copies_.at(operand); });
    copies_[value] = function_.add(std::move(op));
  }

  void check_requirements(ir::ValueId after) {
    for (const ir::ValueId requirement : requirements_[after]) keep(requirement);
  }

  void call_part(const ir::Excerpt& part) {
    std::string name;
    for (size_t number = functions_.size(); name.empty() || !names_.insert(name).second;) {
      name = fmt::format("{}.part{}", source_.name, number++);
    }
    const ir::Interface captured = part.captures(source_);
    functions_.push_back(part.extract(source_, name, captured));
    ir::Op call = {.kind = ir::OpKind::kCall,
                   .details = captured.dimensions,
                   .call = {.callee = name, .tensors = captured.tensors}};
    call.renumber([&](ir::ValueId operand) { return copies_.at(operand); });
    function_.add(std::move(call));
    for (const ir::ValueId value : part.results.tensors) {
      const ir::Op& op = source_.ops[value];
      copies_[value] =
          function_.add({.kind = ir::OpKind::kResult, .name = op.name, .type = op.type});
    }
  }

  const ir::Function& source_;
  const ir::ProgramEffects& effects_;
  const ir::Definitions definitions_;
  const Names& writers_;
  Names& names_;
  const ir::ValueId end_;  // Stands for the return.

  const std::vector<std::vector<ir::ValueId>> users_ = source_.users();
  std::vector<bool> needed_ = source_.returned();
  std::vector<bool> repeated_;
  std::vector<ir::ValueId> weights_;
  // By the op that comes right after the part, or right before the requirements.
  std::map<ir::ValueId, ir::Excerpt> parts_;
  std::map<ir::ValueId, std::set<ir::ValueId>> requirements_;
  std::map<ir::ValueId, std::vector<ir::ValueId>> stores_;  // By the op that they come before.

  ir::Function function_;
  std::map<ir::ValueId, ir::ValueId> copies_;
  std::vector<ir::Function> functions_;
};

void drop_uncalled_functions(ir::Program& program) {
  const ir::Callees callees(program);
  Names reached;
  std::vector<std::string> pending;
  for (const ir::Function& function : program.functions) {
    if (function.linkage == ir::Linkage::kExported) pending.push_back(function.name);
  }
  while (!pending.empty()) {
    const ir::Function& function = callees.at(pending.back());
    pending.pop_back();
    if (!reached.insert(function.name).second) continue;
    for (const ir::Op& op : function.ops) {
      std::ranges::move(ir::callees_of(op), std::back_inserter(pending));
    }
  }
  std::erase_if(program.functions,
                [&](const ir::Function& function) { return !reached.contains(function.name); });
}

}  // namespace

void outline(ir::Program& program) {
  const Names writers = find_writers(program);
  Names names;
  for (const ir::Function& function : program.functions) names.insert(function.name);
  const ir::ProgramEffects effects(program);
  std::vector<ir::Function> functions;
  for (ir::Function& function : program.functions) {
    if (function.is_straight() || function.linkage == ir::Linkage::kImported) {
      functions.push_back(std::move(function));
    } else {
      std::ranges::move(Outliner(function, effects, writers, names).run(),
                        std::back_inserter(functions));
    }
  }
  program.functions = std::move(functions);
  drop_uncalled_functions(program);
}

}  // namespace plait::compiler
