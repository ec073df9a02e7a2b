#include "compiler/passes/trim.h"

#include <algorithm>
#include <optional>

#include "compiler/codegen/contraction.h"
#include "compiler/passes/index_range.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;
using ir::ValueId;

// A smaller saving does not make up for an awkward extent.
constexpr double kMostKeptByTrimming = 0.75;
// Each place at which a value is read lengthens the expressions for its window.
constexpr size_t kMostTrimmedReadings = 16;

std::vector<Expr> variables_in_order(const Expr& index) {
  std::vector<Expr> variables = collect(index, ScalarOp::kVariable);
  std::ranges::sort(variables, {}, &Expr::id);
  return variables;
}

// With its variables numbered from 0, so that readers which differ only in their axes are equal.
Expr pattern_of(const Expr& index) {
  std::vector<Expr> values(ir::kMaxVariables);
  int next = 0;
  for (const Expr& variable : variables_in_order(index))
    values[variable.id()] = ir::variable(next++, extent_of(variable));
  return substitute(index, values);
}

// What is kept of one axis: the points of a pattern, or else a window from `first`.
struct Kept {
  Expr extent;
  Expr pattern;
  Expr first = 0;

  Expr old_index(const Expr& index) const {
    if (!pattern) return first + index;
    return substitute(pattern, ir::unflatten_index(extents_of(variables_in_order(pattern)), index));
  }
  Expr new_index(const Expr& index) const {
    if (!pattern) return extent.interval().max == 1 ? 0 : index - first;
    const std::vector<Expr> variables = variables_in_order(index);
    return ir::flatten_index(extents_of(variables), variables);
  }
};

std::optional<Kept> keep_points(const Expr& pattern, const Expr& extent) {
  const std::vector<Expr> variables = variables_in_order(pattern);
  const bool is_linear = std::ranges::all_of(variables, [&](const Expr& variable) {
    const std::optional<Expr> stride = stride_along(pattern, variable.id());
    return stride && stride->is_dimension();
  });
  if (!is_linear || !is_true(less_equal(0, pattern) & less(pattern, extent))) return std::nullopt;
  return Kept{ir::element_count(extents_of(variables)), pattern};
}

// A guard may keep a reader from the ends of its range, so the window is cut to the axis.
std::optional<Kept> keep_window(std::span<const Expr> patterns, const Expr& extent) {
  const std::optional<IndexRange> hull = hull_of(patterns);
  if (!hull) return std::nullopt;
  const auto& [first, end] = *hull;
  const Expr start = max(first, 0);
  if ((end - first).as_integer() == 1)
    return Kept{.extent = min(extent, 1), .first = min(start, max(extent - 1, 0))};
  return Kept{.extent = max(min(end, extent) - start, 0), .first = start};
}

std::optional<Kept> part_to_keep(std::span<const Expr> loads, int axis, const Expr& extent) {
  std::vector<Expr> patterns;
  for (const Expr& load : loads) {
    const Expr& index = load.operand(axis);
    if (!index.is_index() || (index.is(ScalarOp::kVariable) && extent_of(index) == extent))
      return std::nullopt;
    const Expr pattern = pattern_of(index);
    if (std::ranges::count(patterns, pattern) == 0) patterns.push_back(pattern);
    if (patterns.size() > kMostTrimmedReadings) return std::nullopt;
  }
  const auto saves = [&](const std::optional<Kept>& kept) {
    const auto count = static_cast<double>(kept ? ir::typical_value(kept->extent) : 0);
    return count > 0 &&
           count <= kMostKeptByTrimming * static_cast<double>(ir::typical_value(extent));
  };
  std::optional<Kept> kept = patterns.size() == 1 ? keep_points(patterns[0], extent) : std::nullopt;
  if (!saves(kept)) kept = keep_window(patterns, extent);
  return saves(kept) ? kept : std::nullopt;
}

class Trimmer {
 public:
  explicit Trimmer(ir::Function& function)
      : function_(function),
        stays_whole_(function.exposed()),
        loads_(function.ops.size()),
        kept_(function.ops.size()) {}

  // Readers come first, since what they keep decides what they read.
  void run() {
    for (auto value = static_cast<ValueId>(function_.ops.size()); value-- > 0;) {
      const ir::Op& op = function_.ops[value];
      if (op.kind == ir::OpKind::kCompute && !stays_whole_[value]) {
        if (loads_[value].empty()) continue;
        if (!op.precomputed && !op.contains(ScalarOp::kFail)) shrink(value);
      }
      if (op.update) stays_whole_[op.update->destination()] = true;
      for (const Expr& load : op.loads()) loads_[load.id()].push_back(load);
    }
    for (ir::Op& op : function_.ops) {
      const auto is_trimmed = [&](ValueId operand) { return !kept_[operand].empty(); };
      if (std::ranges::none_of(op.operands(), is_trimmed)) continue;
      op.rewrite_loads([&](const Expr& load) { return moved(load); });
    }
    function_.tidy();
  }

 private:
  void shrink(ValueId value) {
    ir::Op& op = function_.ops[value];
    std::vector<Expr> values(op.type.shape.size());
    for (int axis = 0; axis < op.type.rank(); ++axis) {
      const std::optional<Kept> kept = part_to_keep(loads_[value], axis, op.type.shape[axis]);
      if (!kept) continue;
      op.type.shape[axis] = kept->extent;
      values[axis] = kept->old_index(ir::variable(axis, kept->extent));
      kept_[value].emplace_back(axis, *kept);
    }
    if (!kept_[value].empty())
      op.transform([&](const Expr& expr) { return substitute(expr, values); });
  }

  Expr moved(const Expr& load) const {
    std::vector<Expr> indices = load.operands();
    for (const auto& [axis, kept] : kept_[load.id()]) indices[axis] = kept.new_index(indices[axis]);
    return with_operands(load, std::move(indices));
  }

  ir::Function& function_;
  std::vector<bool> stays_whole_;
  // By the value that they read.
  std::vector<std::vector<Expr>> loads_;
  std::vector<std::vector<std::pair<int, Kept>>> kept_;
};

}  // namespace

void trim(ir::Function& function) { Trimmer(function).run(); }

}  // namespace plait::compiler
