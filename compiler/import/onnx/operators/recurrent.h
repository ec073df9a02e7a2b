// The LSTM, for operators that differ from it only in how they multiply by their weights.
#pragma once

#include <functional>

#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {

// Of [rows, depth] with one direction's part of W or R, which is the input at `weights`. It gives
// [rows, 4 * hidden].
using GateProduct = std::function<Tensor(const Tensor& rows, size_t weights, int direction)>;

// Without an `own_product`, the weights are the LSTM's own.
Results long_short_term_memory(const Node& node, const GateProduct& own_product);

}  // namespace plait::compiler::onnx
