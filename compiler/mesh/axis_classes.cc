#include "compiler/mesh/axis_classes.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "compiler/codegen/contraction.h"
#include "compiler/passes/sharding/distribution.h"
#include "compiler/passes/sharding/pace.h"

namespace plait::compiler {
namespace {

double typical_size(const ir::Expr& dimension) {
  return static_cast<double>(ir::typical_value(dimension));
}

// Whether the index's other variables take it past the start of the next step.
bool overlaps_next_step(const ir::Expr& index, const Pace& pace) {
  double span = 0;
  for (const ir::Expr& variable : collect(index, ir::ScalarOp::kVariable)) {
    const std::optional<ir::Expr> stride = stride_along(index, variable.id());
    if (variable.id() == pace.variable || !stride || !stride->is_dimension()) continue;
    span += std::abs(typical_size(*stride)) * (typical_size(extent_of(variable)) - 1);
  }
  return span >= typical_size(pace.times) && span > 0;
}

class AxisTies {
 public:
  AxisTies(const ir::Function& function, const std::vector<bool>& is_fixed) : function_(function) {
    for (ir::ValueId value = 0; value < std::ssize(function.ops); ++value) {
      first_.push_back(static_cast<int>(uses_.size()));
      const ir::Op& op = function.ops[value];
      if (is_fixed[value] || !op.is_tensor()) continue;
      const ir::Shape extents = op.all_extents();
      for (int axis = 0; axis < std::ssize(extents); ++axis) {
        parent_.push_back(static_cast<int>(uses_.size()));
        uses_.push_back({value, axis, extents[axis]});
      }
      is_irregular_.resize(uses_.size());
      for (const ir::Expr& load : op.loads()) {
        if (!is_fixed[load.id()]) tie_load(value, load);
      }
    }
  }

  std::vector<AxisClass> classes() && {
    for (const auto& [reader, source] : std::views::reverse(ties_))
      uses_[source].is_before_slice |= uses_[reader].is_slice || uses_[reader].is_before_slice;

    std::vector<AxisClass> classes(uses_.size());
    for (int use = 0; use < std::ssize(uses_); ++use) {
      AxisClass& home = classes[root_of(use)];
      home.uses.push_back(uses_[use]);
      home.is_regular &= !is_irregular_[use];
    }
    std::erase_if(classes, [](const AxisClass& it) {
      return it.uses.empty() ||
             std::ranges::adjacent_find(it.uses, {}, &AxisUse::value) != it.uses.end();
    });
    return classes;
  }

 private:
  int root_of(int use) {
    while (parent_[use] != use) use = parent_[use] = parent_[parent_[use]];
    return use;
  }

  void tie(int reader, int source) {
    ties_.emplace_back(reader, source);
    uses_[reader].is_origin = false;
    const auto [first, last] = std::minmax({root_of(reader), root_of(source)});
    parent_[last] = first;
  }

  void tie_load(ir::ValueId value, const ir::Expr& load) {
    const ir::Op& op = function_.ops[value];
    for (int axis = 0; axis < std::ssize(load.operands()); ++axis) {
      const int source = first_[load.id()] + axis;
      if (op.update && load == op.update->whole) {
        tie(first_[value] + axis, source);
      } else if (const std::optional<int> own = axis_behind(op, load.operand(axis))) {
        tie(first_[value] + *own, source);
        compare_extents(first_[value] + *own, source, load.operand(axis));
      } else {
        uses_[source].is_read_whole = true;
      }
    }
  }

  void compare_extents(int reader, int source, const ir::Expr& index) {
    const Pace pace = pace_of(index).value();
    AxisUse& use = uses_[reader];
    const double reached = typical_size(use.extent) * typical_size(pace.times);
    const double there = typical_size(uses_[source].extent) * typical_size(pace.over);
    const bool has_halo = overlaps_next_step(index, pace);
    use.block = std::max(use.block, pace.over.as_integer().value_or(1));
    use.has_halo |= has_halo;
    use.is_slice |= reached < there && !has_halo;
    if (has_halo || reached > there) is_irregular_[reader] = true;
  }

  const ir::Function& function_;
  std::vector<int> first_;  // For each op, the position of its first axis in the next three.
  std::vector<AxisUse> uses_;
  std::vector<int> parent_;
  std::vector<bool> is_irregular_;
  std::vector<std::pair<int, int>> ties_;  // Readers and their sources, in the readers' order.
};

}  // namespace

std::optional<int> axis_behind(const ir::Op& reader, const ir::Expr& index) {
  const std::optional<Pace> pace = pace_of(index);
  if (!pace || (reader.sort && pace->variable == reader.type.rank() - 1)) return std::nullopt;
  if (!reader.update) return pace->variable;
  if (pace->variable >= std::ssize(reader.update->parallel)) return std::nullopt;
  for (int axis = 0; axis < reader.type.rank(); ++axis) {
    const ir::Expr& written = reader.update->indices[axis];
    if (written.is(ir::ScalarOp::kVariable) && written.id() == pace->variable) return axis;
  }
  return std::nullopt;
}

std::vector<AxisClass> axis_classes(const ir::Function& function,
                                    const std::vector<bool>& is_fixed) {
  return AxisTies(function, is_fixed).classes();
}

}  // namespace plait::compiler
