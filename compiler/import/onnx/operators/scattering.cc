// Operators that put elements where indices say, or in order.
#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/gather.h"
#include "compiler/import/compose/sorting.h"
#include "compiler/import/compose/updates.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

std::optional<ir::Combiner> scatter_combiner(const Node& node) {
  return node.choice<std::optional<ir::Combiner>>("reduction", {{"none", std::nullopt},
                                                                {"add", ir::Combiner::kSum},
                                                                {"mul", ir::Combiner::kProduct},
                                                                {"min", ir::Combiner::kMin},
                                                                {"max", ir::Combiner::kMax}});
}

Tensor scatter_elements(const Node& node) {
  return scatter_along_axis(node.input(0), node.input(1), node.input(2), node.integer("axis", 0),
                            scatter_combiner(node));
}

Tensor scatter_nd(const Node& node) {
  return scatter_tuples(node.input(0), node.input(1), node.input(2), scatter_combiner(node));
}

// The indices count through the shape that the attributes imply. A given shape pads that.
Tensor max_unpool(const Node& node) {
  const Tensor& x = node.input(0);
  const size_t axes = std::max(x.rank() - 2, 0);
  const auto list = [&](std::string_view name, size_t size, std::optional<int64_t> fallback) {
    std::vector<int64_t> values = node.integers(name);
    if (values.empty() && fallback) values.assign(size, *fallback);
    if (values.size() != size) reject("expected {} {}, got {}", size, name, values.size());
    return values;
  };
  const std::vector<int64_t> kernel = list("kernel_shape", axes, {});
  const std::vector<int64_t> strides = list("strides", axes, 1);
  const std::vector<int64_t> pads = list("pads", 2 * axes, 0);
  Shape shape = x.shape();
  for (size_t n = 0; n < axes; ++n) {
    shape[2 + n] = (shape[2 + n] - 1) * strides[n] + kernel[n] - pads[n] - pads[axes + n];
  }

  const Expr zero = ir::number(x.element(), 0);
  const Shape flat = {ir::element_count(x.shape())};
  const Tensor zeros = full(node.builder(), {ir::element_count(shape)}, zero);
  Tensor y =
      reshape(scatter_along_axis(zeros, reshape(node.input(1), flat), reshape(x, flat), 0), shape);
  if (!node.optional_input(2)) return y;
  const Shape wanted = node.dimensions(2);
  if (wanted.size() != shape.size()) reject("expected {} extents, got {}", x.rank(), wanted.size());
  std::vector<Margins> margins;
  for (size_t n = 0; n < shape.size(); ++n) margins.push_back({0, wanted[n] - shape[n]});
  return pad(y, margins, zero);
}

Results top_k(const Node& node) {
  const Tensor& x = node.input(0);
  const int axis = x.axis(node.integer("axis", -1));
  const Tensor positions =
      sorted_positions(x, axis, node.opset() < 10 ? Expr(node.integer("k")) : node.dimension(1),
                       node.flag("largest", true) ? Order::kDescending : Order::kAscending);
  return {take_along_axis(x, positions, axis), positions};
}

constexpr Operator kScatteringOperators[] = {
    {"Scatter", 9, scatter_elements},
    {"ScatterElements", 11, scatter_elements},
    {"ScatterND", 11, scatter_nd},
    {"MaxUnpool", 9, max_unpool},
    {"TopK", 1, top_k},
};

}  // namespace

std::span<const Operator> scattering_operators() { return kScatteringOperators; }

}  // namespace plait::compiler::onnx
