#include "compiler/ir/control.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "compiler/ir/draw.h"
#include "compiler/ir/text.h"

namespace plait::ir {
namespace {

using Types = std::vector<TensorType>;

Types types_of(const Function& function, const std::ranges::range auto& values) {
  Types types;
  for (const ValueId value : values) types.push_back(function.ops[value].type);
  return types;
}

bool could_match(const TensorType& a, const TensorType& b) {
  return a.element == b.element &&
         std::ranges::equal(a.shape, b.shape, [](const Expr& x, const Expr& y) {
           return !x.as_integer() || !y.as_integer() || x == y;
         });
}

void match_counts(std::string_view verb, std::string_view things, size_t callee, size_t caller) {
  if (callee != caller) reject("{} {} {}, not {}", verb, callee, things, caller);
}

void match_types(std::string_view verb, std::span<const TensorType> callee,
                 std::span<const TensorType> caller) {
  match_counts(verb, "tensors", callee.size(), caller.size());
  for (size_t i = 0; i < callee.size(); ++i) {
    if (could_match(callee[i], caller[i])) continue;
    reject("{} {} as tensor {}, not {}", verb, to_string(callee[i]), i, to_string(caller[i]));
  }
}

void match_call(const Function& caller, ValueId call, const Function& callee) {
  const Op& op = caller.ops[call];
  const Types taken = types_of(callee, callee.inputs());
  const Types returned = types_of(callee, callee.outputs | std::views::transform(&Output::value));
  match_counts("takes", "dimensions", callee.arguments.size(), op.details.size());
  match_types("takes", taken, types_of(caller, op.call.tensors));
  match_types("returns", returned, types_of(caller, results_of(caller, call)));
  const bool loops = op.call.form == Call::Form::kLoop;
  match_counts("returns", "dimensions", callee.returned_dimensions.size(),
               op.defines.size() + (loops ? 1 : 0));
  if (!loops) return;
  if (op.defines.size() > op.details.size() || returned.size() > taken.size()) {
    reject("returns more than it takes, so it cannot be a loop's body");
  }
  match_types("returns", returned, std::span(taken).first(returned.size()));
}

}  // namespace

Callees::Callees(const Program& program) {
  functions_.reserve(program.functions.size());
  for (const Function& function : program.functions) functions_.emplace(function.name, &function);
}

const Function& Callees::at(const std::string& name) const {
  if (const auto found = functions_.find(name); found != functions_.end()) return *found->second;
  fail(ErrorCode::kNotFound, "there is no function {}", quote(name));
}

std::vector<std::string> callees_of(const Op& op) {
  if (op.kind != OpKind::kCall || op.uses_global() || is_draw(op)) return {};
  if (op.call.form == Call::Form::kBranch) return {op.call.callee, op.call.otherwise};
  return {op.call.callee};
}

std::ranges::iota_view<ValueId, ValueId> results_of(const Function& function, ValueId call) {
  ValueId end = call + 1;
  while (end < std::ssize(function.ops) && function.ops[end].kind == OpKind::kResult) ++end;
  return std::views::iota(call + 1, end);
}

std::optional<Violation> find_bad_call(const Function& function, const Callees& callees) {
  for (ValueId value = 0; value < std::ssize(function.ops); ++value) {
    const Op& op = function.ops[value];
    if (is_draw(op) && (op.defines.size() != 2 || !op.details.empty() || !op.call.tensors.empty() ||
                        !results_of(function, value).empty())) {
      return Violation{value, "a draw takes nothing, and returns just two dimensions"};
    }
    for (const std::string& name : callees_of(op)) {
      const Function* callee = nullptr;
      try {
        callee = &callees.at(name);
        match_call(function, value, *callee);
      } catch (const Error& error) {
        if (callee == nullptr) return Violation{value, error.what()};
        return Violation{value, fmt::format("function {} {}", quote(name), error.what())};
      }
    }
  }
  return std::nullopt;
}

std::vector<Expr> symbols_in(const Op& op) {
  std::vector<Expr> symbols;
  std::unordered_set<Expr, ExprHash> seen;
  op.visit_all([&](const Expr& expr) {
    for (const Expr& symbol : collect(expr, ScalarOp::kSymbol)) {
      if (seen.insert(symbol).second) symbols.push_back(symbol);
    }
  });
  return symbols;
}

Definitions::Definitions(const Function& function) {
  const auto enter = [&](const std::vector<Expr>& list, ValueId op) {
    for (const Expr& item : list) {
      if (item.is(ScalarOp::kSymbol)) ops_.try_emplace(item.symbol().name, op);
    }
  };
  enter(function.arguments, kAtEntry);
  for (const ValueId input : function.inputs()) enter(function.ops[input].type.shape, kAtEntry);
  for (ValueId value = 0; value < std::ssize(function.ops); ++value) {
    const Op& op = function.ops[value];
    enter(op.kind == OpKind::kResult ? op.type.shape : op.defines, value);
  }
}

ValueId Definitions::latest(const Op& op) const {
  ValueId last = kAtEntry;
  for (const Expr& symbol : symbols_in(op)) last = std::max(last, of(symbol.symbol()));
  return last;
}

}  // namespace plait::ir
