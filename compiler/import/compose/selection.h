// Results whose size depends on the elements. The host waits for each size, and reads it.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// The row-major positions of the elements that are true, in order.
Tensor positions_of_true(const Tensor& flags);

// The distinct slices along an axis. All of these are vectors of i64.
struct Distinct {
  // Where each first occurs.
  Tensor firsts;
  // For each slice, which of them it is.
  Tensor inverse;
  Tensor counts;
};
// They come in lexicographic order if `sorted`, and otherwise as they first occur. NaN equals NaN.
Distinct distinct_slices(const Tensor& x, int64_t axis, bool sorted);

}  // namespace plait::compiler::compose
