// The attributes that convolutions and pools share.
#pragma once

#include "compiler/import/compose/windows.h"
#include "compiler/import/onnx/node.h"

namespace plait::compiler::onnx {

// The list `name`, which must have `count` values, or else that many of `fallback`.
std::vector<int64_t> list_of(const Node& node, std::string_view name, size_t count,
                             int64_t fallback);

// From auto_pad, pads, strides, dilations and ceil_mode.
compose::Window window_of(const Node& node, compose::Exprs sizes);

// The same, with the sizes of kernel_shape.
compose::Window pool_window(const Node& node);

// The same, with the sizes that `weights` has.
compose::Window window_for(const Node& node, const Tensor& weights);

}  // namespace plait::compiler::onnx
