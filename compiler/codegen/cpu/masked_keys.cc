#include "compiler/codegen/cpu/masked_keys.h"

#include <algorithm>
#include <limits>

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;

// The term of a score this far below the peak is zero.
constexpr double kNegligibleGap = 104;

// Whether `expr` never turns back as the accumulator grows, whatever else it depends on.
bool is_monotonic(const Expr& expr) {
  const auto varies = [](const Expr& part) { return part.contains(ScalarOp::kAccumulator); };
  if (expr.is(ScalarOp::kAccumulator) || !varies(expr)) return true;
  using enum ScalarOp;
  switch (expr.op()) {
    case kSelect:
    case kIf:
      return !varies(expr.operand(0)) && is_monotonic(expr.operand(1)) &&
             is_monotonic(expr.operand(2));
    case kDiv: return !varies(expr.operand(1)) && is_monotonic(expr.operand(0));
    case kAdd:
    case kSub:
    case kMul:
    case kMin:
    case kMax:
    case kNegate:
    case kTanh:
      return std::ranges::count_if(expr.operands(), varies) == 1 &&
             std::ranges::all_of(expr.operands(), is_monotonic);
    default: return false;
  }
}

// The 1 makes up for squares that underflow.
Expr one_plus_squares(KernelBuilder& builder, int lanes, const TileOfScores::Elements& elements) {
  const Expr squares = builder.new_total(ir::Combiner::kSum, ElementType::kF32, lanes);
  elements([&](const Expr& element, const Expr& variable, const Range& range) {
    builder.vector_loop(variable, range, lanes, lanes,
                        [&](int) { builder.assign(squares, squares + element * element); });
  });
  return builder.combine_lanes(ir::Combiner::kSum, squares) + ir::number(ElementType::kF32, 1);
}

}  // namespace

bool may_mask_keys(const Attention& attention) {
  return attention.score.uses(attention.key.id()) && is_monotonic(attention.score);
}

Expr may_have_terms(KernelBuilder& builder, int lanes, const Expr& energy,
                    const TileOfScores& tile) {
  const auto real = [](double value) { return ir::number(ElementType::kF32, value); };
  const auto is_negligible = [&](const Expr& product) {
    return less(with_total(tile.score, product), tile.peak - real(kNegligibleGap));
  };
  const Expr live = builder.local(ElementType::kF32);
  builder.assign(live, real(1));
  // Under a causal mask, this score is the likeliest to count. If it does, no more is needed.
  builder.assign(tile.row, tile.rows.end() - 1);
  builder.assign(tile.key, tile.keys.begin);
  builder.branch(tile.is_packed & is_negligible(real(0)), [&] {
    builder.branch(equal(energy, real(0)), [&] {
      builder.assign(energy, one_plus_squares(builder, lanes, tile.keys_and_values));
    });
    const Expr own = one_plus_squares(builder, lanes, tile.queries);
    const Expr bound = builder.hold(ir::apply(ScalarOp::kSqrt, {own * energy}) * real(1.01));
    builder.branch(less(bound, real(std::numeric_limits<double>::infinity())), [&] {
      const Expr seen = builder.new_total(ir::Combiner::kSum, ElementType::kF32, lanes);
      builder.loop(tile.row, tile.rows, 1, [&] {
        builder.vector_loop(tile.key, tile.keys, lanes, lanes, [&](int) {
          builder.assign(seen, select(is_negligible(bound) & is_negligible(-bound), seen, real(1)));
        });
      });
      builder.add(CombineLanes{live, seen, ir::Combiner::kSum});
    });
  });
  return less(real(0), live);
}

}  // namespace plait::compiler
