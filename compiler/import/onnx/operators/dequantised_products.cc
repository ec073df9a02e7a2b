#include "compiler/import/onnx/operators/dequantised_products.h"

#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/integer_products.h"
#include "compiler/import/compose/quantisation.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

// A longer sum of products of bytes could overflow an i32, where that of floats does not.
constexpr int64_t kMostByteProducts = INT32_MAX / (255 * 255);

// The DequantizeLinear before an input, if it has one scale, or a vector of them along `axis`.
std::optional<Node> dequantiser_of(const Node& node, size_t position, std::optional<int> axis) {
  std::optional<Node> source = node.producer(position, "DequantizeLinear");
  if (!source || !holds_bytes(source->input(0)) || source->input(0).rank() < 2 ||
      source->input(1).element() != ElementType::kF32 ||
      node.input(position).element() != ElementType::kF32 ||
      source->integer("block_size", 0) != 0) {
    return std::nullopt;
  }
  const Tensor& steps = source->input(0);
  for (const Tensor* parameter : {source->optional_input(1), source->optional_input(2)}) {
    if (!parameter || ir::element_count(parameter->shape()) == 1) continue;
    if (!axis || parameter->rank() != 1 ||
        steps.axis(source->integer("axis", 1)) != steps.axis(*axis)) {
      return std::nullopt;
    }
  }
  return source;
}

Tensor scaled_sums(const Tensor& sums, const Node& a, const Node& b, int b_axis) {
  return cast(ElementType::kF32, sums) *
         (reshape(a.input(1), {}) * spread(b.input(1), sums, b_axis));
}

}  // namespace

std::optional<Tensor> dequantised_matmul(const Node& node, bool transposes_a, bool transposes_b) {
  const std::optional<Node> a = dequantiser_of(node, 0, std::nullopt);
  const std::optional<Node> b = dequantiser_of(node, 1, transposes_b ? -2 : -1);
  if (!a || !b ||
      !is_true(less_equal(b->input(0).extent(transposes_b ? -1 : -2), kMostByteProducts)))
    return std::nullopt;
  const auto steps = [](const Node& source, bool transposes) {
    return transposes ? swap_axes(source.input(0), -2, -1) : source.input(0);
  };
  const Tensor left = steps(*a, transposes_a);
  const Tensor right = steps(*b, transposes_b);
  return scaled_sums(centred_product(left, a->optional_input(2), right, b->optional_input(2)), *a,
                     *b, -1);
}

std::optional<Tensor> dequantised_convolution(const Node& node, const Window& window,
                                              int64_t groups) {
  const std::optional<Node> x = dequantiser_of(node, 0, std::nullopt);
  const std::optional<Node> weights = dequantiser_of(node, 1, 0);
  if (!x || !weights ||
      !is_true(less_equal(ir::element_count(from(node.input(1).shape(), 1)), kMostByteProducts))) {
    return std::nullopt;
  }
  const Tensor sums = centred_convolution(x->input(0), x->optional_input(2), weights->input(0),
                                          weights->optional_input(2), window, groups);
  return scaled_sums(sums, *x, *weights, 1);
}

}  // namespace plait::compiler::onnx
