#include "compiler/import/compose/reductions.h"

#include <limits>

#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/updates.h"

namespace plait::compiler::compose {
namespace {

using ir::Combiner;
using Formula = std::function<Expr(const Expr&)>;

// The axes of a shape, parted into those that are kept and those that are reduced.
class Parting {
 public:
  Parting(const Tensor& x, const Axes& axes)
      : is_reduced_(mark_axes(axes, x.rank())),
        kept_(pick(x.shape(), false)),
        reduced_(pick(x.shape(), true)) {}

  // Combines `term` of the elements of `x`, which has this shape.
  Tensor reduce(const Tensor& x, Combiner combiner, const Formula& term,
                const Formula& finish = nullptr) const {
    const auto at = [&](const Index& outer, const Index& inner) {
      const Expr element = x(merge(outer, inner));
      return term ? term(element) : element;
    };
    return x.builder().reduce(kept_, combiner, reduced_, at, finish);
  }

  // `formula` of each element of `x` and the element of `statistic` that it went into.
  Tensor combine(const Tensor& x, const Tensor& statistic,
                 const std::function<Expr(const Expr&, const Expr&)>& formula) const {
    return x.builder().compute(
        x.shape(), [&](const Index& i) { return formula(x(i), statistic(pick(i, false))); });
  }

  Expr average(const Expr& total) const {
    return total / cast(total.type(), ir::element_count(reduced_));
  }

  Index merge(const Index& outer, const Index& inner) const {
    Index index;
    auto next_outer = outer.begin();
    auto next_inner = inner.begin();
    for (const bool reduced : is_reduced_) index.push_back(reduced ? *next_inner++ : *next_outer++);
    return index;
  }

  const Shape& kept() const { return kept_; }

 private:
  std::vector<Expr> pick(Exprs list, bool reduced) const {
    std::vector<Expr> picked;
    for (size_t axis = 0; axis < list.size(); ++axis) {
      if (is_reduced_[axis] == reduced) picked.push_back(list[axis]);
    }
    return picked;
  }

