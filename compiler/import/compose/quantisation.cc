#include "compiler/import/compose/quantisation.h"

#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/reductions.h"

namespace plait::compiler::compose {

Expr saturating_cast(ElementType type, const Expr& x) {
  if (!is_float(type)) return cast(type, x);
  const Expr real = cast(ElementType::kF32, x);
  const Expr largest = like(real, largest_float(type));
  // Unlike min and max, this keeps the sign of a NaN.
  return cast(type,
              select(less(largest, real), largest, select(less(real, -largest), -largest, real)));
}

Expr to_power_of_two(const Expr& x, PowerRounding rounding, bool saturates) {
  const auto word = [](int64_t value) { return ir::integer(ElementType::kU32, value); };
  constexpr int64_t kUnit = 1 << 23;  // Of an f32's exponent field, which is the result.
  const Expr bits = bitcast(ElementType::kU32, cast(ElementType::kF32, x)) & word(INT32_MAX);
  const int64_t carry = rounding == PowerRounding::kUp        ? kUnit - 1
                        : rounding == PowerRounding::kNearest ? kUnit / 2
                                                              : 0;
  // The least power is a denormal f32, and the gap above it is half as wide.
  const Expr rounded = select(less(bits, word(kUnit)), bits + word(carry / 2), bits + word(carry));
  Expr field = shift_right(rounded, word(23));
  if (saturates) field = min(field, word(254));
  field = select(less(bits, word(255 * kUnit + (saturates ? 1 : 0))), field, word(255));
  return bitcast(ElementType::kF8E8M0, cast(ElementType::kU8, field));
}

Expr packed_bits(const std::function<Expr(const Expr&)>& byte_at, const Expr& position, int width) {
  const auto around = [&](const Expr& bit) {
    return cast(ElementType::kU32, byte_at(floor_div(bit, 8)));
  };
  const Expr first = position * width;
  Expr bits = around(first);
  if (8 % width != 0) bits = bits | around(first + width - 1) * like(bits, 256);
  return ir::apply(ir::ScalarOp::kShiftRight, {bits, cast(bits.type(), mod(first, 8))}) &
         like(bits, (1 << width) - 1);
}

Tensor unpack(const Tensor& bytes, ElementType type, const Expr& count) {
  const int last = bytes.rank() - 1;
  return bytes.builder().compute(with(bytes.shape(), last, count), [&](const Index& i) {
    const auto byte_at = [&](const Expr& position) { return bytes(with(i, last, position)); };
    return bitcast(type, cast(ElementType::kU8, packed_bits(byte_at, i[last], bit_width_of(type))));
  });
}

Tensor spread(const Tensor& parameter, const Tensor& x, int64_t axis) {
  if (ir::element_count(parameter.shape()) == 1) return reshape(parameter, {});
  if (parameter.rank() != 1) return parameter;
  return align_with(broadcast_to(parameter, {x.extent(axis)}), x, axis);
}

Tensor spread_blocks(const Tensor& parameter, const Shape& shape, int axis, int64_t block) {
  const Tensor blocks = broadcast_to(parameter, with(shape, axis, ceil_div(shape[axis], block)));
  return parameter.builder().compute(
      shape, [&](const Index& i) { return blocks(with(i, axis, floor_div(i[axis], block))); });
}

Tensor centred(const Tensor& steps, const std::optional<Tensor>& zero_point) {
  const ElementType wide = is_float(steps.element()) ? ElementType::kF32 : ElementType::kI32;
  if (!zero_point) return cast(wide, steps);
  check_same_element(steps, *zero_point);
  return cast(wide, steps) - cast(wide, *zero_point);
}

Tensor centred_along(const Tensor& steps, const Tensor* zero_point, int64_t axis) {
  return centred(steps,
                 zero_point ? std::optional(spread(*zero_point, steps, axis)) : std::nullopt);
}

Tensor round_to_steps(const Tensor& real, const Tensor& zero_point, bool saturates) {
  const ElementType type = zero_point.element();
  return map_all({{real, zero_point}}, [&](Exprs x) {
    const Expr offset = cast(x[0].type(), x[1]);
    if (!is_float(type)) return cast(type, round(x[0]) + offset);
    // Subtracting zero keeps the sign of a zero.
    const Expr sum = x[0] - (like(offset, 0) - offset);
    return saturates ? saturating_cast(type, sum) : cast(type, sum);
  });
}

Quantised quantise_dynamically(const Tensor& x) {
  const Axes axes = axes_between(0, x.rank());
  const Tensor low =
      map(reduce(x, axes, ir::Combiner::kMin), [](const Expr& e) { return min(e, like(e, 0)); });
  const Tensor high = map(reduce(x, axes, ir::Combiner::kMax), relu);
  const Tensor scale = map(high - low, [](const Expr& width) {
    return select(equal(width, like(width, 0)), like(width, 1), width / like(width, 255));
  });
  const Tensor zero_point =
      map(low / scale, [](const Expr& steps) { return cast(ElementType::kU8, round(-steps)); });
  return {round_to_steps(x / scale, zero_point), scale, zero_point};
}

}  // namespace plait::compiler::compose
