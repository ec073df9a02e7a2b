#include "compiler/import/compose/resample.h"

#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/reductions.h"

namespace plait::compiler::compose {
namespace {

// Few taps are summed in the body, where they fuse like any elementwise work.
constexpr int64_t kMaxUnrolledTaps = 4;

Expr to_f32(const Expr& value) { return cast(ElementType::kF32, value); }
Expr f32(double value) { return ir::number(ElementType::kF32, value); }

// One axis of one resize.
class Resampler {
 public:
  Resampler(const Tensor& x, const ResampledAxis& target, const Sampling& sampling)
      : x_(x),
        target_(target),
        sampling_(sampling),
        axis_(x.axis(target.axis)),
        input_(x.extent(axis_)),
        shape_(with(x.shape(), axis_, target.extent)) {}

  Tensor resample() const {
    if (target_.extent == input_ && is_whole_multiple(1) && !is_cropped()) return x_;
    x_.builder().require(less(0, input_) | equal(target_.extent, 0),
                         "cannot resize the empty axis {} of {}", {axis_, x_.shape()});
    return sampling_.filter == Filter::kNearest ? nearest() : interpolated();
  }

  // Replaces what lies outside the input.
  Tensor fill_outside(const Tensor& result) const {
    if (!is_cropped()) return result;
    return result.builder().compute(result.shape(), [&](const Index& i) {
      const Expr at = coordinate(i[axis_]);
      return select(less(at, f32(0)) | less(to_f32(input_ - 1), at),
                    ir::number(result.element(), sampling_.outside_value), result(i));
    });
  }

 private:
  bool is_cropped() const {
    return sampling_.alignment == Alignment::kCrop &&
           (target_.start != f32(0) || target_.end != f32(1));
  }

  bool is_whole_multiple(const Expr& factor) const {
    const Expr from_extents = to_f32(target_.extent) / to_f32(input_);
    return target_.extent == input_ * factor &&
           (target_.scale == to_f32(factor) || target_.scale == from_extents);
  }

  Expr coordinate(const Expr& position) const {
    const Expr i = to_f32(position);
    const Expr last = to_f32(input_ - 1);
    const Expr steps = to_f32(max(target_.extent - 1, 1));
    const Expr is_single = equal(target_.extent, 1);
    Expr centre = (i + f32(0.5)) / target_.scale - f32(0.5);
    switch (sampling_.alignment) {
      case Alignment::kCentres: return centre;
      case Alignment::kCentresUnlessOne: return select(is_single, f32(0), centre);
      case Alignment::kCentresSymmetric:
        return centre + (to_f32(input_) - to_f32(target_.extent) / target_.scale) * f32(0.5);
      case Alignment::kCentresToOrigins: return (i + f32(0.5)) / target_.scale;
      case Alignment::kCorners: return i * last / steps;
      case Alignment::kOrigins: return i / target_.scale;
      case Alignment::kCrop:
        return select(is_single, f32(0.5) * (target_.start + target_.end) * last,
                      target_.start * last + i * (target_.end - target_.start) * last / steps);
    }
    PLAIT_UNREACHABLE();
  }

  Expr rounded(const Expr& at) const {
    // A scale such as 6 / 20 is rounded, so a tie can miss the middle by this much.
    constexpr double kTie = 1e-6;
    const Expr past_middle = at - floor(at) - f32(0.5);
    switch (sampling_.rounding) {
      case Rounding::kHalfDown: return floor(at) + to_f32(less(f32(kTie), past_middle));
      case Rounding::kHalfUp: return floor(at) + to_f32(less_equal(f32(-kTie), past_middle));
      case Rounding::kDown: return floor(at);
      case Rounding::kUp: return ceil(at);
      case Rounding::kUpIfShrinking:
        return select(less(target_.scale, f32(1)), ceil(at), floor(at));
    }
    PLAIT_UNREACHABLE();
  }

  Expr load(const Index& i, const Expr& position) const {
    return x_(with(i, axis_, clamp(position, 0, input_ - 1)));
  }

  // Whether enlarging by a whole factor repeats each element that often.
  bool repeats_evenly() const {
    if (sampling_.alignment == Alignment::kOrigins ||
        sampling_.alignment == Alignment::kCentresToOrigins) {
      return sampling_.rounding == Rounding::kDown ||
             sampling_.rounding == Rounding::kUpIfShrinking;
    }
    return sampling_.alignment != Alignment::kCorners && sampling_.alignment != Alignment::kCrop &&
           (sampling_.rounding == Rounding::kHalfDown || sampling_.rounding == Rounding::kHalfUp);
  }

