// Tensors that are others with some elements replaced. Each is written in place where the old one
// is not needed afterwards. A write that would be out of range fails the call, and is not made.
#pragma once

#include <optional>

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

struct Write {
  Index index;
  Expr value;
  // The others are evaluated only where this holds.
  Expr condition = ir::boolean(true);
};

// Within an update of `x`: the element as the writes so far have left it.
inline Expr current(const Tensor& x, Index index) {
  return ir::current(x.element(), std::move(index));
}

// Makes a write at each point. No point of `parallel` may touch an element that another writes.
// Each goes through `serial` in row-major order, on one thread.
Tensor update(const Tensor& x, Shape parallel, Shape serial,
              const std::function<Write(const Index& parallel, const Index& serial)>& write);

// Element i of `part` goes to starts + i * steps. Both may be loads. No step is 0; without any, all
// are 1.
Tensor update_slice(const Tensor& x, const Tensor& part, Exprs starts, Exprs steps = {});

// The reverses of take_along_axis and take_tuples. Each value is combined with the element that is
// there, or else replaces it, in the row-major order of `indices`.
Tensor scatter_along_axis(const Tensor& x, const Tensor& indices, const Tensor& values,
                          int64_t axis, std::optional<ir::Combiner> combiner = {});
Tensor scatter_tuples(const Tensor& x, const Tensor& indices, const Tensor& values,
                      std::optional<ir::Combiner> combiner = {});

// Each element becomes the combination of all up to it along `axis`, or from it on if `reverse`, in
// linear time. `combine` takes what came first and what follows, and is associative.
Tensor scan(const Tensor& x, int64_t axis,
            const std::function<Expr(const Expr&, const Expr&)>& combine, bool reverse = false);

}  // namespace plait::compiler::compose
