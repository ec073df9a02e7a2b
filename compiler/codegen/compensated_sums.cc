#include "compiler/codegen/compensated_sums.h"

#include <limits>
#include <utility>

namespace plait::compiler {

using ir::Expr;

bool needs_compensation(ir::Combiner combiner, ElementType type, const Expr& steps) {
  // So many equal terms, which are the worst case, are off by about 2e-6 in f32.
  constexpr int64_t kMostPlainSteps = 256;
  return combiner == ir::Combiner::kSum && is_float(type) && steps.interval().max > kMostPlainSteps;
}

void settle(KernelBuilder& builder, const Expr& settled, const Expr& running) {
  const ElementType type = running.type();
  const Expr before = builder.local(type, builder.lanes_of(running));
  builder.assign(before, settled);
  builder.assign(settled, before + running);
  // An infinite sum has no error, and must not turn into NaN.
  const Expr error = running - (settled - before);
  const Expr is_finite = less(ir::apply(ir::ScalarOp::kAbs, {error}),
                              ir::number(type, std::numeric_limits<double>::infinity()));
  builder.assign(running, select(is_finite, error, ir::number(type, 0)));
}

CompensatedSums::CompensatedSums(KernelBuilder& builder, ir::Combiner combiner,
                                 std::vector<Expr> running, const Expr& steps)
    : builder_(builder), running_(std::move(running)) {
  if (!needs_compensation(combiner, running_.front().type(), steps)) return;
  for (const Expr& sum : running_)
    settled_.push_back(builder.new_total(combiner, sum.type(), builder.lanes_of(sum)));
  steps_left_ = builder.local(ElementType::kI32);
  builder.assign(steps_left_, ir::integer(ElementType::kI32, kStepsPerSettling));
}

void CompensatedSums::end_step() {
  if (settled_.empty()) return;
  const auto count = [](int steps) { return ir::integer(ElementType::kI32, steps); };
  builder_.assign(steps_left_, steps_left_ - count(1));
  builder_.branch(equal(steps_left_, count(0)), [&] {
    for (size_t i = 0; i < settled_.size(); ++i) settle(builder_, settled_[i], running_[i]);
    builder_.assign(steps_left_, count(kStepsPerSettling));
  });
}

void CompensatedSums::finish() {
  for (size_t i = 0; i < settled_.size(); ++i)
    builder_.assign(running_[i], settled_[i] + running_[i]);
}

}  // namespace plait::compiler
