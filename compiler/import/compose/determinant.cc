#include "compiler/import/compose/determinant.h"

#include "compiler/import/compose/control.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/reductions.h"

namespace plait::compiler::compose {
namespace {

// Takes the first column out of the matrices, and its pivot into the product.
Trip eliminate_column(const Values& state) {
  const Tensor& a = state.tensors[0];
  const Tensor& product = state.tensors[1];
  Builder& builder = a.builder();
  const Shape& batch = product.shape();
  const Expr& size = a.extent(-1);
  const Tensor magnitudes = builder.compute(join(batch, {{size}}),
                                            [&](const Index& i) { return abs(a(join(i, {{0}}))); });
  const Tensor best = position_of_extreme(magnitudes, -1, ir::Combiner::kMax, false);
  const Tensor top = builder.compute(join(batch, {{size}}), [&](const Index& i) {
    const Index matrix = join(before(i, batch.size()), {});
    return a(join(matrix, {{best(matrix), i.back()}}));
  });
  const Tensor rest = builder.compute(join(batch, Shape(2, max(size - 1, 0))), [&](const Index& i) {
    const Index matrix = join(before(i, batch.size()), {});
    const Expr below = i[batch.size()] + 1;
    const Expr row = select(equal(below, best(matrix)), 0, below);
    const Expr pivot = top(join(matrix, {{0}}));
    const Expr zero = like(pivot, 0);
    const Expr factor = select(equal(pivot, zero), zero, a(join(matrix, {{row, 0}})) / pivot);
    return a(join(matrix, {{row, i.back() + 1}})) - factor * top(join(matrix, {{i.back() + 1}}));
  });
  const Tensor next = builder.compute(batch, [&](const Index& i) {
    const Expr pivot = top(join(i, {{0}}));
    return product(i) * select(equal(best(i), 0), pivot, -pivot);
  });
  return {less(1, size), {.tensors = {rest, next}}};
}

}  // namespace

Tensor determinant(const Tensor& x) {
  Builder& builder = x.builder();
  builder.require(equal(x.extent(-2), x.extent(-1)), "expected square matrices, got {}",
                  {x.shape()});
  const Tensor wide = widen(x);
  Tensor product =
      full(builder, join(before(x.shape(), x.rank() - 2), {}), ir::number(wide.element(), 1));
  if (x.extent(-1) != 0) {
    product = loop(builder, less(0, x.extent(-1)), {.tensors = {wide, product}}, eliminate_column)
                  .tensors[1];
  }
  return cast(x.element(), product);
}

}  // namespace plait::compiler::compose
