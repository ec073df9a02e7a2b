// Products and convolutions of quantised tensors, less their zero points. Sums of 8-bit integers
// are exact, and are i32. Those of floats are f32.
#pragma once

#include "compiler/import/compose/windows.h"

namespace plait::compiler::compose {

bool holds_bytes(const Tensor& x);

// A zero point may be null. A vector of them goes along the rows of `a`, or the columns of `b`.
Tensor centred_product(const Tensor& a, const Tensor* a_zero, const Tensor& b,
                       const Tensor* b_zero);

// Here it goes along the channels of `x`, or the output channels of `weights`.
Tensor centred_convolution(const Tensor& x, const Tensor* x_zero, const Tensor& weights,
                           const Tensor* weight_zero, const Window& window, int64_t groups);

}  // namespace plait::compiler::compose