  std::vector<bool> is_reduced_;
  Shape kept_;
  Shape reduced_;
};

// The type for a root or a logarithm of elements that may be integers.
ElementType real_type(ElementType type) {
  return is_float(type) ? working_type(type) : ElementType::kF64;
}

Tensor inverse_rms(const Parting& parting, const Tensor& x, double epsilon) {
  return parting.reduce(
      x, Combiner::kSum, [](const Expr& e) { return e * e; },
      [&](const Expr& total) {
        return like(total, 1) / sqrt(parting.average(total) + like(total, epsilon));
      });
}

Expr exp_of_difference(const Expr& a, const Expr& b) { return exp(a - b); }

}  // namespace

Tensor reduce(const Tensor& x, const Axes& axes, Combiner combiner) {
  const bool rounds = combiner == Combiner::kSum || combiner == Combiner::kProduct;
  return cast(x.element(), Parting(x, axes).reduce(rounds ? widen(x) : x, combiner, nullptr));
}

Tensor mean(const Tensor& x, const Axes& axes) {
  const Parting parting(x, axes);
  const auto average = [&](const Expr& total) { return parting.average(total); };
  // The sum may overflow a type that the mean fits.
  const bool is_narrow = !is_float(x.element()) && size_of(x.element()) < 8;
  const Tensor terms = is_narrow ? cast(ElementType::kI64, x) : widen(x);
  return cast(x.element(), parting.reduce(terms, Combiner::kSum, nullptr, average));
}

Tensor norm(const Tensor& x, const Axes& axes, int64_t p) {
  if (p < 1) reject("p must be positive, not {}", p);
  if (p == 1) return sum(map(x, abs), axes);
  const auto term = [&](const Expr& e) { return p == 2 ? e * e : pow(abs(e), like(e, p)); };
  const auto root = [&](const Expr& e) { return p == 2 ? sqrt(e) : pow(e, like(e, 1.0 / p)); };
  const Tensor real = cast(real_type(x.element()), x);
  return cast(x.element(), Parting(x, axes).reduce(real, Combiner::kSum, term, root));
}

Tensor log_sum_exp(const Tensor& x, const Axes& axes) {
  const Parting parting(x, axes);
  const Tensor real = cast(real_type(x.element()), x);
  // An infinite shift would give NaN where the result is that infinity.
  const Tensor shift = parting.reduce(real, Combiner::kMax, nullptr, [](const Expr& peak) {
    const Expr infinity = like(peak, std::numeric_limits<double>::infinity());
    return select(less(abs(peak), infinity), peak, like(peak, 0));
  });
  const Tensor terms = parting.combine(real, shift, exp_of_difference);
  return cast(x.element(), parting.reduce(terms, Combiner::kSum, nullptr, log) + shift);
}

Tensor position_of_extreme(const Tensor& x, int64_t axis, Combiner combiner, bool last) {
  const Expr& extent = x.extent(axis);
  x.builder().require(less(0, extent), "axis {} of {} is empty", {axis, x.shape()});
  const Parting parting(x, {axis});
  const Tensor extreme = parting.reduce(x, combiner, nullptr);
  const auto candidate = [&](const Index& outer, const Index& inner) {
    const Expr element = x(parting.merge(outer, inner));
    return select(equal(element, extreme(outer)) | is_nan(element), inner[0], last ? 0 : extent);
  };
  return x.builder().reduce(parting.kept(), last ? Combiner::kMax : Combiner::kMin, {extent},
                            candidate);
}

Tensor accumulate(const Tensor& x, int64_t axis, const Accumulation& how) {
  const int along = x.axis(axis);
  const Tensor wide = widen(x);
  const Expr identity = identity_of(how.combiner, wide.element());
  // A few terms are summed anew for each element: one op, which arithmetic on shapes sees through.
  constexpr int64_t kMostRepeatedTerms = 16;
  if (x.extent(along).interval().max > kMostRepeatedTerms) {
    const auto previous = [&](const Index& i) {
      const Expr position = i[along] + (how.reverse ? 1 : -1);
      return if_else(is_within(position, x.extent(along)), wide(with(i, along, position)),
                     identity);
    };
    const auto combine = [&](const Expr& a, const Expr& b) {
      return ir::apply(scalar_op_of(how.combiner), {a, b});
    };
    const Tensor terms = how.exclusive ? x.builder().compute(x.shape(), previous) : wide;
    return cast(x.element(), scan(terms, along, combine, how.reverse));
  }
  const auto term = [&](const Index& i, const Index& k) {
    const Expr distance = how.reverse ? k[0] - i[along] : i[along] - k[0];
    return select(less_equal(how.exclusive ? 1 : 0, distance), wide(with(i, along, k[0])),
                  identity);
  };
  return cast(x.element(), x.builder().reduce(x.shape(), how.combiner, {x.extent(along)}, term));
}

Tensor softmax(const Tensor& x, const Axes& axes) {
  const Parting parting(x, axes);
  const Tensor wide = widen(x);
  const Tensor peak = parting.reduce(wide, Combiner::kMax, nullptr);
  const Tensor terms = parting.combine(wide, peak, exp_of_difference);
  const Tensor total = parting.reduce(terms, Combiner::kSum, nullptr);
  return cast(x.element(), parting.combine(terms, total, std::divides<Expr>()));
}

Tensor log_softmax(const Tensor& x, const Axes& axes) {
  const Parting parting(x, axes);
  const Tensor wide = widen(x);
  const Tensor peak = parting.reduce(wide, Combiner::kMax, nullptr);
  const Tensor shifted = parting.combine(wide, peak, std::minus<Expr>());
  // The peak's term is 1. Summing it apart keeps the digits of a probability that is nearly 1.
  const auto is_peak = [](const Expr& e) { return equal(e, like(e, 0)); };
  const Tensor peaks = parting.reduce(shifted, Combiner::kSum,
                                      [&](const Expr& e) { return cast(e.type(), is_peak(e)); });
  const Tensor others = parting.reduce(shifted, Combiner::kSum, [&](const Expr& e) {
    return select(is_peak(e), like(e, 0), exp(e));
  });
  const Tensor log_total = map(peaks, others, [](const Expr& count, const Expr& rest) {
    return log1p(count - like(count, 1) + rest);
  });
  return cast(x.element(), parting.combine(shifted, log_total, std::minus<Expr>()));
}

Standardised standardise(const Tensor& x, const Axes& axes, double epsilon) {
  const Parting parting(x, axes);
  const Tensor wide = widen(x);
  const Tensor average = mean(wide, axes);
  const Tensor centred = parting.combine(wide, average, std::minus<Expr>());
  const Tensor inverse = inverse_rms(parting, centred, epsilon);
  return {parting.combine(centred, inverse, std::multiplies<Expr>()), average, inverse};
}

Tensor divide_by_rms(const Tensor& x, const Axes& axes, double epsilon) {
  const Parting parting(x, axes);
  const Tensor wide = widen(x);
  return parting.combine(wide, inverse_rms(parting, wide, epsilon), std::multiplies<Expr>());
}

}  // namespace plait::compiler::compose
