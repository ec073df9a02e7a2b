// Operators that put elements where indices say, or in order.
#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/gather.h"
#include "compiler/import/compose/sorting.h"
#include "compiler/import/compose/updates.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/operators/window_attributes.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

using Scatter =
    std::function<Tensor(const Tensor& x, const Tensor& values, std::optional<ir::Combiner>)>;

// Of each element and the values that go to it. Integers round down.
Tensor scatter_mean(const Tensor& x, const Tensor& values, const Scatter& scatter) {
  check_same_element(x, values);
  if (x.element() == ElementType::kBool) reject("there is no mean of i1 elements");
  const ElementType wide = is_float(x.element())    ? working_type(x.element())
                           : is_signed(x.element()) ? ElementType::kI64
                                                    : ElementType::kU64;
  const auto ones = [](const Tensor& like) { return full(like.builder(), like.shape(), 1); };
  const Tensor sums = scatter(cast(wide, x), cast(wide, values), ir::Combiner::kSum);
  const Tensor counts = scatter(ones(x), ones(values), ir::Combiner::kSum);
  return cast(x.element(), map(sums, cast(wide, counts), [](const Expr& sum, const Expr& count) {
                return is_signed(sum.type()) ? floor_div(sum, count) : sum / count;
              }));
}

Tensor scatter_by(const Node& node, const Scatter& scatter) {
  using enum ir::Combiner;
  constexpr std::optional<ir::Combiner> kCombiners[] = {{}, kSum, kProduct, kMin, kMax};
  const size_t reduction = node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  return reduction < std::size(kCombiners)
             ? scatter(node.input(0), node.input(2), kCombiners[reduction])
             : scatter_mean(node.input(0), node.input(2), scatter);
}

Tensor scatter_elements(const Node& node) {
  return scatter_by(node, [&](const Tensor& x, const Tensor& values, auto combiner) {
    return scatter_along_axis(x, node.input(1), values, node.integer("axis", 0), combiner);
  });
}

Tensor scatter_nd(const Node& node) {
  return scatter_by(node, [&](const Tensor& x, const Tensor& values, auto combiner) {
    return scatter_tuples(x, node.input(1), values, combiner);
  });
}

Shape unpooled_shape(const Node& node) {
  Shape shape = node.input(0).shape();
  if (node.optional_input(2)) {
    Shape given = node.dimensions(2);
    if (given.size() != shape.size()) {
      reject("expected {} extents, got {}", shape.size(), given.size());
    }
    return given;
  }
  const Window window = pool_window(node);
  if (window.axes.size() + 2 != shape.size()) {
    reject("kernel_shape has {} values, for an input of rank {}", window.axes.size(), shape.size());
  }
  for (size_t n = 2; const WindowAxis& axis : window.axes) {
    Expr& extent = shape[n++];
    extent = (extent - 1) * axis.stride + axis.size - axis.margins.before - axis.margins.after;
  }
  return shape;
}

// The indices count through the whole result.
Tensor max_unpool(const Node& node) {
  const Tensor& x = node.input(0);
  const Shape shape = unpooled_shape(node);
  for (const Expr& extent : shape) {
    node.builder().require(less_equal(0, extent), "the result cannot have the shape {}", {shape});
  }
  const Tensor values = flattened(x);
  const Tensor zeros = full(node.builder(), {ir::element_count(shape)}, ir::number(x.element(), 0));
  return reshape(scatter_along_axis(zeros, reshape(node.input(1), values.shape()), values, 0),
                 shape);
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
