#include "compiler/passes/index_range.h"

#include <algorithm>
#include <optional>

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;

struct Extremes {
  Expr least;
  Expr greatest;
};

// Bounds indices by dimensions. It looks at each shared part once.
class ExtremeFinder {
 public:
  std::optional<Extremes> of(const Expr& index) {
    if (index.is_dimension()) return Extremes{index, index};
    if (index.is(ScalarOp::kVariable)) return Extremes{0, index.operand(0) - 1};
    if (const auto found = known_.find(index); found != known_.end()) return found->second;
    std::optional<Extremes> extremes = index.is_index() ? by_operands(index) : std::nullopt;
    const ir::Interval interval = index.interval();
    if (!extremes && interval.min >= INT32_MIN && interval.max <= INT32_MAX)
      extremes = Extremes{interval.min, interval.max};
    return known_[index] = extremes;
  }

 private:
  // Of an operation that rises with each operand, or with all but factors and divisors of known
  // sign.
  std::optional<Extremes> by_operands(const Expr& index) {
    const bool is_product = index.is(ScalarOp::kMul);
    const bool is_quotient = index.is(ScalarOp::kFloorDiv) && index.operand(1).is_dimension();
    if (!is_product && !is_quotient && !index.is(ScalarOp::kAdd) && !index.is(ScalarOp::kMin) &&
        !index.is(ScalarOp::kMax)) {
      return std::nullopt;
    }
    std::vector<Expr> least;
    std::vector<Expr> greatest;
    bool falls = false;
    for (const Expr& operand : index.operands()) {
      const std::optional<Extremes> part = of(operand);
      if (!part) return std::nullopt;
      if (is_product && operand.interval().min < 0) {
        if (!operand.as_integer()) return std::nullopt;
        falls = !falls;
      }
      least.push_back(part->least);
      greatest.push_back(part->greatest);
    }
    if (falls) std::swap(least, greatest);
    return Extremes{with_operands(index, least), with_operands(index, greatest)};
  }

  ir::ExprMap<std::optional<Extremes>> known_;
};

}  // namespace

bool encloses(const IndexRange& outer, const IndexRange& inner) {
  return outer == inner ||
         is_true(less_equal(outer.begin, inner.begin) & less_equal(inner.end, outer.end));
}

Box box_over(std::span<const Expr> shape) {
  Box box;
  for (const Expr& extent : shape) box.push_back({0, extent});
  return box;
}

ir::Shape shape_of_box(std::span<const IndexRange> box) {
  ir::Shape shape;
  for (const IndexRange& range : box) shape.push_back(range.count());
  return shape;
}

std::vector<Expr> points_of_box(const Box& box) {
  std::vector<Expr> points = ir::variables_over(shape_of_box(box));
  for (size_t axis = 0; axis < box.size(); ++axis) points[axis] = points[axis] + box[axis].begin;
  return points;
}

std::optional<IndexRange> hull_of(std::span<const Expr> indices) {
  ExtremeFinder finder;
  std::optional<IndexRange> hull;
  for (const Expr& index : indices) {
    const std::optional<Extremes> extremes = finder.of(index);
    if (!extremes) return std::nullopt;
    const IndexRange range = {defined_everywhere(extremes->least),
                              defined_everywhere(extremes->greatest) + 1};
    hull = hull ? IndexRange{min(hull->begin, range.begin), max(hull->end, range.end)} : range;
  }
  return hull;
}

IndexRange range_of(std::span<const Expr> indices, const Expr& extent) {
  IndexRange whole = {0, extent};
  const std::optional<IndexRange> hull = hull_of(indices);
  return !hull || hull == whole ? whole : intersect(*hull, whole);
}

IndexRange intersect(const IndexRange& range, const IndexRange& bounds) {
  const Expr begin = min(max(range.begin, bounds.begin), bounds.end);
  return {begin, max(min(range.end, bounds.end), begin)};
}

IndexRange stretch_of(std::span<const IndexRange> box, std::span<const Expr> shape) {
  std::vector<Expr> first;
  std::vector<Expr> last;
  for (const IndexRange& range : box) {
    first.push_back(range.begin);
    last.push_back(range.end - 1);
  }
  return intersect({ir::flatten_index(shape, first), ir::flatten_index(shape, last) + 1},
                   {0, ir::element_count(shape)});
}

std::vector<ir::Interval> disjoint_slices(std::span<const Expr> indices, const Expr& extent) {
  const int64_t last = extent.as_integer().value_or(0) - 1;
  std::vector<ir::Interval> reached;
  for (const Expr& index : indices) {
    const auto [least, greatest] = index.interval();
    reached.push_back({std::max<int64_t>(least, 0), std::min(greatest, last)});
    if (reached.back().min > reached.back().max) return {};
  }
  std::ranges::sort(reached, {}, &ir::Interval::min);
  std::vector<ir::Interval> slices;
  for (const ir::Interval& next : reached) {
    if (slices.empty() || slices.back().max < next.min) slices.push_back(next);
    slices.back().max = std::max(slices.back().max, next.max);
  }
  return slices;
}

Expr defined_everywhere(const Expr& dimension) {
  Expr result = dimension;
  for (const ScalarOp op : {ScalarOp::kFloorDiv, ScalarOp::kMod}) {
    result = rewrite(result, op, [&](const Expr& division) {
      return ir::apply(op, {division.operand(0), max(division.operand(1), 1)});
    });
  }
  return result;
}

}  // namespace plait::compiler
