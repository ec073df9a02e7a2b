#include "compiler/import/compose/sorting.h"

namespace plait::compiler::compose {

Tensor sorted_positions(const Tensor& x, int64_t axis, const Expr& count, Order order) {
  Builder& builder = x.builder();
  const int along = x.axis(axis);
  const Expr& length = x.extent(along);
  builder.require(less_equal(0, count) & less_equal(count, length),
                  "cannot take the first {} elements along axis {} of {}",
                  {count, along, x.shape()});
  // The op sorts along its last axis.
  const Shape rows = without(x.shape(), along);
  const Index row = ir::variables_over(rows);
  const Expr position = ir::variable(x.rank() - 1, length);
  Tensor sorted = builder.add({.kind = ir::OpKind::kSort,
                               .type = {ElementType::kI64, join(rows, {{count}})},
                               .body = x(with_new(row, along, position)),
                               .sort = ir::Sort{length, order == Order::kDescending}});
  if (along == x.rank() - 1) return sorted;
  return builder.compute(with(x.shape(), along, count), [&](const Index& i) {
    return sorted(join(before(i, along), from(i, along + 1), {{i[along]}}));
  });
}

}  // namespace plait::compiler::compose
