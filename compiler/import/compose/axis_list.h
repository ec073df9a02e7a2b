// Axes that may be known only at run time. Ranks stay static, and extents and indices select on the
// axes. Where those are constants, the selections fold away.
#pragma once

#include <optional>

#include "compiler/import/compose/views.h"

namespace plait::compiler::compose {

class AxisList {
 public:
  // Requires distinct axes of a tensor of `rank`. Negative ones count from the end.
  AxisList(Builder& builder, Exprs axes, int rank);

  size_t size() const { return axes_.size(); }
  // Nothing, if any is known only at run time.
  std::optional<Axes> constants() const;
  Expr has(int axis) const;
  // How many of them come before `axis`.
  Expr count_before(int axis) const;

  // `defaults`, which has an entry for every axis, with values[N] in the place of the N-th of
  // these.
  std::vector<Expr> spread(Exprs values, Exprs defaults) const;
  // For a single axis: the number of elements before it, along it and after it.
  Shape around(Exprs shape) const;

 private:
  std::vector<Expr> axes_;
};

Tensor squeeze(const Tensor& x, const AxisList& axes);
// The axes are those of the result.
Tensor unsqueeze(const Tensor& x, const AxisList& axes);

// `reduction` drops the constant axes that it is given.
Tensor reduce_over(const Tensor& x, const AxisList& axes, bool keeps_axes,
                   const std::function<Tensor(const Tensor&, const Axes&)>& reduction);

// `operation` works along the constant axis that it is given. It may change the extents of that one
// and of the last `fixed` axes, among which `axis` is not.
Tensor apply_along(const Tensor& x, const AxisList& axis, int fixed,
                   const std::function<Tensor(const Tensor&, int)>& operation);

}  // namespace plait::compiler::compose
