#include "compiler/import/compose/gguf_blocks.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/views.h"

namespace plait::compiler::compose {
namespace {

// Reads the fields of one block, which start at offsets in bytes. Integers come as i32.
class GgufBlock {
 public:
  GgufBlock(const Tensor& blocks, Expr row) : blocks_(blocks), row_(std::move(row)) {}

  Expr byte(const Expr& offset) const { return cast(ElementType::kI32, blocks_({row_, offset})); }
  Expr signed_byte(const Expr& offset) const {
    return cast(ElementType::kI32, bitcast(ElementType::kI8, blocks_({row_, offset})));
  }
  Expr half(int offset) const {
    return cast(ElementType::kF32,
                bitcast(ElementType::kF16, cast(ElementType::kU16, pair(offset))));
  }
  Expr single(int offset) const {
    return bitcast(ElementType::kF32, pair(offset) | up(pair(offset + 2), 16));
  }

  // The n-th of a list of narrow numbers. They go through the low bits of `run` bytes, then through
  // the next bits of the same bytes, and so on, before they move to the next `run` bytes.
  Expr bits(int offset, int width, int run, const Expr& n) const {
    const int planes = 8 / width;
    const Expr all = byte(offset + floor_div(n, run * planes) * run + mod(n, run));
    const Expr shift = cast(ElementType::kI32, mod(floor_div(n, run), planes) * width);
    return ir::apply(ir::ScalarOp::kShiftRight, {all, shift}) & like(all, (1 << width) - 1);
  }

  static Expr up(const Expr& value, int shift) { return value * like(value, 1 << shift); }

 private:
  Expr pair(int offset) const { return byte(offset) | up(byte(offset + 1), 8); }

