#include "compiler/import/compose/grid_sample.h"

#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"

namespace plait::compiler::compose {
namespace {

// Mirrors `at` in both ends of a stretch until it lies between them.
Expr mirror_into(const Expr& at, const Expr& low, const Expr& width) {
  const Expr period = width + width;
  const Expr offset = abs(at - low);
  const Expr phase = offset - floor(offset / period) * period;
  return select(less(like(at, 0), width), low + min(phase, period - phase), like(at, 0));
}

Expr within_border(const Expr& at, const Expr& extent, std::optional<Border> border,
                   bool aligns_corners) {
  const Expr last = cast(at.type(), extent - 1);
  if (!border) return at;
  if (border == Border::kEdge) return clamp(at, like(at, 0), last);
  return aligns_corners ? mirror_into(at, like(at, 0), last)
                        : mirror_into(at, like(at, -0.5), last + like(at, 1));
}

}  // namespace

Tensor grid_sample(const Tensor& x, const Tensor& points, Filter filter,
                   std::optional<Border> border, bool aligns_corners) {
  const int rank = x.rank() - 2;
  x.builder().require(equal(points.rank(), x.rank()) & equal(points.extent(-1), rank) &
                          equal(points.extent(0), x.extent(0)),
                      "a grid of shape {} does not fit {}", {points.shape(), x.shape()});
  const ElementType real = working_type(points.element());
  const int64_t taps = filter == Filter::kNearest ? 1 : filter == Filter::kLinear ? 2 : 4;
  const auto term = [&](const Index& i, const Index& tap) {
    Index source = {i[0], i[1]};
    Expr inside = ir::boolean(true);
    Expr weight = ir::number(real, 1);
    for (int axis = 0; axis < rank; ++axis) {
      const Expr& extent = x.extent(2 + axis);
      const Expr point = cast(real, points(join({{i[0]}}, from(i, 2), {{rank - 1 - axis}})));
      const Expr half = like(point, 0.5);
      const Expr fraction = (point + like(point, 1)) * half;
      Expr at =
          aligns_corners ? fraction * cast(real, extent - 1) : fraction * cast(real, extent) - half;
      // Further out all taps read the edge, and far out a float cannot tell them apart.
      if (border == Border::kEdge) at = clamp(at, like(at, -2), cast(real, extent + 1));
      const Expr place = taps == 1 ? round(at) : floor(at) + cast(real, tap[axis] - (taps / 2 - 1));
      if (taps > 1) weight = weight * filter_weight({.filter = filter}, abs(at - place));
      const Expr moved = within_border(place, extent, border, aligns_corners);
      source.push_back(cast(ElementType::kI64, moved));
      inside = inside & is_within(source.back(), extent);
    }
    return if_else(inside, cast(real, x(source)) * weight, like(weight, 0));
  };
  const Shape shape = join(before(x.shape(), 2), from(points.shape(), 1).first(rank));
  return cast(x.element(), x.builder().reduce(shape, ir::Combiner::kSum, Shape(rank, taps), term));
}

Tensor affine_grid(const Tensor& transforms, const Shape& extents, bool aligns_corners) {
  const int rank = static_cast<int>(extents.size());
  const Tensor matrices = widen(broadcast_to(transforms, {transforms.extent(0), rank, rank + 1}));
  const Shape shape = join({{transforms.extent(0)}}, extents, {{rank}});
  return transforms.builder().compute(shape, [&](const Index& i) {
    Expr total = matrices({i[0], i.back(), rank});
    for (int axis = 0; axis < rank; ++axis) {
      const Expr& extent = extents[axis];
      const Expr doubled = cast(total.type(), 2 * i[1 + axis] + (aligns_corners ? 0 : 1));
      const Expr length = cast(total.type(), aligns_corners ? max(extent - 1, 1) : extent);
      total =
          total + matrices({i[0], i.back(), rank - 1 - axis}) * (doubled / length - like(total, 1));
    }
    return cast(transforms.element(), total);
  });
}

}  // namespace plait::compiler::compose
