// Operators that store small numbers densely in bytes or words.
#include <bit>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/gguf_blocks.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

// A group of codes are the digits of one number, the least significant first.
struct DigitGroups {
  explicit DigitGroups(const Node& node) {
    if (node.has("bits") && (node.has("radix") || node.has("group_size"))) {
      reject("bits excludes radix and group_size");
    }
    const int64_t bits = node.integer("bits", 1);
    if (bits < 1 || bits > 8) reject("bits is {}, and not from 1 to 8", bits);
    radix = node.has("bits") ? int64_t{1} << bits : node.integer("radix");
    const int64_t digits = node.has("bits") ? 1 : node.integer("group_size");
    if (radix < 2 || radix > 256 || digits < 1)
      reject("cannot group {} digits of radix {}", digits, radix);
    int64_t power = 1;
    while (std::ssize(powers) < digits) {
      powers.emplace_back(power);
      if (__builtin_mul_overflow(power, radix, &power)) reject("a group needs more than 63 bits");
    }
    width = std::bit_width(static_cast<uint64_t>(power - 1));
  }

  Expr groups_for(const Expr& codes) const { return ceil_div(codes, powers.size()); }

  int64_t radix;
  std::vector<Expr> powers;
  // The bits of one group.
  int64_t width;
};

int64_t word_width(ElementType type) {
  if (type != ElementType::kU8 && type != ElementType::kU32) {
    reject("words are ui8 or ui32, not {}", name_of(type));
  }
  return 8 * size_of(type);
}

// Reads `axis` as one stream of `given` bits from each element, and cuts that into `count` i64 of
// `wanted` bits. Zeros follow the stream.
Tensor regroup_bits(const Tensor& x, int axis, int64_t given, int64_t wanted, const Expr& count) {
  const auto piece = [&](const Index& i, const Index& k) {
    const Expr source = floor_div(i[axis] * wanted, given) + k[0];
    const Expr bits = cast(ElementType::kU64, x(with(i, axis, source)));
    const Expr offset = source * given - i[axis] * wanted;
    const Expr moved = select(less(offset, 0), shift_right(bits, cast(bits.type(), -offset)),
                              shift_left(bits, cast(bits.type(), offset)));
    return if_else(less(source, x.extent(axis)), moved, like(bits, 0));
  };
  const auto finish = [&](const Expr& bits) {
    return cast(ElementType::kI64, bits & ir::integer(bits.type(), INT64_MAX >> (63 - wanted)));
  };
  // A result starts at most this far into an element.
  const int64_t latest = given - std::gcd(wanted, given);
  const int64_t pieces = (latest + wanted + given - 1) / given;
  return x.builder().reduce(with(x.shape(), axis, count), ir::Combiner::kSum, {pieces}, piece,
                            finish);
}

Tensor pack_codes(const Node& node) {
  const Tensor& x = node.input(0);
  const int axis = x.axis(node.integer("axis", -1));
  const DigitGroups digits(node);
  const Expr groups = digits.groups_for(x.extent(axis));
  const Tensor powers = vector_of(node.builder(), ElementType::kI64, digits.powers);
  const auto term = [&](const Index& i, const Index& k) {
    const Expr position = i[axis] * powers.extent(0) + k[0];
    const Expr code = cast(ElementType::kI64, x(with(i, axis, position)));
    const Expr digit =
        node.builder().checked(is_within(code, digits.radix), code, "a code is out of range");
    return if_else(less(position, x.extent(axis)), digit, 0) * powers(k);
  };
  const Tensor numbers = node.builder().reduce(with(x.shape(), axis, groups), ir::Combiner::kSum,
                                               powers.shape(), term);
  const ElementType word = node.element_type("output_type", ElementType::kU8);
  const Expr words = ceil_div(groups * digits.width, word_width(word));
  return cast(word, regroup_bits(numbers, axis, digits.width, word_width(word), words));
}

Tensor unpack_codes(const Node& node) {
  const Tensor& x = node.input(0);
  const int axis = x.axis(node.integer("axis", -1));
  const DigitGroups digits(node);
  const Expr count = node.extent(1);
  const Expr groups = digits.groups_for(count);
  const Expr words = ceil_div(groups * digits.width, word_width(x.element()));
  node.builder().require(equal(x.extent(axis), words), "{} codes take {} words along axis {} of {}",
                         {count, words, axis, x.shape()});
  const Tensor numbers = regroup_bits(x, axis, word_width(x.element()), digits.width, groups);
  const Tensor powers = vector_of(node.builder(), ElementType::kI64, digits.powers);
  return node.builder().compute(with(x.shape(), axis, count), [&](const Index& i) {
    const Expr number = numbers(with(i, axis, floor_div(i[axis], powers.extent(0))));
    const Expr power = powers({mod(i[axis], powers.extent(0))});
    return cast(ElementType::kU8, mod(floor_div(number, power), digits.radix));
  });
}

Tensor dequantize_packed(const Node& node) {
  constexpr std::string_view kFamily = "gguf:";
  const std::string_view format = node.string("format");
  if (!format.starts_with(kFamily)) {
    fail(ErrorCode::kUnsupported, "the format {} is not supported", quote(format));
  }
  const std::vector<int64_t> extents = node.integers("shape");
  const Shape shape = checked_shape(node.builder(), {extents.begin(), extents.end()});
  return cast(node.element_type("output_dtype", ElementType::kF32),
              decode_gguf_blocks(node.input(0), format.substr(kFamily.size()), shape));
}

constexpr Operator kPackingOperators[] = {
    {"Pack", 29, pack_codes},
    {"Unpack", 29, unpack_codes},
    {"DequantizePacked", 29, dequantize_packed},
};

}  // namespace

std::span<const Operator> packing_operators() { return kPackingOperators; }

}  // namespace plait::compiler::onnx
