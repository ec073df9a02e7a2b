// Ranges of an axis and boxes of a tensor, as dimensions, and which of them some loads can reach.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

struct IndexRange {
  ir::Expr begin;
  ir::Expr end;  // Exclusive.

  ir::Expr count() const { return end - begin; }
  bool operator==(const IndexRange&) const = default;
};

// A range for each axis.
using Box = std::vector<IndexRange>;

Box box_over(std::span<const ir::Expr> shape);
ir::Shape shape_of_box(std::span<const IndexRange> box);
// The points of a box, from variables that count from its corner.
std::vector<ir::Expr> points_of_box(const Box& box);

// Whether it does so at every shape.
bool encloses(const IndexRange& outer, const IndexRange& inner);

// Holds each value of `indices`. Nothing if there are none, or if one has no useful bounds.
std::optional<IndexRange> hull_of(std::span<const ir::Expr> indices);

// Holds each value of `indices` that is on an axis of `extent`. At every shape,
// 0 <= begin <= end <= extent.
IndexRange range_of(std::span<const ir::Expr> indices, const ir::Expr& extent);

// The part of `bounds` that is also in `range`. It lies within `bounds` even if it is empty.
IndexRange intersect(const IndexRange& range, const IndexRange& bounds);

// The row-major positions from the first element of `box` to its last, in a tensor of `shape`.
IndexRange stretch_of(std::span<const IndexRange> box, std::span<const ir::Expr> shape);

// The intervals that `indices` reach on an axis, in rising order, with those that overlap merged.
// Nothing if the axis is dynamic, or if an index is never on it.
std::vector<ir::Interval> disjoint_slices(std::span<const ir::Expr> indices,
                                          const ir::Expr& extent);

// An index may divide by an extent, since it is not evaluated where that is 0. A dimension always
// is, so this gives such a division a divisor of 1.
ir::Expr defined_everywhere(const ir::Expr& dimension);

}  // namespace plait::compiler
