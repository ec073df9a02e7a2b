#include "compiler/import/compose/attention.h"

#include <limits>

#include "compiler/import/compose/contractions.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/views.h"

namespace plait::compiler::compose {
namespace {

// Gives each of a group of query heads the key or value head that they share.
Tensor repeat_heads(const Tensor& x, const Expr& heads) {
  x.builder().require(equal(x.rank(), 4), "expected rank 4, got {}", {x.shape()});
  if (x.extent(1) == heads) return x;
  const Expr group = floor_div(heads, x.extent(1));
  x.builder().require(less(0, x.extent(1)) & equal(group * x.extent(1), heads),
                      "{} query heads cannot share {} heads", {heads, x.extent(1)});
  return x.builder().compute(with(x.shape(), 1, heads),
                             [&](const Index& i) { return x(with(i, 1, floor_div(i[1], group))); });
}

}  // namespace

Tensor split_heads(const Tensor& x, const Expr& heads) {
  x.builder().require(equal(x.rank(), 3), "expected rank 3, got {}", {x.shape()});
  x.builder().require(less(0, heads), "cannot split {} into {} heads", {x.shape(), heads});
  return swap_axes(reshape(x, {x.extent(0), x.extent(1), heads, floor_div(x.extent(2), heads)}), 1,
                   2);
}

Tensor merge_heads(const Tensor& x) {
  return reshape(swap_axes(x, 1, 2), {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

Tensor rotate_pairs(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved) {
  const Expr& half = cosines.extent(-1);
  x.builder().require(
      ir::boolean(x.rank() == 4) & less(0, half) & less_equal(2 * half, x.extent(3)),
      "cannot rotate {} elements of {}", {2 * half, x.shape()});
  const Shape angles = {x.extent(0), x.extent(2), half};
  const Tensor cosine = broadcast_to(cosines, angles);
  const Tensor sine = broadcast_to(sines, angles);
  return x.builder().compute(x.shape(), [&](const Index& i) {
    const Expr pair = interleaved ? floor_div(i[3], 2) : mod(i[3], half);
    const Expr side = interleaved ? mod(i[3], 2) : floor_div(i[3], half);
    const Expr partner = x(with(i, 3, i[3] + (1 - 2 * side) * (interleaved ? 1 : half)));
    const Index angle = {i[0], i[2], pair};
    const Expr turned =
        x(i) * cosine(angle) + select(equal(side, 0), -partner, partner) * sine(angle);
    return if_else(less(i[3], 2 * half), turned, x(i));
  });
}

Tensor attention_scores(const Tensor& query, const Tensor& key, std::optional<double> scale) {
  const Tensor products =
      matmul(widen(query), swap_axes(repeat_heads(widen(key), query.extent(1)), 2, 3));
  return map(products, [&](const Expr& e) {
    return e * (scale ? like(e, *scale) : like(e, 1) / sqrt(cast(e.type(), query.extent(3))));
  });
}

Tensor soft_cap(const Tensor& scores, double cap) {
  if (cap <= 0) return scores;
  return map(scores, [&](const Expr& e) { return tanh(e / like(e, cap)) * like(e, cap); });
}

Expr masked_out(ElementType type) {
  return ir::number(type, -std::numeric_limits<double>::infinity());
}

Tensor attend(const Tensor& weights, const Tensor& value) {
  return matmul(weights, repeat_heads(cast(weights.element(), value), weights.extent(1)));
}

}  // namespace plait::compiler::compose
