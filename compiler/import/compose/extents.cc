#include "compiler/import/compose/extents.h"

#include <algorithm>

namespace plait::compiler::compose {
namespace {

Expr replace(const Expr& expr, const Expr& part, const Expr& value) {
  return rewrite(expr, part.op(), [&](const Expr& found) { return found == part ? value : found; });
}

bool is_never_one(const Expr& extent) { return is_false(equal(extent, 1)); }

// Whether `b` is 1 whenever `a` is. This holds both ways between n and min(n, 512).
bool one_implies_one(const Expr& a, const Expr& b) {
  if (a == b || b == 1 || is_never_one(a)) return true;
  if (a == 1) return false;
  if (replace(b, a, 1) == 1) return true;
  if (b.as_integer()) return false;
  const Expr several = ir::symbol({.name = "", .min = 2, .max = INT64_MAX / 4});
  return is_never_one(replace(a, b, 0)) && is_never_one(replace(a, b, several));
}

// Whether an operand's `extent` may be 1 where the result's is not.
bool may_stretch(const Expr& extent, const Expr& result) {
  return !one_implies_one(extent, result);
}

Expr fits(const Expr& extent, const Expr& result) {
  const Expr same = equal(extent, result);
  return may_stretch(extent, result) ? same | equal(extent, 1) : same;
}

void append_factors(const Expr& extent, std::vector<Expr>& factors) {
  if (!extent.is(ir::ScalarOp::kMul)) return factors.push_back(extent);
  for (const Expr& factor : extent.operands()) append_factors(factor, factors);
}

}  // namespace

bool is_unchecked(const Expr& dimension) {
  const auto is_signed_symbol = [](const Expr& symbol) { return symbol.interval().min < 0; };
  return dimension.interval().min < 0 &&
         std::ranges::any_of(collect(dimension, ir::ScalarOp::kSymbol), is_signed_symbol);
}

Shape checked_shape(Builder& builder, const Shape& shape) {
  Shape checked = shape;
  for (Expr& extent : checked) {
    builder.require(less_equal(0, extent), "the shape {} has a negative extent", {shape});
    if (!is_unchecked(extent)) continue;
    builder.require(less_equal(extent, kAnyExtent.max), "the shape {} has an extent above {}",
                    {shape, kAnyExtent.max});
    extent = min(max(extent, 0), kAnyExtent.max);
  }
  return checked;
}

Expr simpler(const Expr& a, const Expr& b) {
  if (a.as_integer()) return a;
  return b.as_integer() || b.depth() < a.depth() ? b : a;
}

Shape broadcast_shapes(Builder& builder, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Expr& x = a[a.size() - back];
    const Expr& y = b[b.size() - back];
    const bool x_stretches = may_stretch(x, y);
    const bool y_stretches = may_stretch(y, x);
    Expr condition = equal(x, y);
    if (x_stretches) condition = condition | equal(x, 1);
    if (y_stretches) condition = condition | equal(y, 1);
    builder.require(condition, "shapes do not broadcast: {} and {}", {a, b});
    Expr& extent = result[result.size() - back];
    if (x_stretches) {
      extent = y_stretches ? ir::apply(ir::ScalarOp::kBroadcast, {x, y}) : y;
    } else {
      extent = y_stretches ? x : simpler(x, y);
    }
  }
  return result;
}

void require_broadcast(Builder& builder, const Shape& shape, const Shape& target) {
  constexpr std::string_view kMessage = "{} does not broadcast to {}";
  builder.require(ir::boolean(shape.size() <= target.size()), kMessage, {shape, target});
  const Exprs aligned = from(target, target.size() - shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    builder.require(fits(shape[axis], aligned[axis]), kMessage, {shape, target});
  }
}

Index broadcast_index(Exprs shape, Exprs result, Exprs index) {
  const size_t skipped = result.size() - shape.size();
  Index position;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr& along = index[skipped + axis];
    position.push_back(may_stretch(shape[axis], result[skipped + axis])
                           ? along * cast(ElementType::kI64, ~equal(shape[axis], 1))
                           : along);
  }
  return position;
}

bool empties(const Expr& extent, const Shape& shape) {
  return !extent.as_integer() && replace(ir::element_count(shape), extent, 0) == 0;
}

Expr quotient_of(const Shape& shape, const Shape& divisor) {
  // Cancels before multiplying, as a product of sums is expanded and its factors are then lost.
  std::vector<Expr> above;
  std::vector<Expr> below;
  for (const Expr& extent : shape) append_factors(extent, above);
  for (const Expr& extent : divisor) append_factors(extent, below);
  std::erase_if(below, [&](const Expr& factor) {
    const auto twin = std::ranges::find(above, factor);
    if (twin == above.end()) return false;
    above.erase(twin);
    return true;
  });
  return floor_div(ir::element_count(above), ir::element_count(below));
}

}  // namespace plait::compiler::compose
