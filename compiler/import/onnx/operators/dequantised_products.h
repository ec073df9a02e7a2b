// Products of two inputs that come straight from DequantizeLinear, as in a model in the QDQ format.
// The bytes are multiplied, and the scales applied to their exact sums.
//
// Each gives nothing unless both are bytes, with f32 scales that are the same all along a sum.
#pragma once

#include <optional>

#include "compiler/import/compose/windows.h"
#include "compiler/import/onnx/node.h"

namespace plait::compiler::onnx {

std::optional<Tensor> dequantised_matmul(const Node& node, bool transposes_a = false,
                                         bool transposes_b = false);
std::optional<Tensor> dequantised_convolution(const Node& node, const compose::Window& window,
                                              int64_t groups);

}  // namespace plait::compiler::onnx
