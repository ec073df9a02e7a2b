#include "compiler/passes/sharding/pace.h"

#include <algorithm>

#include "compiler/codegen/contraction.h"

namespace plait::compiler {

using ir::Expr;
using ir::ScalarOp;

namespace {

// How far `variable` alone moves the index, at typical dimensions.
double typical_sweep(const Expr& index, const Expr& variable) {
  const Expr alone = rewrite(index, ScalarOp::kVariable, [&](const Expr& it) {
    return it.id() == variable.id() ? it : Expr(0);
  });
  const ir::Interval range = rewrite(alone, ScalarOp::kSymbol, [](const Expr& it) {
                               return Expr(it.symbol().typical);
                             }).interval();
  return static_cast<double>(range.max) - static_cast<double>(range.min);
}

std::optional<Pace> pace_by_strides(const Expr& index) {
  std::optional<Pace> best;
  int64_t furthest = 0;
  std::vector<Expr> unsteady;
  for (const Expr& variable : collect(index, ScalarOp::kVariable)) {
    const std::optional<Expr> stride = stride_along(index, variable.id());
    if (!stride) unsteady.push_back(variable);
    if (!stride || !stride->is_dimension()) continue;
    // A batch is typically 1, and yet can be split.
    const int64_t steps = std::max<int64_t>(ir::typical_value(extent_of(variable)) - 1, 1);
    const int64_t reach = ir::typical_value(*stride) * steps;
    if (reach <= furthest) continue;
    furthest = reach;
    const Expr rest = index - *stride * variable;
    // Other variables that keep within one step, as a head's own axis does, leave the offset clear.
    Expr start = rewrite(rest, ScalarOp::kVariable, [](const Expr&) { return 0; });
    // So does a part of a step, such as the second half of each head.
    if (start.as_integer() && stride->as_integer() > 1) {
      const Expr whole_steps = start - mod(start, *stride);
      if (is_true(less(rest - whole_steps, *stride))) start = whole_steps;
    }
    const bool is_within_step =
        rest == start || is_true(less_equal(start, rest) & less(rest - start, *stride));
    // A stride of at most 1 is a broadcast that the shapes may or may not call for.
    best = {variable.id(), stride->interval().max > 1 ? *stride : 1, 1, is_within_step ? start : 0};
  }
  // As h does in 64 * (h % 8) + d, where h counts the heads of a whole batch.
  const auto moves_further = [&](const Expr& variable) {
    return typical_sweep(index, variable) > static_cast<double>(furthest);
  };
  return best && std::ranges::none_of(unsteady, moves_further) ? best : std::nullopt;
}

// As in 64 * (h // 4) + d, where four heads share one. The quotient is treated as a variable.
std::optional<Pace> pace_through(const Expr& quotient, const Expr& index) {
  constexpr int kStandIn = ir::kMaxVariables - 1;
  const ir::Interval range = quotient.interval();
  if (range.min < 0 || range.max >= INT16_MAX) return std::nullopt;
  const Expr plain = rewrite(index, ScalarOp::kFloorDiv, [&](const Expr& it) {
    return it == quotient ? ir::variable(kStandIn, range.max + 1) : it;
  });
  const std::optional<Pace> outer = pace_by_strides(plain);
  if (!outer || outer->variable != kStandIn) return std::nullopt;
  const std::optional<Pace> inner = pace_of(quotient);
  if (!inner || stride_along(plain, inner->variable) != Expr(0)) return std::nullopt;
  return Pace{inner->variable, inner->times * outer->times, inner->over, outer->offset};
}

}  // namespace

std::optional<Pace> pace_of(const Expr& index) {
  if (!index.is_index()) return std::nullopt;
  if (index.is(ScalarOp::kFloorDiv) && index.operand(1).is_dimension()) {
    std::optional<Pace> pace = pace_of(index.operand(0));
    if (!pace || pace->offset != Expr(0)) return std::nullopt;
    pace->over = pace->over * index.operand(1);
    return pace;
  }
  for (const Expr& quotient : collect(index, ScalarOp::kFloorDiv)) {
    if (quotient == index || quotient.is_dimension()) continue;
    if (std::optional<Pace> pace = pace_through(quotient, index)) return pace;
  }
  return pace_by_strides(index);
}

}  // namespace plait::compiler
