#include "compiler/import/compose/random.h"

#include <cmath>
#include <numbers>

#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/reductions.h"
#include "compiler/import/compose/updates.h"
#include "compiler/ir/draw.h"

namespace plait::compiler::compose {
namespace {

Expr random_word(uint64_t bits) {
  return ir::integer(ElementType::kU64, static_cast<int64_t>(bits));
}

// Output number `position` of the generator SplitMix64, whose state starts at `key`.
Expr split_mix(const Expr& key, const Expr& position) {
  const auto folded = [](const Expr& x, int shift) {
    return ir::apply(ir::ScalarOp::kXor, {x, shifted_down(x, shift)});
  };
  Expr x = key + cast(ElementType::kU64, position + 1) * random_word(0x9e3779b97f4a7c15);
  x = folded(x, 30) * random_word(0xbf58476d1ce4e5b9);
  x = folded(x, 27) * random_word(0x94d049bb133111eb);
  return folded(x, 31);
}

int significant_bits_of(ElementType type) {
  switch (type) {
    case ElementType::kF64: return 53;
    case ElementType::kF16: return 11;
    case ElementType::kBF16: return 8;
    default: return 24;
  }
}

}  // namespace

RandomStream::RandomStream(Builder& builder, std::optional<int64_t> seed) {
  const ir::Interval bounds = {0, kAnyInteger.max};
  const std::vector<Expr> drawn = {builder.new_symbol("seed", bounds),
                                   builder.new_symbol("draws", bounds)};
  builder.call(std::string(ir::kDrawFunction), {}, drawn, {});
  key_ = split_mix(split_mix(cast(ElementType::kU64, seed ? *seed : drawn[0]), 0), drawn[1]);
}

Expr RandomStream::uniform(ElementType type, const Expr& position) const {
  const int digits = significant_bits_of(type);
  const Expr whole = cast(digits < 32 ? ElementType::kI32 : ElementType::kI64,
                          shifted_down(split_mix(key_, position), 64 - digits));
  const ElementType wide = working_type(type);
  return cast(type, cast(wide, whole) * ir::number(wide, std::ldexp(1, -digits)));
}

// By the transform of Box and Muller.
Expr RandomStream::normal(ElementType type, const Expr& position) const {
  const Expr tail = ir::number(type, 1) - uniform(type, 2 * position);
  const Expr angle = uniform(type, 2 * position + 1) * ir::number(type, 2 * std::numbers::pi);
  return sqrt(abs(ir::number(type, 2) * log(tail))) * cos(angle);
}

Tensor sample_categories(const RandomStream& stream, const Tensor& logits, const Expr& count) {
  Builder& builder = logits.builder();
  builder.require(equal(logits.rank(), 2), "expected a matrix, got {}", {logits.shape()});
  const Expr& categories = logits.extent(1);
  builder.require(less(0, categories), "there are no classes to choose from");
  const Tensor totals = scan(softmax(widen(logits), {1}), 1, std::plus<Expr>());
  const Shape shape = {logits.extent(0), count};
  const Tensor thresholds = builder.compute(shape, [&](const Index& i) {
    return stream.uniform(totals.element(), ir::flatten_index(shape, i)) *
           totals({i[0], categories - 1});
  });
  return builder.reduce(
      shape, ir::Combiner::kSum, {max(categories - 1, 0)}, [&](const Index& i, const Index& k) {
        return cast(ElementType::kI64, less_equal(totals({i[0], k[0]}), thresholds(i)));
      });
}

}  // namespace plait::compiler::compose
