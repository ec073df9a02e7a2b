// Reductions over some axes of a tensor, which the result drops, and what is built from them.
// Floats narrower than f32 are summed in f32.
#pragma once

#include "compiler/import/compose/views.h"

namespace plait::compiler::compose {

Tensor reduce(const Tensor& x, const Axes& axes, ir::Combiner combiner);
inline Tensor sum(const Tensor& x, const Axes& axes) { return reduce(x, axes, ir::Combiner::kSum); }
Tensor mean(const Tensor& x, const Axes& axes);
// The p-th root of the sum of the magnitudes' p-th powers.
Tensor norm(const Tensor& x, const Axes& axes, int64_t p);
Tensor log_sum_exp(const Tensor& x, const Axes& axes);

// The i64 position of the first, or the last, least or greatest element. NaN wins.
Tensor position_of_extreme(const Tensor& x, int64_t axis, ir::Combiner combiner, bool last);

// Running sums or products.
struct Accumulation {
  ir::Combiner combiner = ir::Combiner::kSum;
  bool exclusive = false;
  bool reverse = false;
};
Tensor accumulate(const Tensor& x, int64_t axis, const Accumulation& how);

Tensor softmax(const Tensor& x, const Axes& axes);
Tensor log_softmax(const Tensor& x, const Axes& axes);

// All of these have the working type of `x`, and the statistics lack the reduced axes.
struct Standardised {
  Tensor values;
  Tensor mean;
  Tensor inverse_deviation;
};
// (x - mean) / sqrt(variance + epsilon).
Standardised standardise(const Tensor& x, const Axes& axes, double epsilon);
// x / sqrt(mean(x^2) + epsilon), in the working type of `x`.
Tensor divide_by_rms(const Tensor& x, const Axes& axes, double epsilon);

}  // namespace plait::compiler::compose
