#include "compiler/import/compose/windows.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"

namespace plait::compiler::compose {
namespace {

using ir::Combiner;

// The batch and the channels.
constexpr int kLeadingAxes = 2;

void check_window(const Tensor& x, const Window& window) {
  x.builder().require(equal(window.axes.size() + kLeadingAxes, x.rank()),
                      "a window of rank {} does not fit {}", {window.axes.size(), x.shape()});
  for (const WindowAxis& axis : window.axes) {
    x.builder().require(less(0, axis.size), "the window has the extent {}", {axis.size});
    if (std::min(axis.stride, axis.dilation) < 1 ||
        std::max(axis.stride, axis.dilation) > INT32_MAX) {
      reject("strides and dilations must be positive 32-bit numbers, not {} and {}", axis.stride,
             axis.dilation);
    }
  }
}

// A window laid over the spatial axes of a tensor.
class Sweep {
 public:
  Sweep(const Tensor& x, const Window& window) : axes_(window.axes) {
    check_window(x, window);
    for (size_t n = 0; n < axes_.size(); ++n) {
      const WindowAxis& axis = axes_[n];
      const Expr& extent = x.extent(kLeadingAxes + n);
      const auto shortfall = [&](const Expr& count) {
        return (count - 1) * axis.stride + axis.span() - extent;
      };
      Margins margins = axis.margins;
      Expr count;
      if (window.padding == Padding::kGiven) {
        const Expr travel = extent + margins.before + margins.after - axis.span();
        count = window.overhangs ? min(ceil_div(travel, axis.stride) + 1,
                                       ceil_div(extent + margins.before, axis.stride))
                                 : floor_div(travel, axis.stride) + 1;
        x.builder().require(less_equal(window.may_be_empty ? 0 : 1, count),
                            "a window of {} does not fit axis {} of {}",
                            {axis.span(), kLeadingAxes + n, x.shape()});
      } else {
        count = ceil_div(extent, axis.stride);
        margins = split_margin(max(shortfall(count), 0), window.padding);
      }
      stated.push_back(margins);
      if (window.overhangs) margins.after = max(margins.after, shortfall(count) - margins.before);
      reached.push_back(margins);
      positions.push_back(count);
      taps.push_back(axis.size);
    }
  }

  // The spatial index, in the padded tensor, of one tap at one position.
  Index at(Exprs position, Exprs tap) const {
    Index index;
    for (size_t n = 0; n < axes_.size(); ++n) {
      index.push_back(position[n] * axes_[n].stride + tap[n] * axes_[n].dilation);
    }
    return index;
  }

  // Combines each window of `padded`, which has any leading axes.
  Tensor reduce(const Tensor& padded, Combiner combiner) const {
    const size_t leading = padded.rank() - axes_.size();
    return padded.builder().reduce(
        join(before(padded.shape(), leading), positions), combiner, taps,
        [&](const Index& i, const Index& k) {
          return padded(join(before(i, leading), at(from(i, leading), k)));
        });
  }

  Shape positions;
  Shape taps;
  std::vector<Margins> stated;
  // The same, with the overhang.
  std::vector<Margins> reached;

