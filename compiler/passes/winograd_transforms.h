// The three linear maps of F(m, 3), along one axis: m results of a filter with 3 taps are
// to_outputs(to_points(inputs) * filter_at_points(taps)), with m + 2 products.
#pragma once

#include <span>
#include <vector>

#include "compiler/ir/expr.h"

namespace plait::compiler {

class WinogradTransforms {
 public:
  using Exprs = std::vector<ir::Expr>;
  static constexpr int kTaps = 3;

  // `outputs` is 2 or 4.
  explicit WinogradTransforms(int outputs);

  int outputs() const { return points() - kTaps + 1; }
  int points() const { return 2 * static_cast<int>(roots_.size()) + 2; }

  Exprs to_points(const Exprs& inputs) const;
  Exprs filter_at_points(const Exprs& taps) const;
  Exprs to_outputs(const Exprs& products) const;

 private:
  // The points are 0, then plus and minus each of these, then infinity.
  std::vector<double> roots_;
};

}  // namespace plait::compiler
