// Operations that only move elements. Each is one op, whose loads do the index arithmetic.
// Negative axes count from the end.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

using Axes = std::vector<int64_t>;

// first, first + 1 and so on, without `end`.
Axes axes_between(int first, int end);
// For each axis of a tensor of `rank`, whether it is among `axes`, which may not repeat.
std::vector<bool> mark_axes(const Axes& axes, int rank);

// One extent may be -1, which stands for all that remains, if it is a constant or is_unchecked().
Tensor reshape(const Tensor& x, Shape shape);
// All elements as a vector.
Tensor flattened(const Tensor& x);
Tensor squeeze(const Tensor& x, const Axes& axes);
// The axes are those of the result.
Tensor unsqueeze(const Tensor& x, const Axes& axes);
// Gives a rank-1 tensor the rank at which it broadcasts along `axis` of `target`.
Tensor align_with(const Tensor& vector, const Tensor& target, int64_t axis);

// Axis N of the result is axis `order[N]` of `x`.
Tensor transpose(const Tensor& x, const Axes& order);
Tensor swap_axes(const Tensor& x, int64_t first, int64_t second);
Tensor move_axis_first(const Tensor& x, int64_t axis);

Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor tile(const Tensor& x, Exprs repeats);

// As in Python: negative positions count from the end, and all are clamped.
struct Slice {
  int64_t axis = 0;
  Expr start;
  Expr end;
  Expr step = 1;
};
Tensor slice(const Tensor& x, std::span<const Slice> slices);
// `count` elements from `start`, which the caller knows to be there.
Tensor narrow(const Tensor& x, int64_t axis, const Expr& start, const Expr& count);
std::vector<Tensor> split(const Tensor& x, int64_t axis, const Shape& sizes);
Tensor concatenate(std::span<const Tensor> parts, int64_t axis);

// A negative margin crops.
struct Margins {
  Expr before = 0;
  Expr after = 0;
};
enum class Border : uint8_t { kEdge, kReflect, kWrap };
// Both take margins for the last axes.
Tensor pad(const Tensor& x, std::span<const Margins> margins, const Expr& value);
Tensor pad(const Tensor& x, std::span<const Margins> margins, Border border);

}  // namespace plait::compiler::compose
