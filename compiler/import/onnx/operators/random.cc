// Operators that draw new values each time that they run.
#include "compiler/import/compose/random.h"

#include <bit>

#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

RandomStream stream_of(const Node& node) {
  if (!node.has("seed")) return {node.builder(), std::nullopt};
  return {node.builder(), std::bit_cast<int64_t>(node.real("seed"))};
}

ElementType random_floats(ElementType type) {
  if (!is_float(type) || size_of(type) < 2) reject("expected floats, not {}", name_of(type));
  return type;
}

Tensor uniform_tensor(const Node& node, ElementType type, const Shape& shape) {
  const RandomStream stream = stream_of(node);
  const double low = node.real("low", 0);
  const double range = node.real("high", 1) - low;
  return node.builder().compute(shape, [&](const Index& i) {
    const Expr unit = cast(working_type(type), stream.uniform(type, ir::flatten_index(shape, i)));
    return cast(type, like(unit, low) + unit * like(unit, range));
  });
}

Tensor normal_tensor(const Node& node, ElementType type, const Shape& shape) {
  const RandomStream stream = stream_of(node);
  return node.builder().compute(shape, [&](const Index& i) {
    const Expr unit = stream.normal(working_type(type), ir::flatten_index(shape, i));
    return cast(type, like(unit, node.real("mean", 0)) + unit * like(unit, node.real("scale", 1)));
  });
}

template <auto kDraw>
Tensor random_of_shape(const Node& node) {
  if (!node.has("shape")) reject("attribute \"shape\" is missing");
  const std::vector<int64_t> extents = node.integers("shape");
  return kDraw(node, random_floats(node.element_type("dtype", ElementType::kF32)),
               Shape(extents.begin(), extents.end()));
}

template <auto kDraw>
Tensor random_like_input(const Node& node) {
  const Tensor& x = node.input(0);
  return kDraw(node, random_floats(node.element_type("dtype", x.element())), x.shape());
}

Tensor bernoulli_trials(const Node& node) {
  const Tensor& chances = node.input(0);
  const ElementType wide = working_type(random_floats(chances.element()));
  const RandomStream stream = stream_of(node);
  return node.builder().compute(chances.shape(), [&](const Index& i) {
    const Expr unit = stream.uniform(wide, ir::flatten_index(chances.shape(), i));
    return cast(node.element_type("dtype", chances.element()), less(unit, cast(wide, chances(i))));
  });
}

Tensor multinomial_samples(const Node& node) {
  random_floats(node.input(0).element());
  return cast(node.element_type("dtype", ElementType::kI32),
              sample_categories(stream_of(node), node.input(0), node.integer("sample_size", 1)));
}

Results dropout(const Node& node) {
  Builder& builder = node.builder();
  const Tensor& x = node.input(0);
  const ElementType wide = working_type(x.element());
  const auto scalar = [&](size_t position, const Expr& fallback) {
    if (!node.optional_input(position)) return fallback;
    const Expr load = node.input(position).item();
    const auto known = builder.known_elements(node.input(position));
    return cast(fallback.type(), known ? known->at(0) : load);
  };
  const Expr given_ratio = scalar(1, ir::number(wide, 0.5));
  const Expr trains = scalar(2, ir::boolean(false));
  const Expr zero = ir::number(wide, 0);
  if (is_false(trains) || given_ratio == zero) {
    const ElementType mask = node.opset() >= 10 ? ElementType::kBool : x.element();
    return {x, full(builder, x.shape(), ir::number(mask, 1))};
  }
  const Expr one = ir::number(wide, 1);
  const Expr is_valid = less_equal(zero, given_ratio) & less(given_ratio, one);
  const Tensor ratio = full(
      builder, {},
      if_else(trains, builder.checked(is_valid, given_ratio, "the ratio must be in [0, 1)"), zero));
  const RandomStream stream(builder,
                            node.has("seed") ? std::optional(node.integer("seed")) : std::nullopt);
  const Tensor kept = builder.compute(x.shape(), [&](const Index& i) {
    return less_equal(ratio({}), stream.uniform(wide, ir::flatten_index(x.shape(), i)));
  });
  const Tensor y = builder.compute(x.shape(), [&](const Index& i) {
    return cast(x.element(), select(kept(i), cast(wide, x(i)) / (one - ratio({})), zero));
  });
  return {y, kept};
}

constexpr Operator kRandomOperators[] = {
    {"RandomUniform", 1, random_of_shape<uniform_tensor>},
    {"RandomUniformLike", 1, random_like_input<uniform_tensor>},
    {"RandomNormal", 1, random_of_shape<normal_tensor>},
    {"RandomNormalLike", 1, random_like_input<normal_tensor>},
    {"Bernoulli", 15, bernoulli_trials},
    {"Multinomial", 7, multinomial_samples},
    {"Dropout", 7, dropout},
};

}  // namespace

std::span<const Operator> random_operators() { return kRandomOperators; }

}  // namespace plait::compiler::onnx