 private:
  std::vector<WindowAxis> axes_;
};

// `channels` is how many the weights expect of `x`.
void check_weights(const Tensor& x, const Tensor& weights, int64_t groups, const Expr& channels) {
  if (groups < 1) reject("the number of groups must be positive, not {}", groups);
  x.builder().require(equal(weights.rank(), x.rank()) & equal(x.extent(1), channels) &
                          equal(mod(weights.extent(0), groups), 0),
                      "weights of shape {} in {} groups do not fit {}",
                      {weights.shape(), groups, x.shape()});
}

// The weights of the plain convolution whose output channels are [group, phase..., channel], where
// a phase is an output position modulo the stride.
Tensor weights_by_phase(const Tensor& weights, const Window& window, int64_t groups,
                        const Shape& phases, const Shape& taps) {
  const Expr inputs = floor_div(weights.extent(0), groups);
  const Shape outputs = join({{groups}}, phases, {{weights.extent(1)}});
  const Shape shape = join({{ir::element_count(outputs), inputs}}, taps);
  return weights.builder().compute(shape, [&](const Index& i) {
    const Index output = ir::unflatten_index(outputs, i[0]);
    Index source = {output[0] * inputs + i[1], output.back()};
    Expr exists = ir::boolean(true);
    for (size_t n = 0; n < taps.size(); ++n) {
      const WindowAxis& axis = window.axes[n];
      const Expr offset = (taps[n] - 1 - i[2 + n]) * axis.stride + output[1 + n];
      exists = exists & less(offset, axis.span()) & equal(mod(offset, axis.dilation), 0);
      source.push_back(floor_div(offset, axis.dilation));
    }
    return if_else(exists, weights(source), ir::number(weights.element(), 0));
  });
}

Tensor convolve_in(ElementType type, const Tensor& x, const Tensor& weights, const Window& window,
                   int64_t groups, const Expr& padding) {
  const Expr& inputs = weights.extent(1);
  check_weights(x, weights, groups, inputs * groups);
  const Sweep sweep(x, window);
  const Tensor padded = pad(x, sweep.reached, padding);
  const Expr outputs = floor_div(weights.extent(0), groups);
  const Shape channels = groups == 1 ? Shape{outputs} : Shape{groups, outputs};
  const auto term = [&](const Index& i, const Index& k) {
    const Expr group = groups == 1 ? 0 : i[1];
    const Index spatial = sweep.at(from(i, 1 + channels.size()), from(k, 1));
    return cast(type, padded(join({{i[0], group * inputs + k[0]}}, spatial))) *
           cast(type, weights(join({{group * outputs + i[channels.size()]}}, k)));
  };
  const Tensor sums = x.builder().reduce(join({{x.extent(0)}}, channels, sweep.positions),
                                         Combiner::kSum, join({{inputs}}, sweep.taps), term);
  const Shape shape = join({{x.extent(0), weights.extent(0)}}, sweep.positions);
  return reshape(sums, shape);
}

}  // namespace

Margins split_margin(const Expr& total, Padding padding) {
  const Expr half = floor_div(total, 2);
  return padding == Padding::kSameUpper ? Margins{half, total - half} : Margins{total - half, half};
}

Tensor convolve(const Tensor& x, const Tensor& weights, const Window& window, int64_t groups) {
  check_same_element(x, weights);
  const Tensor filter = widen(weights);
  const ElementType type = filter.element();
  return cast(x.element(),
              convolve_in(type, widen(x), filter, window, groups, ir::number(type, 0)));
}

Tensor convolve_bytes(const Tensor& x, const Tensor& weights, const Window& window, int64_t groups,
                      const Expr& padding) {
  return convolve_in(ElementType::kI32, x, weights, window, groups, padding);
}

// Each phase of the result is a plain convolution with a part of the weights. This spends no work
// on the zeros that spreading the input out by the stride would put in.
Tensor convolve_transposed(const Tensor& x, const Tensor& weights, const Window& window,
                           int64_t groups) {
  check_weights(x, weights, groups, weights.extent(0));
  check_window(x, window);
  Window plain;
  Shape phases;
  Shape taps;
  Shape shape = {x.extent(0), weights.extent(1) * groups};
  std::vector<Margins> margins;
  for (const WindowAxis& axis : window.axes) {
    const Expr size = ceil_div(axis.span(), axis.stride);
    plain.axes.push_back({.size = size, .margins = {size - 1, size - 1}});
    phases.emplace_back(axis.stride);
    taps.push_back(size);
    shape.push_back((x.extent(shape.size()) - 1) * axis.stride + axis.span());
    margins.push_back({-axis.margins.before, -axis.margins.after});
  }
  const Tensor by_phase =
      convolve(x, weights_by_phase(weights, window, groups, phases, taps), plain, groups);
  const Tensor whole = x.builder().compute(shape, [&](Index i) {
    const Index channel = ir::unflatten_index(Shape{groups, weights.extent(1)}, i[1]);
    Expr phase = channel[0];
    for (size_t n = 0; n < phases.size(); ++n) {
      Expr& position = i[kLeadingAxes + n];
      phase = phase * phases[n] + mod(position, phases[n]);
      position = floor_div(position, phases[n]);
    }
    i[1] = phase * weights.extent(1) + channel[1];
    return by_phase(std::move(i));
  });
  return pad(whole, margins, ir::number(x.element(), 0));
}

Tensor convolve_deformed(const Tensor& x, const Tensor& weights, const Tensor& offsets,
                         const Tensor* gains, const Window& window, int64_t groups,
                         int64_t offset_groups) {
  check_same_element(x, weights);
  check_weights(x, weights, groups, weights.extent(1) * groups);
  if (offset_groups < 1) reject("offset_group must be positive, not {}", offset_groups);
  x.builder().require(equal(mod(x.extent(1), offset_groups), 0), "{} offset groups do not fit {}",
                      {offset_groups, x.shape()});
  const Sweep sweep(x, window);
  const int rank = static_cast<int>(sweep.taps.size());
  const Expr taps = ir::element_count(sweep.taps);
  const auto by_tap = [&](const Tensor& given, int each) {
    return broadcast_to(widen(given),
                        join({{x.extent(0), offset_groups * taps * each}}, sweep.positions));
  };
  const Tensor wide = widen(x);
  const Tensor shifts = by_tap(offsets, rank);
  const auto term = [&](const Index& i, const Index& corner) {
    const Exprs position = from(i, 3);
    const Expr tap = floor_div(i[1], floor_div(x.extent(1), offset_groups)) * taps + i[2];
    Index source = join(before(i, 2), sweep.at(position, ir::unflatten_index(sweep.taps, i[2])));
    Expr inside = ir::boolean(true);
    Expr weight = ir::number(wide.element(), 1);
    if (gains) weight = by_tap(*gains, 1)(join({{i[0], tap}}, position));
    for (int n = 0; n < rank; ++n) {
      Expr& along = source[kLeadingAxes + n];
      const Expr at = cast(wide.element(), along - sweep.stated[n].before) +
                      shifts(join({{i[0], tap * rank + n}}, position));
      const Expr place = floor(at) + cast(wide.element(), corner[n]);
      weight = weight * (like(at, 1) - abs(at - place));
      along = cast(ElementType::kI64, place);
      inside = inside & is_within(along, x.extent(kLeadingAxes + n));
    }
    return if_else(inside, wide(source) * weight, like(weight, 0));
  };
  const Tensor samples = x.builder().reduce(join(before(x.shape(), 2), {{taps}}, sweep.positions),
                                            Combiner::kSum, Shape(rank, 2), term);
  const Tensor columns =
      reshape(samples, join({{x.extent(0), x.extent(1) * taps}}, sweep.positions));
  const Shape flat = join({{weights.extent(0), weights.extent(1) * taps}}, Shape(rank, 1));
  const Window point{std::vector<WindowAxis>(rank, {.size = 1})};
  return cast(x.element(), convolve(columns, reshape(widen(weights), flat), point, groups));
}

// Each element looks only at the positions that may cover it.
Tensor overlap_add(const Tensor& patches, const Shape& extents, const Window& window) {
  Builder& builder = patches.builder();
  const auto require = [&](const Expr& condition) {
    builder.require(condition, "patches of shape {} do not fit an image of {}",
                    {patches.shape(), extents});
  };
  require(equal(patches.rank(), 3));
  const Tensor wide = widen(patches);
  const Expr zero = ir::number(wide.element(), 0);
  const Sweep sweep(full(builder, join({{1, 1}}, extents), zero), window);
  const Expr taps = ir::element_count(sweep.taps);
  require(equal(mod(patches.extent(1), taps), 0) &
          equal(patches.extent(2), ir::element_count(sweep.positions)));
  Shape covers;
  for (const WindowAxis& axis : window.axes) covers.push_back(ceil_div(axis.span(), axis.stride));
  const auto term = [&](const Index& i, const Index& k) {
    Index position;
    Index tap;
    Expr exists = ir::boolean(true);
    for (size_t n = 0; n < k.size(); ++n) {
      const WindowAxis& axis = window.axes[n];
      const Expr at = i[kLeadingAxes + n] + sweep.stated[n].before;
      const Expr offset = mod(at, axis.stride) + k[n] * axis.stride;
      position.push_back(floor_div(at, axis.stride) - k[n]);
      tap.push_back(floor_div(offset, axis.dilation));
      exists = exists & is_within(position[n], sweep.positions[n]) & less(offset, axis.span()) &
               equal(mod(offset, axis.dilation), 0);
    }
    const Expr row = i[1] * taps + ir::flatten_index(sweep.taps, tap);
    return if_else(exists, wide({i[0], row, ir::flatten_index(sweep.positions, position)}), zero);
  };
  const Shape shape = join({{patches.extent(0), floor_div(patches.extent(1), taps)}}, extents);
  return cast(patches.element(), builder.reduce(shape, Combiner::kSum, covers, term));
}

Tensor pool(const Tensor& x, const Window& window, Combiner combiner) {
  const Sweep sweep(x, window);
  return sweep.reduce(pad(x, sweep.reached, identity_of(combiner, x.element())), combiner);
}

Tensor average_pool(const Tensor& x, const Window& window, bool counts_padding) {
  const Sweep sweep(x, window);
  const Tensor sums = pool(widen(x), window, Combiner::kSum);
  Shape counted(x.shape().begin() + kLeadingAxes, x.shape().end());
  std::vector<Margins> rest = sweep.reached;
  for (size_t n = 0; counts_padding && n < rest.size(); ++n) {
    counted[n] = counted[n] + sweep.stated[n].before + sweep.stated[n].after;
    rest[n] = {0, rest[n].after - sweep.stated[n].after};
  }
  const Tensor ones = full(x.builder(), counted, ir::number(sums.element(), 1));
  const Tensor mask = pad(ones, rest, ir::number(sums.element(), 0));
  const Tensor counts =
      mask.id() == ones.id()
          ? full(x.builder(), {}, cast(sums.element(), ir::element_count(sweep.taps)))
          : sweep.reduce(mask, Combiner::kSum);
  return cast(x.element(), sums / counts);
}

Tensor positions_of_peaks(const Tensor& x, const Window& window, const Tensor& peaks) {
  const Sweep sweep(x, window);
  const auto candidate = [&](const Index& i, const Index& k) {
    Index source = join(before(i, kLeadingAxes), sweep.at(from(i, kLeadingAxes), k));
    Expr inside = ir::boolean(true);
    for (int axis = kLeadingAxes; axis < x.rank(); ++axis) {
      source[axis] = source[axis] - sweep.reached[axis - kLeadingAxes].before;
      inside = inside & is_within(source[axis], x.extent(axis));
    }
    const Expr is_peak = equal(x(source), peaks(i)) | is_nan(x(source));
    return if_else(inside, select(is_peak, ir::flatten_index(x.shape(), source), INT64_MAX),
                   INT64_MAX);
  };
  return x.builder().reduce(peaks.shape(), Combiner::kMin, sweep.taps, candidate);
}

}  // namespace plait::compiler::compose
