#include "compiler/passes/sharding/ordered_ops.h"

#include <algorithm>

#include "compiler/ir/update.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;

// The variable, if the index is that plus a dimension.
std::optional<Expr> stepping_variable(const Expr& index) {
  for (const Expr& variable : collect(index, ScalarOp::kVariable)) {
    if ((index - variable).is_dimension()) return variable;
  }
  return std::nullopt;
}

// The points of `variable` at which `index` is in `range`. A point that is off the axis may still
// fail the call, so it goes to the piece at that end.
IndexRange steps_within(const Expr& index, const Expr& variable, const IndexRange& range,
                        const Expr& extent) {
  const Expr offset = index - variable;
  const Expr& count = variable.operand(0);
  if (offset == Expr(0) && count == extent) return range;
  return intersect({range.begin == Expr(0) ? 0 : range.begin - offset,
                    range.end == extent ? count : range.end - offset},
                   {0, count});
}

std::vector<Expr> from_corner(std::vector<Expr> indices, std::span<const IndexRange> box) {
  for (size_t axis = 0; axis < box.size(); ++axis) indices[axis] = indices[axis] - box[axis].begin;
  return indices;
}

}  // namespace

bool can_split(const ir::Op& op, int axis) {
  if (op.sort) return axis + 1 < op.type.rank();
  if (!op.update) return true;
  const ir::Update& update = *op.update;
  const Expr& written = update.indices[axis];
  const auto stays_in_line = [&](const Expr& expr) {
    return std::ranges::all_of(collect(expr, ScalarOp::kCurrent),
                               [&](const Expr& read) { return read.operand(axis) == written; });
  };
  // These are evaluated also at the points that another piece writes, unless those are left out.
  const auto is_safe_anywhere = [&](const Expr& expr) {
    return stepping_variable(written) ? stays_in_line(expr) : !expr.contains(ScalarOp::kCurrent);
  };
  return stays_in_line(op.body) && is_safe_anywhere(update.condition) &&
         std::ranges::all_of(update.indices, is_safe_anywhere);
}

std::optional<int> variable_along(const ir::Op& op, int axis) {
  if (!can_split(op, axis)) return std::nullopt;
  if (!op.update) return axis;
  const Expr& written = op.update->indices[axis];
  if (!written.is(ScalarOp::kVariable) || written.operand(0) != op.type.shape[axis])
    return std::nullopt;
  return written.id();
}

std::optional<int> axis_along(const ir::Op& op, int variable) {
  if (!op.update) return variable_along(op, variable);
  for (int axis = 0; axis < op.type.rank(); ++axis) {
    if (variable_along(op, axis) == variable) return axis;
  }
  return std::nullopt;
}

ir::Op update_within(const ir::Op& whole, std::span<const IndexRange> box,
                     ir::ValueId destination) {
  const ir::Update& old = whole.update.value();
  ir::Op piece = whole;
  ir::Update& update = piece.update.value();
  std::vector<std::optional<IndexRange>> steps(whole.points().size());
  std::vector<int> cut_axes;
  Expr is_inside = ir::boolean(true);
  for (int axis = 0; axis < whole.type.rank(); ++axis) {
    const Expr& extent = whole.type.shape[axis];
    if (box[axis] == IndexRange{0, extent}) continue;
    cut_axes.push_back(axis);
    piece.type.shape[axis] = box[axis].count();
    const Expr& index = old.indices[axis];
    if (const std::optional<Expr> variable = stepping_variable(index)) {
      const IndexRange range = steps_within(index, *variable, box[axis], extent);
      std::optional<IndexRange>& kept = steps[variable->id()];
      kept = kept ? intersect(range, *kept) : range;
    } else {
      is_inside = is_inside & less_equal(box[axis].begin, index) & less(index, box[axis].end);
    }
  }

  // Where a point writes, what it loads of the destination in line with that is in this piece.
  const auto load_nearby = [&](const Expr& expr) {
    return rewrite(expr, ScalarOp::kLoad, [&](const Expr& load) {
      const auto is_in_line = [&](int axis) { return load.operand(axis) == old.indices[axis]; };
      if (load.id() != old.destination() || !std::ranges::all_of(cut_axes, is_in_line)) return load;
      return ir::load(load.type(), destination, from_corner(load.operands(), box));
    });
  };
  piece.body = load_nearby(piece.body);
  if (is_true(is_inside)) {
    update.condition = load_nearby(update.condition);
  } else {
    update.condition = if_else(update.condition, is_inside, ir::boolean(false));
  }
  update.indices = from_corner(update.indices, box);

  std::vector<Expr> points(steps.size());
  for (int id = 0; id < std::ssize(steps); ++id) {
    if (!steps[id]) continue;
    const int serial = id - static_cast<int>(update.parallel.size());
    (serial < 0 ? update.parallel[id] : update.serial[serial]) = steps[id]->count();
    points[id] = ir::variable(id, steps[id]->count()) + steps[id]->begin;
  }
  piece.transform([&](const Expr& expr) {
    return rewrite(substitute(expr, points), ScalarOp::kCurrent, [&](const Expr& read) {
      return with_operands(read, from_corner(read.operands(), box));
    });
  });
  update.whole = ir::whole_of(destination, piece.type);
  return piece;
}

}  // namespace plait::compiler
