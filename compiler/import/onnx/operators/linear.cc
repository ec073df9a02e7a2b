// Matrix products, determinants and convolutions.
#include "base/error.h"
#include "compiler/import/compose/contractions.h"
#include "compiler/import/compose/determinant.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/gather.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/operators/dequantised_products.h"
#include "compiler/import/onnx/operators/window_attributes.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

Tensor mat_mul(const Node& node) {
  const std::optional<Tensor> of_bytes = dequantised_matmul(node);
  return of_bytes ? *of_bytes : matmul(node.input(0), node.input(1));
}

Tensor gemm(const Node& node) {
  const auto operand = [&](size_t position, std::string_view transposed) {
    const Tensor x = widen(node.input(position));
    return node.flag(transposed) && x.rank() > 1 ? swap_axes(x, -2, -1) : x;
  };
  check_same_element(node.input(0), node.input(1));
  const Tensor a = operand(0, "transA");
  const Tensor b = operand(1, "transB");
  node.builder().require(equal(b.rank(), 2), "expected a matrix, got {}", {b.shape()});
  const std::optional<Tensor> of_bytes =
      dequantised_matmul(node, node.flag("transA"), node.flag("transB"));
  Tensor y = (of_bytes ? *of_bytes : matmul(a, b)) * node.real("alpha", 1);
  if (node.optional_input(2) && node.real("beta", 1) != 0) {
    y = y + broadcast_to(widen(node.input(2)) * node.real("beta", 1), y.shape());
  }
  return cast(node.input(0).element(), y);
}

// `y` is in the working type of the node's first input.
Tensor finish_convolution(const Node& node, const Tensor& y, size_t bias_position = 2) {
  const Tensor* bias = node.optional_input(bias_position);
  return cast(node.input(0).element(), bias ? y + align_with(widen(*bias), y, 1) : y);
}

Tensor conv(const Node& node) {
  const Tensor x = widen(node.input(0));
  const Tensor weights = widen(node.input(1));
  const Window window = window_for(node, weights);
  const int64_t groups = node.integer("group", 1);
  const std::optional<Tensor> of_bytes = dequantised_convolution(node, window, groups);
  return finish_convolution(node, of_bytes ? *of_bytes : convolve(x, weights, window, groups));
}

Tensor conv_transpose(const Node& node) {
  const Tensor x = widen(node.input(0));
  const Tensor weights = widen(node.input(1));
  Window window = window_for(node, weights);
  const size_t rank = window.axes.size();
  const std::vector<int64_t> extra = list_of(node, "output_padding", rank, 0);
  // Some exporters include the batch and the channels.
  const std::vector<int64_t> wanted = node.integers("output_shape");
  if (!wanted.empty() && wanted.size() != rank && wanted.size() != rank + 2) {
    reject("attribute \"output_shape\" has {} values, expected {}", wanted.size(), rank);
  }
  for (size_t n = 0; n < rank; ++n) {
    WindowAxis& axis = window.axes[n];
    const Expr& extent = x.extent(2 + n);
    if (!wanted.empty() || window.padding != Padding::kGiven) {
      const Expr target = wanted.empty() ? extent * axis.stride : wanted[wanted.size() - rank + n];
      const Expr excess = (extent - 1) * axis.stride + axis.span() + extra[n] - target;
      axis.margins = split_margin(max(excess, 0), window.padding);
      if (!wanted.empty()) axis.margins.after = axis.margins.after + min(excess, 0);
    }
    axis.margins.after = axis.margins.after - extra[n];
  }
  return finish_convolution(node,
                            convolve_transposed(x, weights, window, node.integer("group", 1)));
}

Tensor deform_conv(const Node& node) {
  const Tensor weights = widen(node.input(1));
  const Tensor y = convolve_deformed(widen(node.input(0)), weights, node.input(2),
                                     node.optional_input(4), window_for(node, weights),
                                     node.integer("group", 1), node.integer("offset_group", 1));
  return finish_convolution(node, y, 3);
}

Tensor grouped_matmul(const Node& node) {
  const Tensor& groups = node.input(2);
  const Tensor weights = take(widen(node.input(1)), groups, 0);
  const Tensor y = einsum(node.flag("transB") ? "mk,msnk->msn" : "mk,mskn->msn",
                          {{widen(node.input(0)), weights}});
  const Tensor* bias = node.optional_input(3);
  return cast(node.input(0).element(), bias ? y + take(widen(*bias), groups, 0) : y);
}

Results causal_conv_with_state(const Node& node) {
  const Tensor& x = node.input(0);
  const Tensor weights = widen(node.input(1));
  const WindowAxis axis{.size = weights.extent(2), .dilation = node.integer("dilation", 1)};
  const Expr kept = axis.span() - 1;
  const Shape state = {x.extent(0), x.extent(1), kept};
  const Tensor* past = node.optional_input(3);
  const Tensor history =
      past ? broadcast_to(*past, state) : full(node.builder(), state, ir::number(x.element(), 0));
  const Tensor samples = concatenate({{history, x}}, 2);
  const std::optional<int64_t> channels = weights.extent(0).as_integer();
  if (!channels) fail(ErrorCode::kUnsupported, "the number of channels must be static");
  Tensor y = convolve(widen(samples), weights, {.axes = {axis}, .may_be_empty = true}, *channels);
  if (const Tensor* bias = node.optional_input(2)) y = y + align_with(widen(*bias), y, 1);
  if (node.choice("activation", {"none", "silu", "swish"}) != 0) {
    y = map(y, [](const Expr& e) { return swish(e, 1); });
  }
  return {cast(x.element(), y), narrow(samples, 2, x.extent(2), kept)};
}

constexpr Operator kLinearOperators[] = {
    {"MatMul", 1, mat_mul},
    {"Gemm", 7, gemm},
    {"GroupedMatMul", 29, grouped_matmul},
    {"Einsum", 12, [](const Node& n) { return einsum(n.string("equation"), n.inputs()); }},
    {"Det", 11, [](const Node& n) { return determinant(n.input(0)); }},
    {"Conv", 1, conv},
    {"ConvTranspose", 1, conv_transpose},
    {"DeformConv", 19, deform_conv},
    {"CausalConvWithState", 27, causal_conv_with_state},
};

}  // namespace

std::span<const Operator> linear_operators() { return kLinearOperators; }

}  // namespace plait::compiler::onnx
