#include "compiler/import/compose/views.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/size_limits.h"

namespace plait::compiler::compose {
namespace {

// Cuts both shapes wherever the axes so far hold equally many elements, and converts the index
// within each piece. Axes that a reshape leaves alone so keep their plain variable.
Index reshaped_index(Exprs source, Exprs target, Exprs index) {
  Index result;
  const auto convert = [&](size_t source_axes, size_t target_axes) {
    const Expr position =
        ir::flatten_index(before(target, target_axes), before(index, target_axes));
    result = join(result, ir::unflatten_index(before(source, source_axes), position));
    source = from(source, source_axes);
    target = from(target, target_axes);
    index = from(index, target_axes);
  };
  // Equal last axes are set aside, in case those before them agree only at run time.
  Index last;
  while (!source.empty() && !target.empty() && source.back() == target.back()) {
    last.insert(last.begin(), index[target.size() - 1]);
    source = before(source, source.size() - 1);
    target = before(target, target.size() - 1);
  }
  for (size_t source_axes = 1; source_axes < source.size(); ++source_axes) {
    const Expr count = ir::element_count(before(source, source_axes));
    for (size_t target_axes = 0; target_axes < target.size(); ++target_axes) {
      if (ir::element_count(before(target, target_axes)) != count) continue;
      convert(source_axes, target_axes);
      source_axes = 0;
      break;
    }
  }
  convert(source.size(), target.size());
  return join(result, last);
}

// Exporters write the largest integers for "to the end", and sums with those would wrap.
Expr tame(const Expr& position) {
  constexpr int64_t kFar = int64_t{1} << 50;
  const std::optional<int64_t> value = position.as_integer();
  return value ? Expr(std::clamp(*value, -kFar, kFar)) : position;
}

struct Run {
  Expr first = 0;
  Expr count;
  Expr step = 1;
};

Run run_of(Builder& builder, const Slice& slice, const Expr& extent) {
  const Expr step = tame(slice.step);
  builder.require(~equal(step, 0), "a step is 0");
  const Expr start = wrap_negative(tame(slice.start), extent);
  const Expr end = wrap_negative(tame(slice.end), extent);
  const Expr stop = min(end, extent);
  const Expr last = clamp(start, 0, extent - 1);
  const Expr ascends = less(0, step);
  Expr distance = select(ascends, min(stop - start, stop), last - max(end, -1));
  // x[i : i + k] has at most k elements wherever i lies, which the bounds above do not show.
  const std::optional<int64_t> width = (tame(slice.end) - tame(slice.start)).as_integer();
  if (is_true(ascends) && !slice.start.as_integer() && width.value_or(-1) >= 0) {
    distance = min(distance, *width);
  }
  return {select(ascends, max(start, 0), last), ceil_div(max(distance, 0), max(step, -step)), step};
}

// Checks the extents that were read at run time, and works out one that turns out to be -1.
Shape settle_unchecked(const Tensor& x, const Shape& given) {
  const auto require = [&](const Expr& condition) {
    x.builder().require(condition, "cannot reshape {} to {}", {x.shape(), given});
  };
  const Expr count = ir::element_count(x.shape());
  const auto is_rest = [](const Expr& extent) {
    return extent == -1 || is_unchecked(extent) ? equal(extent, -1) : ir::boolean(false);
  };
  // This saturates, so that no product that wraps can seem to fit.
  Expr product = 1;
  Expr rests = 0;
  Expr has_zero = ir::boolean(false);
  for (const Expr& extent : given) {
    require(less_equal(0, extent) | is_rest(extent));
    product = min(product * clamp(extent, 1, count + 1), count + 1);
    rests = rests + cast(ElementType::kI64, is_rest(extent));
    has_zero = has_zero | equal(extent, 0);
  }
  const Expr rest = floor_div(count, product);
  require(less_equal(rests, select(has_zero, 0, 1)) &
          (less(0, rest) | has_zero | (equal(rests, 1) & equal(count, 0))));
  const bool rest_is_constant = std::ranges::count(given, Expr(-1)) > 0;
  Shape shape = given;
  for (Expr& extent : shape) {
    const Expr stated = is_unchecked(extent) ? max(extent, 0) : extent;
    extent = rest_is_constant && extent != -1 ? stated : select(is_rest(extent), rest, stated);
  }
  return shape;
}

// Margins for every axis, or nothing if all are 0.
std::vector<Margins> margins_of(const Tensor& x, std::span<const Margins> last) {
  PLAIT_ASSERT(last.size() <= x.shape().size());
  const auto is_none = [](const Margins& m) { return m.before == 0 && m.after == 0; };
  if (std::ranges::all_of(last, is_none)) return {};
  std::vector<Margins> margins(x.rank() - last.size());
  margins.insert(margins.end(), last.begin(), last.end());
  return margins;
}

Shape padded_shape(const Tensor& x, std::span<const Margins> margins) {
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    check_magnitude(margins[axis].before);
    check_magnitude(margins[axis].after);
    shape.push_back(x.extent(axis) + margins[axis].before + margins[axis].after);
    if (is_true(less_equal(0, margins[axis].before + margins[axis].after))) continue;
    x.builder().require(less_equal(0, shape.back()), "cropping leaves {} on axis {} of {}",
                        {shape.back(), axis, x.shape()});
    shape.back() = checked_shape(x.builder(), {shape.back()})[0];
  }
  return shape;
}

Expr fold_into(const Expr& position, const Expr& extent, Border border) {
  const Expr last = extent - 1;
  if (border == Border::kEdge) return clamp(position, 0, last);
  if (border == Border::kWrap) return mod(position, extent);
  const bool reflects_once = is_true(less_equal(-last, position) & less_equal(position, 2 * last));
  const Expr phase = reflects_once ? max(position, -position) : mod(position, max(2 * last, 1));
  return min(phase, 2 * last - phase);
}

}  // namespace

