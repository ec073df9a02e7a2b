#include "compiler/import/compose/fourier.h"

#include <cmath>
#include <numbers>

#include "compiler/import/compose/control.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/views.h"

// In this file a signal is [parts, positions, others...], so that the others run along vectors.
namespace plait::compiler::compose {
namespace {

// A transform of up to this length is one product, with a matrix that is small enough to fold.
constexpr int64_t kLongestDirect = 128;
// A shorter stage takes fewer operations, but makes poor use of register tiles.
constexpr int64_t kBestRadix = 24;

// The real (0) or the imaginary (1) part of exp(2 pi i numerator / denominator), and so on round
// the circle for other values of `part`.
Expr part_of_root(ElementType type, const Expr& part, const Expr& numerator,
                  const Expr& denominator) {
  return cosine_of_turns(type, 4 * numerator - part * denominator, 4 * denominator);
}

// The complex product. The axes of `factors` are the first ones of `x`.
Tensor complex_product(const Tensor& x, const Tensor& factors) {
  return x.builder().compute(with(x.shape(), 0, 2), [&](const Index& i) {
    const auto factor = [&](const Expr& part) {
      return factors(with(before(i, factors.rank()), 0, part));
    };
    Expr straight = x(with(i, 0, 0)) * factor(i[0]);
    if (x.extent(0) == 1) return straight;
    const Expr crossed = x(with(i, 0, 1)) * factor(1 - i[0]);
    return select(equal(i[0], 0), straight - crossed, straight + crossed);
  });
}

// Cuts the positions, or pads them with zeros.
Tensor with_length(const Tensor& x, const Expr& length) {
  std::vector<Margins> margins(x.rank() - 1);
  margins.front().after = length - x.extent(1);
  return pad(x, margins, ir::number(x.element(), 0));
}

// These give the first `count` of sum(x[n] * exp(sign 2 pi i k n / length)).

Tensor transform_directly(const Tensor& x, const Expr& count, int sign) {
  const Expr& length = x.extent(1);
  const Tensor matrix = x.builder().compute({2, count, x.extent(0), length}, [&](const Index& i) {
    return part_of_root(x.element(), i[0] - i[2], sign * i[1] * i[3], length);
  });
  return x.builder().reduce(join({{2, count}}, from(x.shape(), 2)), ir::Combiner::kSum,
                            {x.extent(0), length}, [&](const Index& i, const Index& k) {
                              return matrix(join(before(i, 2), k)) * x(join(k, from(i, 2)));
                            });
}

// Cooley and Tukey's: a transform along the columns of a matrix, and then along its rows.
Tensor transform_in_stages(const Tensor& x, Exprs radices, const Expr& count, int sign) {
  if (radices.size() == 1) return transform_directly(x, count, sign);
  const Exprs others = from(x.shape(), 2);
  const Expr& rows = radices.front();
  const Expr columns = ir::element_count(from(radices, 1));
  const Tensor matrix = x.builder().compute(
      join({{x.extent(0), rows, columns}}, others),
      [&](const Index& i) { return x(join({{i[0], i[1] * columns + i[2]}}, from(i, 3))); });
  const Tensor twiddles = x.builder().compute({2, rows, columns}, [&](const Index& i) {
    return part_of_root(x.element(), i[0], sign * i[1] * i[2], x.extent(1));
  });
  const Tensor turned = complex_product(transform_directly(matrix, rows, sign), twiddles);
  const Tensor y =
      transform_in_stages(swap_axes(turned, 1, 2), from(radices, 1), ceil_div(count, rows), sign);
  return x.builder().compute(join({{2, count}}, others), [&](const Index& i) {
    return y(join({{i[0], floor_div(i[1], rows), mod(i[1], rows)}}, from(i, 2)));
  });
}

// Bluestein's, for any length: a convolution, which may be padded to a length that has factors.
Tensor transform_by_chirp(const Tensor& x, const Expr& count, int sign) {
  const Expr& length = x.extent(1);
  const Expr least = length + count - 1;
  Expr radix = 4;
  for (int64_t next = 8; next <= 1024; next *= 2) {
    radix = select(less(next * next * next / 3, least), next, radix);
  }
  const Shape radices = {radix, radix, ceil_div(least, radix * radix)};
  const Expr padded = ir::element_count(radices);
  const auto chirp = [&](const Expr& part, const Expr& n, int direction) {
    return part_of_root(x.element(), part, direction * mod(n * n, 2 * length), 2 * length);
  };
  const auto chirps = [&](const Expr& extent) {
    return x.builder().compute({2, extent},
                               [&](const Index& i) { return chirp(i[0], i[1], sign); });
  };
  const Tensor filter = x.builder().compute({2, padded}, [&](const Index& i) {
    const Expr distance = select(less(i[1], count), i[1], padded - i[1]);
    return chirp(i[0], distance, -sign) / cast(x.element(), padded);
  });
  const Tensor signal = with_length(complex_product(x, chirps(length)), padded);
  const Tensor spectrum = complex_product(transform_in_stages(signal, radices, padded, -1),
                                          transform_in_stages(filter, radices, padded, -1));
  return complex_product(transform_in_stages(spectrum, radices, count, 1), chirps(count));
}

// Short factors of `length`. Empty if it has a long prime one.
Shape radices_of(int64_t length) {
  const auto misfit = [](int64_t radix) {
    return std::abs(std::log(static_cast<double>(radix) / kBestRadix));
  };
  Shape radices;
  while (length > kLongestDirect / 2) {
    int64_t best = 0;
    for (int64_t radix = 2; radix <= kLongestDirect; ++radix) {
      if (length % radix == 0 && (best == 0 || misfit(radix) < misfit(best))) best = radix;
    }
    if (best == 0) return {};
    radices.emplace_back(best);
    length /= best;
  }
  if (length > 1 || radices.empty()) radices.emplace_back(length);
  return radices;
}

Tensor transform_by_length(const Tensor& x, const Expr& count, int sign) {
  if (const std::optional<int64_t> length = x.extent(1).as_integer()) {
    const Shape radices = radices_of(*length);
    return radices.empty() ? transform_by_chirp(x, count, sign)
                           : transform_in_stages(x, radices, count, sign);
  }
  const auto directly = [&] { return Values{.tensors = {transform_directly(x, count, sign)}}; };
  const auto by_chirp = [&] { return Values{.tensors = {transform_by_chirp(x, count, sign)}}; };
  return branch(x.builder(), less_equal(x.extent(1), kLongestDirect), directly, by_chirp)
      .tensors[0];
}

// The whole spectrum of a real signal, from its first half.
Tensor mirror_spectrum(const Tensor& half, const Expr& length) {
  const Tensor given = with_length(half, floor_div(length, 2) + 1);
  return half.builder().compute(with(half.shape(), 1, length), [&](const Index& i) {
    const Expr value = given(with(i, 1, min(i[1], length - i[1])));
    return select(equal(i[0], 1) & less(length, 2 * i[1]), -value, value);
  });
}

}  // namespace

Expr cosine_of_turns(ElementType type, const Expr& numerator, const Expr& denominator) {
  const Expr within_turn = mod(numerator, denominator);
  const Expr quarters = floor_div(8 * within_turn + denominator, 2 * denominator);
  const Expr angle = cast(type, 4 * within_turn - quarters * denominator) /
                     cast(type, denominator) * ir::number(type, std::numbers::pi / 2);
  const Expr value = select(equal(mod(quarters, 2), 0), cos(angle), sin(angle));
  return select(equal(quarters, 1) | equal(quarters, 2), -value, value);
}

Tensor fourier_transform(const Tensor& x, int axis, const Fourier& how) {
  Builder& builder = x.builder();
  const Expr& parts = x.extent(-1);
  const bool gives_half = how.one_sided && !how.inverse;
  const bool takes_half = how.one_sided && how.inverse;
  builder.require(less(0, how.length), "the length of the transform is {}", {how.length});
  builder.require(equal(parts, 1) | (equal(parts, 2) & ir::boolean(!gives_half)),
                  gives_half ? "expected a real signal, whose last extent is 1, got {}"
                             : "expected a signal whose last extent is 1 or 2, got {}",
                  {x.shape()});

  Axes order = {x.rank() - 1, axis};
  Axes back = {0};
  for (int other = x.rank() - 1; other-- > 0;) {
    if (other != axis) order.insert(order.begin() + 2, other);
    back.insert(back.begin(), other == axis ? 1 : other + (other < axis ? 2 : 1));
  }
  Tensor signal = transpose(widen(x), order);
  if (!parts.as_integer()) {
    std::vector<Margins> margins(x.rank());
    margins.front().after = 2 - parts;
    signal = pad(signal, margins, ir::number(signal.element(), 0));
  }
  signal = takes_half ? mirror_spectrum(signal, how.length) : with_length(signal, how.length);
  const Expr count = gives_half ? floor_div(how.length, 2) + 1 : how.length;
  Tensor y = transform_by_length(signal, count, how.inverse ? 1 : -1);
  if (takes_half) y = narrow(y, 0, 0, 1);
  if (how.inverse) y = map(y, [&](const Expr& e) { return e / cast(e.type(), how.length); });
  return cast(x.element(), transpose(y, back));
}

}  // namespace plait::compiler::compose
