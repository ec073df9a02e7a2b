#include "compiler/ir/dispatch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "compiler/ir/cases.h"
#include "compiler/ir/collective.h"

namespace plait::ir {
namespace {

// Work that is not a matrix product runs at a fraction of that rate, being bound by loads.
constexpr double kWorkPerInstruction = 4;
constexpr double kWorkPerElementStored = 16;
constexpr double kWorkPerComparison = 100;

// Ops that share no axis run as one workgroup, which suits only those with this few elements.
constexpr int64_t kMaxTinyElements = 4096;

std::optional<Violation> find_too_large(const Function& function, std::span<const ValueId> ops) {
  if (ops.size() < 2 || shared_rank(function, ops) > 0) return std::nullopt;
  for (const ValueId value : ops) {
    if (function.ops[value].type.elements().interval().max <= kMaxTinyElements) continue;
    return Violation{
        value,
        fmt::format("the ops of its dispatch share no leading axis, and it has over {} elements",
                    kMaxTinyElements)};
  }
  return std::nullopt;
}

// Why `op` cannot be in the dispatch that starts with `first`, or an empty string.
std::string objection_to_joining(const Op& first, const Op& op) {
  if (op.member || first.member) return "a member must be a dispatch by itself";
  if (op.kind != OpKind::kCompute || first.kind != OpKind::kCompute)
    return "an update or a sort must be a dispatch by itself";
  return first.device == op.device ? "" : "is not on the same device as the rest of its dispatch";
}

std::string label_of(const Function& function, std::span<const ValueId> ops) {
  std::vector<std::string> names;
  for (const ValueId value : ops) {
    const Op& op = function.ops[value];
    for (const std::string& source : op.sources) {
      if (std::ranges::find(names, source) == names.end()) names.push_back(source);
    }
    if (op.sources.empty() && !op.name.empty()) names.push_back(op.name);
  }
  if (names.empty()) return fmt::format("%{}", ops.back());
  if (names.size() == 1) return names[0];
  if (names.size() == 2) return fmt::format("{}, {}", names[0], names[1]);
  return fmt::format("{}, {} more, {}", names.front(), names.size() - 2, names.back());
}

void add_costs(const Expr& expr, std::unordered_set<Expr, ExprHash>& seen, int& cost) {
  if ((expr.is_index() && !is_float(expr.type())) || !seen.insert(expr).second) return;
  using enum ScalarOp;
  switch (expr.op()) {
    case kConstant:
    case kAccumulator:
    case kFail:
    case kLoad:
    case kCurrent:
    case kBitcast:
    case kIf: break;
    case kDiv:
    case kRem:
    case kSqrt: cost += 6; break;
    case kExp:
    case kLog:
    case kTanh:
    case kErf:
    case kAtan: cost += 16; break;
    case kSin:
    case kCos:
    case kPow: cost += 48; break;
    default: cost += 1;
  }
  for (const Expr& operand : expr.operands()) add_costs(operand, seen, cost);
}

}  // namespace

std::vector<Dispatch> dispatches_of(const Function& function) {
  std::vector<Dispatch> dispatches;
  std::vector<int> owner(function.ops.size(), -1);
  std::vector<bool> escapes = function.exposed();
  const Collectives collectives = collectives_of(function);
  std::optional<int> open;
  for (ValueId value = 0; value < function.ops.size(); ++value) {
    const Op& op = function.ops[value];
    if (op.collective) {
      for (const Party& party : collectives.at(value)) {
        dispatches.push_back({.ops = {party.result}, .collective = value});
        if (party.source != Party::kNothing) dispatches.back().reads = {party.source};
        escapes[party.result] = true;
      }
    }
    if (!op.runs_on_device() || op.member) continue;
    if (!op.dispatch || op.dispatch != open) dispatches.emplace_back();
    open = op.dispatch;
    owner[value] = static_cast<int>(dispatches.size()) - 1;
    dispatches.back().ops.push_back(value);
    dispatches.back().work += work_of(op);
  }

  std::vector<int> last_reader(function.ops.size(), -1);
  for (int index = 0; index < dispatches.size(); ++index) {
    if (dispatches[index].collective) continue;
    for (const ValueId value : dispatches[index].ops) {
      for (const ValueId operand : function.ops[value].operands()) {
        if (owner[operand] == index || last_reader[operand] == index) continue;
        escapes[operand] = true;
        last_reader[operand] = index;
        dispatches[index].reads.push_back(operand);
      }
    }
  }
  for (Dispatch& dispatch : dispatches) {
    std::ranges::copy_if(dispatch.ops, std::back_inserter(dispatch.writes),
                         [&](ValueId value) { return escapes[value]; });
    dispatch.label = label_of(function, dispatch.ops);
  }
  return dispatches;
}

int shared_rank(const Function& function, std::span<const ValueId> ops) {
  const Shape& shape = function.ops[ops[0]].type.shape;
  const std::vector<Expr> position = variables_over(shape);
  ptrdiff_t rank = std::ssize(shape);
  const auto shorten = [&](const std::vector<Expr>& a, const std::vector<Expr>& b) {
    rank = std::min(rank, std::ranges::mismatch(a, b).in1 - a.begin());
  };
  for (const ValueId value : ops.subspan(1)) {
    shorten(shape, function.ops[value].type.shape);
    for (const Expr& load : function.ops[value].loads()) {
      if (std::ranges::find(ops, load.id()) != ops.end()) shorten(position, load.operands());
    }
  }
  return static_cast<int>(rank);
}

std::optional<Violation> find_bad_dispatch(const Function& function) {
  std::vector<ValueId> open;
  std::unordered_set<int> seen;
  for (ValueId value = 0; value < std::ssize(function.ops); ++value) {
    const Op& op = function.ops[value];
    if (!op.runs_on_device() && !op.collective) continue;
    if (!open.empty() && function.ops[open[0]].dispatch != op.dispatch) {
      if (std::optional<Violation> violation = find_too_large(function, open)) return violation;
      open.clear();
    }
    if (!op.dispatch) continue;
    if (!open.empty()) {
      std::string objection = objection_to_joining(function.ops[open[0]], op);
      if (!objection.empty()) return Violation{value, std::move(objection)};
    } else if (!seen.insert(*op.dispatch).second) {
      return Violation{value, fmt::format("other work comes between it and the rest of dispatch {}",
                                          *op.dispatch)};
    }
    open.push_back(value);
  }
  return find_too_large(function, open);
}

int cost_of(const Expr& expr) {
  std::unordered_set<Expr, ExprHash> seen;
  int cost = 0;
  add_costs(expr, seen, cost);
  return cost;
}

double work_of(const Op& op) {
  if (op.kind != OpKind::kCompute && !op.update && !op.sort) return 0;
  const Shape points = op.points();
  if (std::ranges::any_of(points, [](const Expr& extent) { return typical_value(extent) <= 0; }))
    return 0;
  double per_element = kWorkPerElementStored +
                       kWorkPerInstruction * cost_of(op.body) / static_cast<double>(case_count(op));
  if (op.reduction) {
    const Expr& term = op.reduction->term;
    const bool is_product =
        term.is(ScalarOp::kMul) && term.operand(0) != term.operand(1) && cost_of(term) == 1;
    per_element += static_cast<double>(typical_count(op.reduction->extents)) *
                   (is_product ? 2 : kWorkPerInstruction * (1 + cost_of(term)));
  }
  if (op.sort) {
    per_element += kWorkPerComparison * std::log2(1 + typical_count({&op.type.shape.back(), 1}));
  }
  return static_cast<double>(typical_count(points)) * per_element;
}

}  // namespace plait::ir
