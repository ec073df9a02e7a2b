// Only floats have tuned contractions, and f32 adds 256 products of bytes without rounding. So a
// longer sum is cut into pieces of that length, which are then added as integers.
#include "compiler/import/compose/integer_products.h"

#include "compiler/import/compose/contractions.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/quantisation.h"
#include "compiler/import/compose/reductions.h"

namespace plait::compiler::compose {
namespace {

constexpr int64_t kExactTerms = 256;

bool holds_bytes(const Tensor& x) {
  return x.element() == ElementType::kI8 || x.element() == ElementType::kU8;
}

// In f32, with `axis` cut into [pieces, length] and the last piece filled up with zeros.
Tensor cut_into_pieces(const Tensor& x, int64_t axis, int64_t pieces) {
  const int along = x.axis(axis);
  const Expr length = ceil_div(x.extent(along), pieces);
  std::vector<Margins> margins(x.rank() - along);
  margins.front().after = pieces * length - x.extent(along);
  Tensor real = cast(ElementType::kF32, x);
  if (margins.front().after != 0) real = pad(real, margins, ir::number(real.element(), 0));
  return reshape(real,
                 join(before(x.shape(), along), {{pieces, length}}, from(x.shape(), along + 1)));
}

// How many pieces an axis needs if each of its positions gives `terms`. Zero if none will do.
int64_t count_pieces(const Expr& extent, const Expr& terms) {
  if (!is_true(less(0, terms) & less_equal(terms, kExactTerms))) return 0;
  return ceil_div(extent, floor_div(kExactTerms, terms)).as_integer().value_or(0);
}

}  // namespace

Tensor centred_product(const Tensor& a, const Tensor* a_zero, const Tensor& b,
                       const Tensor* b_zero) {
  const Tensor left = centred_along(a, a_zero, -2);
  const Tensor right = centred_along(b, b_zero, -1);
  const bool suits = holds_bytes(a) && holds_bytes(b) && a.rank() > 1 && b.rank() > 1 &&
                     a.extent(-1) == b.extent(-2);
  const int64_t pieces = suits ? count_pieces(a.extent(-1), 1) : 0;
  if (pieces == 0) return matmul(left, right);
  const Tensor parts = matmul(swap_axes(cut_into_pieces(left, -1, pieces), -3, -2),
                              cut_into_pieces(right, -2, pieces));
  return sum(cast(ElementType::kI32, parts), {-3});
}

Tensor centred_convolution(const Tensor& x, const Tensor* x_zero, const Tensor& weights,
                           const Tensor* weight_zero, const Window& window, int64_t groups) {
  const Tensor samples = centred_along(x, x_zero, 1);
  const Tensor filters = centred_along(weights, weight_zero, 0);
  const Expr& channels = weights.extent(1);
  const Exprs taps = from(weights.shape(), 2);
  const bool suits = holds_bytes(x) && holds_bytes(weights) && x.extent(1) == channels * groups;
  const int64_t pieces = suits ? count_pieces(channels, ir::element_count(taps)) : 0;
  if (pieces == 1) {
    return cast(ElementType::kI32, convolve(cast(ElementType::kF32, samples),
                                            cast(ElementType::kF32, filters), window, groups));
  }
  if (pieces == 0 || groups != 1) return convolve(samples, filters, window, groups);

  // Each piece of the channels is a group.
  const Expr length = ceil_div(channels, pieces);
  const Expr& outputs = weights.extent(0);
  const Tensor parts =
      convolve(reshape(cut_into_pieces(samples, 1, pieces), with(x.shape(), 1, pieces * length)),
               reshape(swap_axes(cut_into_pieces(filters, 1, pieces), 0, 1),
                       join({{pieces * outputs, length}}, taps)),
               window, pieces);
  const Shape apart = join({{x.extent(0), pieces, outputs}}, from(parts.shape(), 2));
  return sum(reshape(cast(ElementType::kI32, parts), apart), {1});
}

}  // namespace plait::compiler::compose