Axes axes_between(int first, int end) {
  Axes axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::vector<bool> mark_axes(const Axes& axes, int rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) {
    if (marked[axis_within(axis, rank)]) reject("axis {} is given twice", axis);
    marked[axis_within(axis, rank)] = true;
  }
  return marked;
}

Tensor reshape(const Tensor& x, Shape shape) {
  Builder& builder = x.builder();
  const Shape given = shape;
  const auto require = [&](const Expr& condition) {
    builder.require(condition, "cannot reshape {} to {}", {x.shape(), given});
  };
  if (std::ranges::any_of(shape, is_unchecked)) shape = settle_unchecked(x, shape);
  const auto rest = std::ranges::find(shape, Expr(-1));
  if (rest != shape.end()) *rest = 1;
  for (const Expr& extent : shape) {
    if (std::ranges::count(x.shape(), extent) == 0) require(less_equal(0, extent));
  }
  if (rest != shape.end()) {
    require(ir::boolean(ir::element_count(shape) != 0));
    *rest = quotient_of(x.shape(), shape);
  }
  if (shape == x.shape()) return x;
  require(equal(ir::element_count(shape), ir::element_count(x.shape())));
  if (ir::element_count(shape) == 0) return full(builder, shape, ir::number(x.element(), 0));
  return builder.compute(shape,
                         [&](const Index& i) { return x(reshaped_index(x.shape(), shape, i)); });
}

Tensor flattened(const Tensor& x) { return reshape(x, {ir::element_count(x.shape())}); }

Tensor squeeze(const Tensor& x, const Axes& axes) {
  if (axes.empty()) return x;
  const std::vector<bool> dropped = mark_axes(axes, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (dropped[axis]) {
      x.builder().require(equal(x.extent(axis), 1), "cannot squeeze axis {} of {}",
                          {axis, x.shape()});
    } else {
      shape.push_back(x.extent(axis));
    }
  }
  return x.builder().compute(shape, [&](const Index& i) {
    Index source;
    auto next = i.begin();
    for (const bool is_dropped : dropped) source.push_back(is_dropped ? Expr(0) : *next++);
    return x(source);
  });
}

