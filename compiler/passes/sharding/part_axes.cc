#include "compiler/passes/sharding/part_axes.h"

#include <algorithm>
#include <map>

#include "compiler/passes/sharding/pace.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;
using ir::ValueId;

// An axis that stands for two, of which the second has the extent `inner`.
struct MergedAxis {
  int axis = 0;
  Expr inner;

  // Of extents or of indices, with `last` for the second of the two.
  std::vector<Expr> parted(std::vector<Expr> list, const Expr& last) const {
    list[axis] = floor_div(list[axis], inner);
    list.insert(list.begin() + axis + 1, last);
    return list;
  }
  std::vector<Expr> parted_index(const std::vector<Expr>& index) const {
    return parted(index, mod(index[axis], inner));
  }
};

// What each variable of `op` becomes.
std::vector<Expr> points_after_parting(const ir::Op& op, const MergedAxis& merged) {
  const auto& [axis, inner] = merged;
  std::vector<Expr> points = ir::variables_over(merged.parted(op.all_extents(), inner));
  points[axis] = points[axis] * inner + points[axis + 1];
  points.erase(points.begin() + axis + 1);
  return points;
}

class AxisParter {
 public:
  AxisParter(ir::Function& function, std::span<const std::optional<Distribution>> distributions)
      : function_(function), distributions_(distributions) {}

  bool run() {
    const std::vector<bool> is_fixed = fixed_values(function_);
    for (ValueId value = 0; value < std::ssize(is_fixed); ++value) {
      if (function_.ops[value].kind == ir::OpKind::kCompute && !is_fixed[value]) visit(value);
    }
    if (!parted_.empty()) function_.tidy();
    return !parted_.empty();
  }

 private:
  struct Parted {
    ValueId value;
    MergedAxis merged;
  };

  void visit(ValueId value) {
    const std::optional<MergedAxis> merged = find_merged_axis(function_.ops[value]);
    if (!merged) return read_parted(function_.ops[value]);
    ir::Op made = function_.ops[value];
    const std::vector<Expr> points = points_after_parting(made, *merged);
    made.type.shape = merged->parted(made.type.shape, merged->inner);
    made.transform([&](const Expr& expr) { return substitute(expr, points); });
    read_parted(made);
    const ValueId parted = function_.add(std::move(made));
    parted_.emplace(value, Parted{parted, *merged});
    ir::Op& view = function_.ops[value];
    view.reduction.reset();
    view.body = function_.load(parted, merged->parted_index(ir::variables_over(view.type.shape)));
  }

  std::optional<MergedAxis> find_merged_axis(const ir::Op& op) const {
    if (op.device || op.sharding || op.all_extents().size() >= ir::kMaxAxes) return {};
    for (const Expr& load : op.loads()) {
      if (const auto found = parted_.find(load.id()); found != parted_.end()) {
        const auto& [axis, inner] = found->second.merged;
        if (can_part(op, load.operand(axis), inner))
          return MergedAxis{load.operand(axis).id(), inner};
      } else if (const std::optional<Distribution>& source = distributions_[load.id()]) {
        for (const Distribution::Cut& cut : source->cuts) {
          if (!cut.axis || *cut.axis >= std::ssize(load.operands())) continue;
          if (auto merged = axis_that_hides(op, load.operand(*cut.axis))) return merged;
        }
      }
    }
    return {};
  }

  // One whose remainder sets the pace of `index`.
  static std::optional<MergedAxis> axis_that_hides(const ir::Op& op, const Expr& index) {
    for (const Expr& remainder : collect(index, ScalarOp::kMod)) {
      if (!can_part(op, remainder.operand(0), remainder.operand(1))) continue;
      MergedAxis merged = {remainder.operand(0).id(), remainder.operand(1)};
      const std::optional<Pace> pace = pace_of(substitute(index, points_after_parting(op, merged)));
      if (pace && pace->variable == merged.axis + 1) return merged;
    }
    return {};
  }

  static bool can_part(const ir::Op& op, const Expr& index, const Expr& inner) {
    return index.is(ScalarOp::kVariable) && index.id() < op.type.rank() && inner.as_integer() > 1 &&
           mod(op.type.shape[index.id()], inner) == Expr(0);
  }

  // Reads past the views, wherever the two indices come apart by themselves.
  void read_parted(ir::Op& op) const {
    if (parted_.empty()) return;
    const auto redirect = [&](const Expr& load) {
      const auto found = parted_.find(load.id());
      if (found == parted_.end()) return load;
      const auto& [value, merged] = found->second;
      std::vector<Expr> index = merged.parted_index(load.operands());
      return index[merged.axis + 1].contains(ScalarOp::kMod)
                 ? load
                 : function_.load(value, std::move(index));
    };
    op.rewrite_loads(redirect);
  }

  ir::Function& function_;
  const std::span<const std::optional<Distribution>> distributions_;
  std::map<ValueId, Parted> parted_;  // By the old value, which has become a view.
};

}  // namespace

bool part_axes(ir::Function& function, std::span<const std::optional<Distribution>> distributions) {
  return AxisParter(function, distributions).run();
}

}  // namespace plait::compiler
