#include "compiler/ir/bounds.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "compiler/ir/text.h"
#include "compiler/ir/verifier.h"

namespace plait::ir {
namespace {

// The least and the greatest value that an affine index surely takes, if its op has any elements.
std::optional<Interval> certain_range(const Expr& index) {
  Interval range = {0, 0};
  for (const Expr& term : index.is(ScalarOp::kAdd) ? index.operands() : std::vector{index}) {
    int64_t reach = 1;
    int variables = 0;
    for (const Expr& factor : term.is(ScalarOp::kMul) ? term.operands() : std::vector{term}) {
      std::optional<int64_t> value = factor.as_integer();
      if (factor.is(ScalarOp::kVariable) && ++variables == 1) {
        value = std::max<int64_t>(factor.operand(0).interval().min, 1) - 1;
      }
      if (!value || __builtin_mul_overflow(reach, *value, &reach)) return std::nullopt;
    }
    if ((variables == 0 || reach < 0) && __builtin_add_overflow(range.min, reach, &range.min)) {
      return std::nullopt;
    }
    if ((variables == 0 || reach > 0) && __builtin_add_overflow(range.max, reach, &range.max)) {
      return std::nullopt;
    }
  }
  return range;
}

void check_indices(const Function& function, const Expr& load, std::string_view verb) {
  if (function.linkage == Linkage::kPrivate) return;
  const TensorType& type = function.ops[load.id()].type;
  for (int axis = 0; axis < type.rank(); ++axis) {
    const std::optional<Interval> range = certain_range(load.operand(axis));
    if (!range || (range->min >= 0 && range->max < type.shape[axis].interval().max)) continue;
    reject("{} out of bounds: index {} on axis {} of {}, which is {}", verb,
           range->min < 0 ? range->min : range->max, axis, describe_op(function, load.id()),
           to_string(type));
  }
}

}  // namespace

void check_load_bounds(const Function& function, const Expr& root, const Shape& extents) {
  if (std::ranges::count(extents, Expr(0)) > 0) return;
  std::unordered_set<Expr, ExprHash> seen;
  std::vector<Expr> pending = {root};
  while (!pending.empty()) {
    const Expr expr = std::move(pending.back());
    pending.pop_back();
    if (!expr.contains(ScalarOp::kLoad) || !seen.insert(expr).second) continue;
    const std::vector<Expr>& operands = expr.operands();
    pending.insert(pending.end(), operands.begin(),
                   expr.is(ScalarOp::kIf) ? operands.begin() + 1 : operands.end());
    if (expr.is(ScalarOp::kLoad)) check_indices(function, expr, "loads");
  }
}

void check_write_bounds(const Function& function, const Update& update) {
  check_indices(function, function.load(update.destination(), update.indices), "writes");
}

}  // namespace plait::ir
