// Operators that make a tensor from a shape, or give one another shape.
#include <algorithm>

#include "base/error.h"
#include "compiler/import/compose/axis_list.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

Tensor constant_node(const Node& node) {
  Builder& builder = node.builder();
  if (node.has("value_int")) return full(builder, {}, node.integer("value_int"));
  if (node.has("value_float")) {
    return full(builder, {}, ir::number(ElementType::kF32, node.real("value_float")));
  }
  if (node.has("value_ints")) return node.list("value_ints", ElementType::kI64);
  if (node.has("value_floats")) return node.list("value_floats", ElementType::kF32);
  if (node.has("value")) return node.tensor("value");
  if (node.has("sparse_value")) return node.tensor("sparse_value");
  if (!node.has("value_string") && !node.has("value_strings")) reject("it has no value");
  fail(ErrorCode::kUnsupported, "the element type string is not supported");
}

Tensor constant_of_shape(const Node& node) {
  const Expr value =
      node.has("value") ? node.tensor("value").item() : ir::number(ElementType::kF32, 0);
  return full(node.builder(), node.extents(0), value);
}

Tensor eye_like(const Node& node) {
  const Tensor& x = node.input(0);
  node.builder().require(equal(x.rank(), 2), "expected a matrix, got {}", {x.shape()});
  return node.builder().compute(x.shape(), [&](const Index& i) {
    return cast(node.element_type("dtype", x.element()), equal(i[1] - i[0], node.integer("k", 0)));
  });
}

Tensor shape_node(const Node& node) {
  const Tensor& x = node.input(0);
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const int64_t start = position(node.integer("start", 0));
  const int64_t end = std::max(position(node.integer("end", x.rank())), start);
  return vector_of(node.builder(), ElementType::kI64, from(before(x.shape(), end), start));
}

Tensor size_node(const Node& node) {
  return full(node.builder(), {}, ir::element_count(node.input(0).shape()));
}

Tensor reshape_node(const Node& node) {
  const Tensor& x = node.input(0);
  Shape shape = node.dimensions(1);
  for (int axis = 0; axis < std::ssize(shape) && !node.flag("allowzero"); ++axis) {
    // A 0 copies the input's extent. Choosing at run time spoils every later dimension, so it is
    // not done for a 0 that comes of other extents: models do not mean that.
    if (shape[axis] == 0 || (axis < x.rank() && is_unchecked(shape[axis]))) {
      shape[axis] = select(equal(shape[axis], 0), x.extent(axis), shape[axis]);
    } else if (axis < x.rank() && shape[axis] != x.extent(axis) &&
               !empties(shape[axis], x.shape())) {
      node.builder().require(~equal(shape[axis], 0) | equal(ir::element_count(x.shape()), 0),
                             "cannot reshape {} to {}, whose 0 is computed at run time",
                             {x.shape(), shape});
    }
  }
  return reshape(x, shape);
}

Tensor flatten(const Node& node) {
  const Tensor& x = node.input(0);
  const int64_t given = node.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : x.axis(given);
  return reshape(
      x, {ir::element_count(before(x.shape(), axis)), ir::element_count(from(x.shape(), axis))});
}

Tensor squeeze_node(const Node& node) {
  const Tensor& x = node.input(0);
  const std::vector<Expr> given = node.dimensions(1, "axes");
  if (!given.empty()) return squeeze(x, AxisList(node.builder(), given, x.rank()));
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.extent(axis) == 1) {
      axes.push_back(axis);
    } else {
      node.builder().require(~equal(x.extent(axis), 1),
                             "with no axes given, the dynamic axis {} of {} may not be 1",
                             {axis, x.shape()});
    }
  }
  return squeeze(x, axes);
}

Tensor unsqueeze_node(const Node& node) {
  const Tensor& x = node.input(0);
  const std::vector<Expr> axes = node.dimensions(1, "axes");
  return unsqueeze(x, AxisList(node.builder(), axes, x.rank() + static_cast<int>(axes.size())));
}

Tensor transpose_node(const Node& node) {
  Axes reversed = axes_between(0, node.input(0).rank());
  std::ranges::reverse(reversed);
  return transpose(node.input(0), node.has("perm") ? node.integers("perm") : reversed);
}

Tensor expand(const Node& node) {
  const Tensor& x = node.input(0);
  return broadcast_to(x, broadcast_shapes(node.builder(), x.shape(), node.extents(1)));
}

constexpr Operator kShapeOperators[] = {
    {"Constant", 1, constant_node},
    {"ConstantOfShape", 9, constant_of_shape},
    {"Range", 11,
     [](const Node& n) { return range(n.builder(), n.element(0), n.element(1), n.element(2)); }},
    {"EyeLike", 9, eye_like},
    {"Shape", 1, shape_node},
    {"Size", 1, size_node},
    {"Reshape", 5, reshape_node},
    {"Flatten", 1, flatten},
    {"Squeeze", 1, squeeze_node},
    {"Unsqueeze", 1, unsqueeze_node},
    {"Transpose", 1, transpose_node},
    {"Expand", 8, expand},
    {"Tile", 6, [](const Node& n) { return tile(n.input(0), n.dimensions(1)); }},
};

}  // namespace

std::span<const Operator> shape_operators() { return kShapeOperators; }

}  // namespace plait::compiler::onnx