  Tensor nearest() const {
    Builder& builder = x_.builder();
    const Expr factor = quotient_of({target_.extent}, {input_});
    if (factor.as_integer() > 0 && is_whole_multiple(factor) && repeats_evenly()) {
      return builder.compute(
          shape_, [&](const Index& i) { return x_(with(i, axis_, floor_div(i[axis_], factor))); });
    }
    const Tensor sources = builder.compute({target_.extent}, [&](const Index& i) {
      return cast(ElementType::kI64, rounded(coordinate(i[0])));
    });
    return builder.compute(shape_, [&](const Index& i) { return load(i, sources({i[axis_]})); });
  }

  // By how much distances shrink before they are weighed.
  Expr filter_scale() const {
    if (!sampling_.antialias) return f32(1);
    return select(less(f32(0), target_.scale), clamp(target_.scale, f32(0x1p-28), f32(1)), f32(1));
  }

  Tensor interpolated() const {
    Builder& builder = x_.builder();
    const Expr shrink = filter_scale();
    const Expr reach = builder.read(ceil(f32(sampling_.filter == Filter::kLinear ? 1 : 2) / shrink),
                                    {1, kAnyExtent.max}, kMaxUnrolledTaps);
    const Expr taps = 2 * reach;
    const Tensor firsts = builder.compute({target_.extent}, [&](const Index& i) {
      return cast(ElementType::kI64, floor(coordinate(i[0]))) - (reach - 1);
    });
    Tensor weights = builder.compute({taps, target_.extent}, [&](const Index& i) {
      const Expr source = firsts({i[1]}) + i[0];
      const Expr weight = filter_weight(sampling_, abs(to_f32(source) - coordinate(i[1])) * shrink);
      const Expr counts = is_within(source, input_) | ir::boolean(!sampling_.excludes_outside);
      return cast(x_.element(), select(counts, weight, f32(0)));
    });
    if (shrink != f32(1) || sampling_.excludes_outside) weights = weights / sum(weights, {0});

    const auto term = [&](const Index& i, const Index& tap) {
      return load(i, firsts({i[axis_]}) + tap[0]) * weights({tap[0], i[axis_]});
    };
    const int64_t count = taps.as_integer().value_or(INT64_MAX);
    if (count > kMaxUnrolledTaps) return builder.reduce(shape_, ir::Combiner::kSum, {taps}, term);
    return builder.compute(shape_, [&](const Index& i) {
      Expr total = term(i, {0});
      for (int64_t tap = 1; tap < count; ++tap) total = total + term(i, {tap});
      return total;
    });
  }

  Tensor x_;
  ResampledAxis target_;
  Sampling sampling_;
  int axis_;
  Expr input_;
  Shape shape_;
};

}  // namespace

Expr filter_weight(const Sampling& sampling, const Expr& distance) {
  const Expr& d = distance;
  const Expr one = like(d, 1);
  if (sampling.filter == Filter::kLinear) return relu(one - d);
  const double a = sampling.cubic_coefficient;
  const Expr near = (like(d, a + 2) * d - like(d, a + 3)) * d * d + one;
  const Expr far = ((like(d, a) * d - like(d, 5 * a)) * d + like(d, 8 * a)) * d - like(d, 4 * a);
  return select(less_equal(d, one), near, select(less(d, like(d, 2)), far, like(d, 0)));
}

Tensor resample(const Tensor& x, std::span<const ResampledAxis> axes, const Sampling& sampling) {
  const ElementType real = is_float(x.element()) ? working_type(x.element()) : ElementType::kF32;
  Tensor result = sampling.filter == Filter::kNearest ? x : cast(real, x);
  std::vector<Resampler> steps;
  // The last axis is the one read out of order, so it goes first, while enlarging has added no
  // rows.
  for (size_t n = axes.size(); n-- > 0;) {
    result = steps.emplace_back(result, axes[n], sampling).resample();
  }
  for (const Resampler& step : steps) result = step.fill_outside(result);
  // ONNX Runtime truncates the result of a plain linear filter, and rounds that of any other.
  const bool rounds = sampling.filter == Filter::kCubic || sampling.antialias;
  if (rounds && !is_float(x.element()) && is_float(result.element())) result = map(result, round);
  return cast(x.element(), result);
}

}  // namespace plait::compiler::compose
