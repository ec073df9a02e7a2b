// Operators that pick, join and pad elements by their position.
#include "base/error.h"
#include "compiler/import/compose/axis_list.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/gather.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

// The first `count`, if the node gives none.
AxisList axes_or_first(const Node& node, std::vector<Expr> axes, size_t count) {
  if (axes.empty()) {
    for (size_t axis = 0; axis < count; ++axis) axes.emplace_back(axis);
  }
  return {node.builder(), axes, node.input(0).rank()};
}

// `pads` are those before each of `axes`, and then those after.
std::vector<Margins> margins_along(const Tensor& x, const AxisList& axes, Exprs pads) {
  const Shape none(x.rank(), 0);
  const std::vector<Expr> befores = axes.spread(before(pads, axes.size()), none);
  const std::vector<Expr> afters = axes.spread(from(pads, axes.size()), none);
  std::vector<Margins> margins;
  for (int axis = 0; axis < x.rank(); ++axis) margins.push_back({befores[axis], afters[axis]});
  return margins;
}

Tensor slice_node(const Node& node) {
  const Tensor& x = node.input(0);
  std::vector<Expr> starts = node.dimensions(1, "starts");
  std::vector<Expr> ends = node.dimensions(2, "ends");
  const AxisList axes = axes_or_first(node, node.dimensions(3, "axes"), starts.size());
  std::vector<Expr> steps = node.dimensions(4, "steps");
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != ends.size()) {
    reject("got {} starts, {} ends, {} axes and {} steps", starts.size(), ends.size(), axes.size(),
           steps.size());
  }
  if (!axes.constants()) {
    // Sums with these must not wrap, and slice() sees to that only for constants.
    for (std::vector<Expr>* list : {&starts, &ends, &steps}) {
      for (Expr& value : *list) value = clamp(value, kAnyInteger.min, kAnyInteger.max);
    }
  }
  starts = axes.spread(starts, Shape(x.rank(), 0));
  ends = axes.spread(ends, x.shape());
  steps = axes.spread(steps, Shape(x.rank(), 1));
  std::vector<Slice> slices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!is_false(axes.has(axis))) slices.push_back({axis, starts[axis], ends[axis], steps[axis]});
  }
  return slice(x, slices);
}

Results split_node(const Node& node) {
  const Tensor& x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const int64_t count = static_cast<int64_t>(node.output_count());
  Shape sizes = node.dimensions(1, "split", compose::kMostKnownElements);
  if (sizes.empty() && node.opset() < 18) {
    sizes.assign(count, floor_div(x.extent(axis), count));
  } else if (sizes.empty() && node.integer("num_outputs", count) == count) {
    const Expr size = ceil_div(x.extent(axis), count);
    sizes.assign(count, size);
    if (count > 0) sizes.back() = x.extent(axis) - size * (count - 1);
  }
  if (std::ssize(sizes) != count)
    reject("the number of parts is not that of the {} outputs", count);
  return split(x, axis, sizes);
}

Tensor pad_node(const Node& node) {
  const Tensor& x = node.input(0);
  const std::vector<Expr> pads = node.dimensions(1, "pads");
  const AxisList axes =
      axes_or_first(node, node.dimensions(3, "axes"), pads.empty() ? 0 : x.rank());
  if (pads.size() != 2 * axes.size())
    reject("expected {} pads, got {}", 2 * axes.size(), pads.size());
  const std::vector<Margins> margins = margins_along(x, axes, pads);

  const auto border = node.choice<std::optional<Border>>("mode", {{"constant", std::nullopt},
                                                                  {"edge", Border::kEdge},
                                                                  {"reflect", Border::kReflect},
                                                                  {"wrap", Border::kWrap}});
  if (border) return pad(x, margins, *border);
  const Tensor* value = node.optional_input(2);
  return pad(x, margins, value ? value->item() : ir::number(x.element(), node.real("value", 0)));
}

Tensor center_crop_pad(const Node& node) {
  const Tensor& x = node.input(0);
  const Shape extents = node.extents(1);
  const Axes axes = node.has("axes") ? node.integers("axes") : axes_between(0, x.rank());
  mark_axes(axes, x.rank());
  if (extents.size() != axes.size())
    reject("expected {} extents, got {}", axes.size(), extents.size());
  std::vector<Margins> margins(x.rank());
  for (size_t n = 0; n < axes.size(); ++n) {
    const Expr growth = extents[n] - x.extent(axes[n]);
    margins[x.axis(axes[n])] = {growth / 2, growth - growth / 2};
  }
  return pad(x, margins, ir::number(x.element(), 0));
}

Tensor trilu(const Node& node) {
  const Tensor& x = node.input(0);
  const Expr diagonal = node.optional_input(1) ? node.input(1).item() : 0;
  return node.builder().compute(x.shape(), [&](const Index& i) {
    const Expr offset = i[x.axis(-1)] - i[x.axis(-2)];
    const Expr keeps =
        node.flag("upper", true) ? less_equal(diagonal, offset) : less_equal(offset, diagonal);
    return select(keeps, x(i), ir::number(x.element(), 0));
  });
}

Tensor one_hot(const Node& node) {
  const Tensor& indices = node.input(0);
  const Expr depth = node.extent(1);
  const Tensor values = reshape(node.input(2), {2});
  const int axis = axis_within(node.integer("axis", -1), indices.rank() + 1);
  const Shape shape = with_new(indices.shape(), axis, depth);
  return node.builder().compute(shape, [&](const Index& i) {
    Expr hot = cast(ElementType::kI64, indices(without(i, axis)));
    if (node.opset() >= 11) hot = wrap_negative(hot, depth);
    return select(equal(hot, i[axis]), values({1}), values({0}));
  });
}

Tensor reverse_sequence(const Node& node) {
  const Tensor& x = node.input(0);
  const int batch = x.axis(node.integer("batch_axis", 1));
  const int time = x.axis(node.integer("time_axis", 0));
  const Tensor lengths = reshape(node.input(1), {x.extent(batch)});
  return node.builder().compute(x.shape(), [&](const Index& i) {
    const Expr length = lengths({i[batch]});
    const Expr source = select(less(i[time], length), length - 1 - i[time], i[time]);
    return node.builder().checked(is_within(length, x.extent(time) + 1), x(with(i, time, source)),
                                  "a length is out of range");
  });
}

constexpr Operator kIndexingOperators[] = {
    {"Slice", 1, slice_node},
    {"Split", 2, split_node},
    {"Concat", 4, [](const Node& n) { return concatenate(n.inputs(), n.integer("axis")); }},
    {"Pad", 2, pad_node},
    {"CenterCropPad", 18, center_crop_pad},
    {"Gather", 1, [](const Node& n) { return take(n.input(0), n.input(1), n.integer("axis", 0)); }},
    {"GatherElements", 11,
     [](const Node& n) { return take_along_axis(n.input(0), n.input(1), n.integer("axis", 0)); }},
    {"GatherND", 11,
     [](const Node& n) { return take_tuples(n.input(0), n.input(1), n.integer("batch_dims", 0)); }},
    {"Trilu", 14, trilu},
    {"OneHot", 9, one_hot},
    {"ReverseSequence", 10, reverse_sequence},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexingOperators; }

}  // namespace plait::compiler::onnx