Tensor unsqueeze(const Tensor& x, const Axes& axes) {
  if (axes.empty()) return x;
  const std::vector<bool> added = mark_axes(axes, x.rank() + static_cast<int>(axes.size()));
  Shape shape;
  auto next = x.shape().begin();
  for (const bool is_added : added) shape.push_back(is_added ? Expr(1) : *next++);
  return x.builder().compute(shape, [&](const Index& i) {
    Index source;
    for (size_t axis = 0; axis < i.size(); ++axis) {
      if (!added[axis]) source.push_back(i[axis]);
    }
    return x(source);
  });
}

Tensor align_with(const Tensor& vector, const Tensor& target, int64_t axis) {
  const Expr& extent = target.extent(axis);
  vector.builder().require(
      vector.rank() == 1 ? equal(vector.extent(0), extent) : ir::boolean(false),
      "expected a vector for axis {} of {}, got {}", {axis, target.shape(), vector.shape()});
  const Shape shape = with(Shape(target.rank() - target.axis(axis), 1), 0, extent);
  if (shape == vector.shape()) return vector;
  return vector.builder().compute(shape, [&](const Index& i) { return vector({i[0]}); });
}

Tensor transpose(const Tensor& x, const Axes& order) {
  x.builder().require(equal(order.size(), x.rank()), "{} is not an order for the axes of {}",
                      {Shape(order.begin(), order.end()), x.shape()});
  mark_axes(order, x.rank());
  if (order == axes_between(0, x.rank())) return x;
  Shape shape;
  for (const int64_t axis : order) shape.push_back(x.extent(axis));
  return x.builder().compute(shape, [&](const Index& i) {
    Index source(i.size());
    for (size_t axis = 0; axis < i.size(); ++axis) source[x.axis(order[axis])] = i[axis];
    return x(source);
  });
}

Tensor swap_axes(const Tensor& x, int64_t first, int64_t second) {
  Axes order = axes_between(0, x.rank());
  std::swap(order[x.axis(first)], order[x.axis(second)]);
  return transpose(x, order);
}

Tensor move_axis_first(const Tensor& x, int64_t axis) {
  Axes order = axes_between(0, x.rank());
  const auto moved = order.begin() + x.axis(axis);
  std::rotate(order.begin(), moved, moved + 1);
  return transpose(x, order);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (shape == x.shape()) return x;
  require_broadcast(x.builder(), x.shape(), shape);
  return x.builder().compute(
      shape, [&](const Index& i) { return x(broadcast_index(x.shape(), shape, i)); });
}

Tensor tile(const Tensor& x, Exprs repeats) {
  if (repeats.size() != x.shape().size()) {
    reject("expected {} repeats, got {}", x.rank(), repeats.size());
  }
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.builder().require(less_equal(0, repeats[axis]), "cannot repeat {} times", {repeats[axis]});
    check_magnitude(x.extent(axis), repeats[axis]);
    shape.push_back(x.extent(axis) * checked_shape(x.builder(), {repeats[axis]})[0]);
  }
  return x.builder().compute(shape, [&](Index i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (repeats[axis] != 1) i[axis] = mod(i[axis], x.extent(axis));
    }
    return x(std::move(i));
  });
}

Tensor slice(const Tensor& x, std::span<const Slice> slices) {
  Axes axes;
  for (const Slice& one : slices) axes.push_back(one.axis);
  mark_axes(axes, x.rank());
  Shape shape = x.shape();
  std::vector<Run> runs(x.rank());
  for (const Slice& one : slices) {
    const int axis = x.axis(one.axis);
    runs[axis] = run_of(x.builder(), one, x.extent(axis));
    shape[axis] = runs[axis].count;
  }
  return x.builder().compute(shape, [&](Index i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      i[axis] = runs[axis].first + i[axis] * runs[axis].step;
    }
    return x(std::move(i));
  });
}

Tensor narrow(const Tensor& x, int64_t axis, const Expr& start, const Expr& count) {
  if (start == 0 && count == x.extent(axis)) return x;
  const int along = x.axis(axis);
  return x.builder().compute(with(x.shape(), along, count),
                             [&](const Index& i) { return x(with(i, along, start + i[along])); });
}

