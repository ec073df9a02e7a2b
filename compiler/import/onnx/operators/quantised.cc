// Operators on narrow numbers that stand for (number - zero point) * scale.
#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/integer_products.h"
#include "compiler/import/compose/quantisation.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/operators/window_attributes.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;
using enum ElementType;

// A scale or a zero point of QuantizeLinear or DequantizeLinear, which may be given by blocks.
Tensor spread_input(const Node& node, size_t position) {
  const Tensor& x = node.input(0);
  const int64_t axis = node.integer("axis", 1);
  const int64_t block = node.integer("block_size", 0);
  if (block < 0) reject("block_size is {}", block);
  // ONNX's tests give blocked scales a single zero point.
  if (block > 0 && ir::element_count(node.input(position).shape()) != 1)
    return spread_blocks(node.input(position), x.shape(), x.axis(axis), block);
  // A whole broadcast is too large to precompute, and so would have weights expanded at each call.
  const Tensor parameter = spread(node.input(position), x, axis);
  return node.input(position).rank() > 1 ? broadcast_to(parameter, x.shape()) : parameter;
}

Tensor quantize_linear(const Node& node) {
  const Tensor scale = spread_input(node, 1);
  const Tensor& x = node.input(0);
  // Integers and powers of two cannot be divided in their own type.
  const bool divides = is_float(scale.element()) && !is_storage_type(scale.element());
  const ElementType precision = node.element_type("precision", divides ? scale.element() : kF32);
  const Tensor zero_point =
      node.optional_input(2)
          ? spread_input(node, 2)
          : full(node.builder(), {}, ir::number(node.element_type("output_dtype", kU8), 0));
  if (node.element_type("output_dtype", zero_point.element()) != zero_point.element()) {
    reject("output_dtype is not the zero point's type, {}", name_of(zero_point.element()));
  }
  return round_to_steps(widen(cast(precision, x) / cast(precision, scale)), zero_point,
                        node.flag("saturate", true));
}

Tensor dequantize_linear(const Node& node) {
  const Tensor scale = spread_input(node, 1);
  const Tensor steps = centred(
      node.input(0), node.optional_input(2) ? std::optional(spread_input(node, 2)) : std::nullopt);
  return cast(node.element_type("output_dtype", scale.element()),
              cast(kF32, steps) * cast(kF32, scale));
}

Results dynamic_quantize_linear(const Node& node) {
  const auto [steps, scale, zero_point] = quantise_dynamically(node.input(0));
  return {steps, scale, zero_point};
}

// Of input 0 and the one at `b`, with the zero points at the other two positions.
Tensor multiply_inputs(const Node& node, size_t a_zero, size_t b, size_t b_zero) {
  return centred_product(node.input(0), node.optional_input(a_zero), node.input(b),
                         node.optional_input(b_zero));
}

Tensor convolve_inputs(const Node& node, size_t a_zero, size_t b, size_t b_zero) {
  return centred_convolution(node.input(0), node.optional_input(a_zero), node.input(b),
                             node.optional_input(b_zero), window_for(node, node.input(b)),
                             node.integer("group", 1));
}

// For the QLinear operators, whose inputs are a, b and the result, each with a scale and zero
// point.
Tensor requantise(const Node& node, const Tensor& sums, int64_t a_axis, int64_t b_axis) {
  const auto scale = [&](size_t position, int64_t axis) {
    return cast(kF32, spread(node.input(position), sums, axis));
  };
  const Tensor factor = scale(1, a_axis) * scale(4, b_axis) / scale(6, a_axis);
  return round_to_steps(cast(kF32, sums) * factor, spread(node.input(7), sums, a_axis));
}

Tensor qlinear_matmul(const Node& node) {
  return requantise(node, multiply_inputs(node, 2, 3, 5), -2, -1);
}

Tensor qlinear_conv(const Node& node) {
  Tensor sums = convolve_inputs(node, 2, 3, 5);
  if (const Tensor* bias = node.optional_input(8)) sums = sums + align_with(*bias, sums, 1);
  return requantise(node, sums, 1, 1);
}

constexpr Operator kQuantisedOperators[] = {
    {"QuantizeLinear", 10, quantize_linear},
    {"DequantizeLinear", 10, dequantize_linear},
    {"DynamicQuantizeLinear", 11, dynamic_quantize_linear},
    {"MatMulInteger", 10, [](const Node& n) { return multiply_inputs(n, 2, 1, 3); }},
    {"ConvInteger", 10, [](const Node& n) { return convolve_inputs(n, 2, 1, 3); }},
    {"QLinearMatMul", 10, qlinear_matmul},
    {"QLinearConv", 10, qlinear_conv},
};

}  // namespace

std::span<const Operator> quantised_operators() { return kQuantisedOperators; }

}  // namespace plait::compiler::onnx
