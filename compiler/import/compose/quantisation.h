// Narrow numbers, called steps, that stand for (step - zero point) * scale.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// A cast at which floats beyond the type's range, infinities included, become its largest.
Expr saturating_cast(ElementType type, const Expr& x);

// To the nearest, ties go up.
enum class PowerRounding : uint8_t { kUp, kDown, kNearest };
// The magnitude as an f8E8M0FNU. One that is too large is NaN, unless it saturates.
Expr to_power_of_two(const Expr& x, PowerRounding rounding, bool saturates);

// As a ui32, the element at `position` of a stream of bits, the least significant first.
Expr packed_bits(const std::function<Expr(const Expr&)>& byte_at, const Expr& position, int width);
// The last axis of `bytes` is such a stream. In the result it is the first `count` elements of
// `type`, which the caller knows to be there.
Tensor unpack(const Tensor& bytes, ElementType type, const Expr& count);

// Makes a scale or a zero point broadcast against `x`. A vector goes along `axis`.
Tensor spread(const Tensor& parameter, const Tensor& x, int64_t axis);
// Gives `shape` to a parameter that has one element for each `block` along `axis`.
Tensor spread_blocks(const Tensor& parameter, const Shape& shape, int axis, int64_t block);

// Integers give i32, and floats f32.
Tensor centred(const Tensor& steps, const std::optional<Tensor>& zero_point);
// The same, with a zero point that is yet to be spread, or null.
Tensor centred_along(const Tensor& steps, const Tensor* zero_point, int64_t axis);
// Adds the zero point, and rounds to its type. Integers always saturate.
Tensor round_to_steps(const Tensor& real, const Tensor& zero_point, bool saturates = true);

struct Quantised {
  Tensor steps;
  Tensor scale;
  Tensor zero_point;
};
// To ui8, over the range of its own elements and zero.
Quantised quantise_dynamically(const Tensor& x);

}  // namespace plait::compiler::compose
