#include "compiler/ir/cases.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace plait::ir {
namespace {

constexpr int64_t kLongestCaseAxis = 8;
constexpr int64_t kMostCases = 64;

}  // namespace

Expr choose_case(const Expr& position, std::span<const Expr> choices) {
  Expr chosen = choices.back();
  for (size_t number = choices.size() - 1; number-- > 0;) {
    chosen = if_else(less_equal(position, number), choices[number], chosen);
  }
  return chosen;
}

std::vector<Expr> case_axes(const Expr& body, std::span<const Expr> axes) {
  if (axes.empty()) return {};
  const std::vector<Expr> choices = collect(body, ScalarOp::kIf);
  std::vector<Expr> found;
  int64_t cases = 1;
  for (const Expr& axis : std::views::reverse(axes.first(axes.size() - 1))) {
    const int64_t extent = axis.operand(0).as_integer().value_or(0);
    if (extent < 2 || extent > kLongestCaseAxis || cases * extent > kMostCases) continue;
    const auto goes_by_axis = [&](const Expr& choice) {
      const Expr& condition = choice.operand(0);
      return condition.is_index() && condition.variables() == axis.variables();
    };
    std::unordered_set<Expr, ExprHash> conditions;
    for (const Expr& choice : choices | std::views::filter(goes_by_axis)) {
      conditions.insert(choice.operand(0));
    }
    if (std::ssize(conditions) + 1 < extent) continue;
    found.push_back(axis);
    cases *= extent;
  }
  return found;
}

int64_t case_count(const Op& op) {
  if (op.kind != OpKind::kCompute || op.reduction || !op.body.contains(ScalarOp::kIf)) return 1;
  std::vector<Expr> axes = variables_over(op.type.shape);
  std::erase(axes, Expr(0));
  int64_t cases = 1;
  for (const Expr& axis : case_axes(op.body, axes)) cases *= *axis.operand(0).as_integer();
  return cases;
}

}  // namespace plait::ir