  const Tensor& blocks_;
  Expr row_;
};

Expr level(const Expr& step, int zero = 0) {
  return cast(ElementType::kF32, step - like(step, zero));
}

Expr level_among(const std::array<int, 16>& levels, const Expr& step) {
  Expr value = ir::number(ElementType::kF32, levels[0]);
  for (int n = 1; n < std::ssize(levels); ++n) {
    value = select(equal(step, like(step, n)), like(value, levels[n]), value);
  }
  return value;
}

Expr non_linear_level(const Expr& step) {
  return level_among({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                     step);
}

Expr five_bits(const GgufBlock& b, int offset, const Expr& n) {
  return b.bits(offset + 4, 4, 16, n) + GgufBlock::up(b.bits(offset, 1, 1, n), 4);
}

// Each 32 elements have a scale and a minimum of 6 bits. The last four of each are stored in
// pieces.
Expr with_six_bit_scales(const GgufBlock& b, const Expr& n, const Expr& step) {
  const Expr group = floor_div(n, 32);
  const Expr column = mod(group, 4);
  const auto factor = [&](int which) {
    const Expr whole = b.byte(4 + 4 * which + column) & ir::integer(ElementType::kI32, 63);
    const Expr pieces = b.bits(12, 4, 4, 4 * which + column) +
                        GgufBlock::up(b.bits(4 + 4 * which, 2, 4, 12 + column), 4);
    return b.half(2 * which) * level(select(less(group, 4), whole, pieces));
  };
  return factor(0) * level(step) - factor(1);
}

Expr two_bit_element(const GgufBlock& b, const Expr& n) {
  const Expr group = floor_div(n, 16);
  return b.half(80) * level(b.bits(0, 4, 16, group)) * level(b.bits(16, 2, 32, n)) -
         b.half(82) * level(b.bits(0, 4, 16, 16 + group));
}

Expr three_bit_element(const GgufBlock& b, const Expr& n) {
  const Expr group = floor_div(n, 16);
  const Expr scale = b.bits(96, 4, 8, group) + GgufBlock::up(b.bits(104, 2, 4, group), 4);
  const Expr step = b.bits(32, 2, 32, n) + GgufBlock::up(b.bits(0, 1, 32, n), 2);
  return b.half(108) * level(scale, 32) * level(step, 4);
}

Expr six_bit_element(const GgufBlock& b, const Expr& n) {
  const Expr step = b.bits(0, 4, 64, n) + GgufBlock::up(b.bits(128, 2, 32, n), 4);
  return b.half(208) * level(b.signed_byte(192 + floor_div(n, 16))) * level(step, 32);
}

Expr non_linear_element(const GgufBlock& b, const Expr& n) {
  const Expr group = floor_div(n, 32);
  const Expr scale = b.bits(4, 4, 1, group) + GgufBlock::up(b.bits(2, 2, 1, group), 4);
  return b.half(0) * level(scale, 32) * non_linear_level(b.bits(8, 4, 16, n));
}

// The levels are twice those of a 4-bit float, and the scale is half the stated power of two.
Expr microscaled_element(const GgufBlock& b, const Expr& n) {
  const Expr exponent = b.byte(0);
  const Expr subnormal = GgufBlock::up(exponent + like(exponent, 1), 21);
  const Expr normal = GgufBlock::up(exponent - like(exponent, 1), 23);
  return bitcast(ElementType::kF32, select(less(exponent, like(exponent, 2)), subnormal, normal)) *
         level_among({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12},
                     b.bits(1, 4, 16, n));
}

struct GgufFormat {
  std::string_view name;
  int elements;
  int bytes;
  Expr (*element)(const GgufBlock& b, const Expr& n);
};

// clang-format off
constexpr GgufFormat kGgufFormats[] = {
    {"q4_0", 32, 18, [](auto& b, auto& n) { return b.half(0) * level(b.bits(2, 4, 16, n), 8); }},
    {"q4_1", 32, 20,
     [](auto& b, auto& n) { return b.half(0) * level(b.bits(4, 4, 16, n)) + b.half(2); }},
    {"q5_0", 32, 22, [](auto& b, auto& n) { return b.half(0) * level(five_bits(b, 2, n), 16); }},
    {"q5_1", 32, 24,
     [](auto& b, auto& n) { return b.half(0) * level(five_bits(b, 4, n)) + b.half(2); }},
    {"q8_0", 32, 34, [](auto& b, auto& n) { return b.half(0) * level(b.signed_byte(2 + n)); }},
    {"q8_1", 32, 36, [](auto& b, auto& n) { return b.half(0) * level(b.signed_byte(4 + n)); }},
    {"q2_k", 256, 84, two_bit_element},
    {"q3_k", 256, 110, three_bit_element},
    {"q4_k", 256, 144,
     [](auto& b, auto& n) { return with_six_bit_scales(b, n, b.bits(16, 4, 32, n)); }},
    {"q5_k", 256, 176,
     [](auto& b, auto& n) {
       const Expr step = b.bits(48, 4, 32, n) + GgufBlock::up(b.bits(16, 1, 32, n), 4);
       return with_six_bit_scales(b, n, step);
     }},
    {"q6_k", 256, 210, six_bit_element},
    {"q8_k", 256, 292, [](auto& b, auto& n) { return b.single(0) * level(b.signed_byte(4 + n)); }},
    {"iq4_nl", 32, 18,
     [](auto& b, auto& n) { return b.half(0) * non_linear_level(b.bits(2, 4, 16, n)); }},
    {"iq4_xs", 256, 136, non_linear_element},
    {"tq2_0", 256, 66, [](auto& b, auto& n) { return b.half(64) * level(b.bits(0, 2, 32, n), 1); }},
    {"mxfp4", 32, 17, microscaled_element},
};
// clang-format on

}  // namespace

Tensor decode_gguf_blocks(const Tensor& bytes, std::string_view format, const Shape& shape) {
  const auto* layout = std::ranges::find(kGgufFormats, format, &GgufFormat::name);
  if (layout == std::end(kGgufFormats)) {
    fail(ErrorCode::kUnsupported, "the GGUF format {} is not supported", quote(format));
  }
  if (bytes.element() != ElementType::kU8)
    reject("expected bytes, got {}", name_of(bytes.element()));
  Builder& builder = bytes.builder();
  const Expr count = floor_div(ir::element_count(shape), layout->elements);
  builder.require(shape.empty()
                      ? ir::boolean(false)
                      : equal(mod(shape.back(), layout->elements), 0) &
                            equal(ir::element_count(bytes.shape()), count * layout->bytes),
                  "{} bytes do not give {} in blocks of {} elements and {} bytes",
                  {bytes.shape(), shape, layout->elements, layout->bytes});
  const Tensor blocks = reshape(bytes, {count, layout->bytes});
  const auto element = [&](const Index& i) { return layout->element({blocks, i[0]}, i[1]); };
  return reshape(builder.compute({count, layout->elements}, element), shape);
}

}  // namespace plait::compiler::compose
