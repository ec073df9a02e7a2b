#include "compiler/import/compose/regions.h"

#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/reductions.h"

namespace plait::compiler::compose {
namespace {

// Bins of real detectors span a few pixels.
constexpr int64_t kTypicalSamples = 4;

// The pixels that bins read along one axis of the image.
struct BinTaps {
  // [region, bin, tap]. A bin that has fewer taps than others ends in -1.
  Tensor positions;
  std::optional<Tensor> weights;
};

void check_regions(const Tensor& x, const Regions& regions) {
  const auto require = [&](const Expr& condition) {
    x.builder().require(condition, "regions of shape {} with batch indices {} do not fit {}",
                        {regions.corners.shape(), regions.images.shape(), x.shape()});
  };
  require(ir::boolean(x.rank() == 4 && regions.corners.rank() == 2 && regions.images.rank() == 1));
  require(equal(regions.corners.extent(1), 4) &
          equal(regions.corners.extent(0), regions.images.extent(0)) & less(0, x.extent(2)) &
          less(0, x.extent(3)));
  if (std::min(regions.bins[0], regions.bins[1]) < 1) {
    reject("cannot pool into {} by {} bins", regions.bins[0], regions.bins[1]);
  }
}

// Where a region starts (0) or ends (1) along the height (0) or the width (1).
Expr edge_of(const Regions& regions, const Expr& region, int axis, int end) {
  const Expr corner = regions.corners({region, 2 * end + 1 - axis});
  const Expr wide = cast(working_type(corner.type()), corner);
  return wide * like(wide, regions.scale);
}

Expr most_of(const Tensor& counts) {
  const Tensor most = reduce(counts, axes_between(0, counts.rank()), ir::Combiner::kMax);
  return counts.builder().read(most.item(), {1, ir::kDefaultMaxExtent}, kTypicalSamples);
}

// A bin without taps gives 0.
Tensor combine_taps(const Tensor& x, const Regions& regions, const std::array<BinTaps, 2>& taps,
                    ir::Combiner combiner) {
  Builder& builder = x.builder();
  const Tensor wide = widen(x);
  const auto term = [&](const Index& i, const Index& k) {
    Index source = {cast(ElementType::kI64, regions.images({i[0]})), i[1]};
    Expr exists = ir::boolean(true);
    Expr weight = ir::number(wide.element(), 1);
    for (int axis = 0; axis < 2; ++axis) {
      const Index tap = {i[0], i[2 + axis], k[axis]};
      source.push_back(taps[axis].positions(tap));
      exists = exists & less_equal(0, source.back());
      if (taps[axis].weights) weight = weight * cast(weight.type(), (*taps[axis].weights)(tap));
    }
    const Expr none =
        select(equal(k[0] + k[1], 0), like(weight, 0), identity_of(combiner, weight.type()));
    return builder.checked(is_within(source[0], x.extent(0)),
                           if_else(exists, wide(source) * weight, none),
                           "a batch index is out of range");
  };
  const Shape shape = {regions.corners.extent(0), x.extent(1), regions.bins[0], regions.bins[1]};
  const Shape extents = {taps[0].positions.extent(2), taps[1].positions.extent(2)};
  return cast(x.element(), builder.reduce(shape, combiner, extents, term));
}

// Each sample has two taps.
BinTaps interpolating_taps(const Tensor& x, const Regions& regions, const RegionSampling& sampling,
                           int axis) {
  Builder& builder = x.builder();
  const Expr& extent = x.extent(2 + axis);
  const auto edge = [&](const Expr& region, int end) {
    const Expr at = edge_of(regions, region, axis, end);
    return sampling.from_edge ? at - like(at, 0.5) : at;
  };
  const auto bin_size = [&](const Expr& region) {
    const Expr size = edge(region, 1) - edge(region, 0);
    return (sampling.from_edge ? size : max(size, like(size, 1))) / like(size, regions.bins[axis]);
  };
  const Tensor counts = builder.compute({regions.corners.extent(0)}, [&](const Index& i) {
    return sampling.samples > 0 ? sampling.samples : cast(ElementType::kI64, ceil(bin_size(i[0])));
  });
  const Expr most = sampling.samples > 0 ? sampling.samples : most_of(counts);
  if (sampling.samples == 0) {
    builder.require(less_equal(most, 4 * extent + 256),
                    "a region has bins of {} pixels, far beyond an image of {}", {most, x.shape()});
  }

  const auto place = [&](const Index& i) {
    const Expr size = bin_size(i[0]);
    const auto real = [&](const Expr& value) { return cast(size.type(), value); };
    return edge(i[0], 0) + real(i[1]) * size +
           (real(floor_div(i[2], 2)) + like(size, 0.5)) * size / real(counts({i[0]}));
  };
  const auto inside = [&](const Expr& at) {
    return clamp(at, like(at, 0), cast(at.type(), extent - 1));
  };
  const Shape shape = {regions.corners.extent(0), regions.bins[axis], 2 * most};
  const Tensor positions = builder.compute(shape, [&](const Index& i) {
    const Expr low = clamp(cast(ElementType::kI64, inside(place(i))), 0, extent - 1);
    return select(less(floor_div(i[2], 2), counts({i[0]})), min(low + mod(i[2], 2), extent - 1),
                  -1);
  });
  const Tensor weights = builder.compute(shape, [&](const Index& i) {
    const Expr at = place(i);
    const Expr fraction = inside(at) - floor(inside(at));
    Expr weight = select(equal(mod(i[2], 2), 0), like(at, 1) - fraction, fraction);
    if (sampling.combiner == ir::Combiner::kSum) weight = weight / cast(at.type(), counts({i[0]}));
    return select(less(at, like(at, -1)) | less(cast(at.type(), extent), at), like(at, 0), weight);
  });
  return {positions, weights};
}

BinTaps covering_taps(const Tensor& x, const Regions& regions, int axis) {
  Builder& builder = x.builder();
  const auto pixel = [&](const Expr& region, int end) {
    const Expr at = edge_of(regions, region, axis, end);
    return sign(at) * floor(abs(at) + like(at, 0.5));
  };
  const auto boundary = [&](const Index& i, int end) {
    const Expr first = pixel(i[0], 0);
    const Expr one = like(first, 1);
    const Expr size = max(pixel(i[0], 1) - first + one, one) / like(first, regions.bins[axis]);
    const Expr offset = cast(first.type(), i[1] + end) * size;
    return clamp(cast(ElementType::kI64, first + (end == 0 ? floor(offset) : ceil(offset))), 0,
                 x.extent(2 + axis));
  };
  const Shape bins = {regions.corners.extent(0), regions.bins[axis]};
  const Expr most = most_of(
      builder.compute(bins, [&](const Index& i) { return boundary(i, 1) - boundary(i, 0); }));
  return {builder.compute(join(bins, {{most}}), [&](const Index& i) {
    const Expr position = boundary(i, 0) + i[2];
    return select(less(position, boundary(i, 1)), position, -1);
  })};
}

}  // namespace

Tensor align_regions(const Tensor& x, const Regions& regions, const RegionSampling& sampling) {
  check_regions(x, regions);
  if (sampling.samples < 0 || sampling.samples > INT32_MAX) {
    reject("cannot take {} samples", sampling.samples);
  }
  const auto taps = [&](int axis) { return interpolating_taps(x, regions, sampling, axis); };
  return combine_taps(x, regions, {taps(0), taps(1)}, sampling.combiner);
}

Tensor max_pool_regions(const Tensor& x, const Regions& regions) {
  check_regions(x, regions);
  return combine_taps(x, regions, {covering_taps(x, regions, 0), covering_taps(x, regions, 1)},
                      ir::Combiner::kMax);
}

}  // namespace plait::compiler::compose