std::vector<Tensor> split(const Tensor& x, int64_t axis, const Shape& sizes) {
  const auto require = [&](const Expr& condition) {
    x.builder().require(condition, "cannot split axis {} of {} into {}", {axis, x.shape(), sizes});
  };
  std::vector<Tensor> parts;
  Expr start = 0;
  for (const Expr& size : sizes) {
    require(less_equal(0, size));
    parts.push_back(narrow(x, axis, start, is_unchecked(size) ? max(size, 0) : size));
    start = start + size;
  }
  require(equal(start, x.extent(axis)));
  return parts;
}

Tensor concatenate(std::span<const Tensor> parts, int64_t axis) {
  const Tensor& first = parts.front();
  Builder& builder = first.builder();
  const int along = first.axis(axis);
  Shape shape = with(first.shape(), along, 0);
  std::vector<Tensor> filled;
  std::vector<Expr> starts;
  for (const Tensor& part : parts) {
    const auto require = [&](const Expr& condition) {
      builder.require(condition, "cannot join {} and {} along axis {}",
                      {first.shape(), part.shape(), axis});
    };
    check_same_element(first, part);
    require(equal(part.rank(), first.rank()));
    for (int other = 0; other < first.rank(); ++other) {
      if (other == along) continue;
      require(equal(part.extent(other), shape[other]));
      shape[other] = simpler(shape[other], part.extent(other));
    }
    if (part.extent(along) == 0) continue;
    filled.push_back(part);
    starts.push_back(shape[along]);
    shape[along] = shape[along] + part.extent(along);
  }
  if (filled.empty()) return first;
  // Each part is an argument of the kernel, and GPUs limit those.
  constexpr size_t kMostParts = 64;
  if (filled.size() > kMostParts) {
    std::vector<Tensor> groups;
    for (size_t begin = 0; begin < filled.size(); begin += kMostParts) {
      groups.push_back(concatenate(
          std::span(filled).subspan(begin, std::min(kMostParts, filled.size() - begin)), axis));
    }
    return concatenate(groups, axis);
  }
  return builder.compute(shape, [&](const Index& i) {
    return choose(i[along], starts, [&](size_t n) {
      return filled[n](with(i, along, filled[n].extent(along) == 1 ? 0 : i[along] - starts[n]));
    });
  });
}

Tensor pad(const Tensor& x, std::span<const Margins> margins, const Expr& value) {
  const std::vector<Margins> all = margins_of(x, margins);
  if (all.empty()) return x;
  const Shape shape = padded_shape(x, all);
  if (ir::element_count(x.shape()) == 0) return full(x.builder(), shape, value);
  return x.builder().compute(shape, [&](Index i) {
    Expr inside = ir::boolean(true);
    for (int axis = 0; axis < x.rank(); ++axis) {
      i[axis] = i[axis] - all[axis].before;
      if (!is_true(less_equal(all[axis].before, 0))) inside = inside & less_equal(0, i[axis]);
      if (!is_true(less_equal(all[axis].after, 0))) inside = inside & less(i[axis], x.extent(axis));
    }
    return if_else(inside, x(std::move(i)), value);
  });
}

Tensor pad(const Tensor& x, std::span<const Margins> margins, Border border) {
  const std::vector<Margins> all = margins_of(x, margins);
  if (all.empty()) return x;
  const Shape shape = padded_shape(x, all);
  return x.builder().compute(shape, [&](Index i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const auto& [before, after] = all[axis];
      const Expr only_crops = less_equal(before, 0) & less_equal(after, 0);
      i[axis] = i[axis] - before;
      if (is_true(only_crops)) continue;
      // Cropping comes first, and the border is made of what it leaves.
      const Expr first = max(-before, 0);
      const Expr kept = x.extent(axis) - first - max(-after, 0);
      x.builder().require(only_crops | less(0, kept), "axis {} of {} has no element to pad with",
                          {axis, x.shape()});
      i[axis] = first + fold_into(i[axis] - first, kept, border);
    }
    return x(std::move(i));
  });
}

}  // namespace plait::compiler::compose
