#include "compiler/import/onnx/microsoft/microsoft.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/integer_products.h"
#include "compiler/import/compose/quantisation.h"
#include "compiler/import/compose/views.h"

namespace plait::compiler::onnx {

const Operator* find_microsoft_operator(std::string_view name) {
  for (const std::span<const Operator> family :
       {microsoft::attention_operators(), microsoft::fused_operators(),
        microsoft::quantised_operators()}) {
    const auto row = std::ranges::find(family, name, &Operator::name);
    if (row != family.end()) return &*row;
  }
  return nullptr;
}

namespace microsoft {

using namespace compose;

Tensor as_standard(const Node& node, std::string_view name) {
  return std::get<Tensor (*)(const Node&)>(find_operator(name, kNewestOpset)->definition)(node);
}

void refuse_input(const Node& node, size_t position, std::string_view name) {
  if (!node.optional_input(position)) return;
  fail(ErrorCode::kUnsupported, "input {}, {}, is not supported", position, name);
}

void refuse_other_than(const Node& node, std::string_view attribute, int64_t value) {
  if (node.integer(attribute, value) == value) return;
  fail(ErrorCode::kUnsupported, "attribute {} is {}; only {} is supported", quote(attribute),
       node.integer(attribute), value);
}

Tensor plus_optional(const Tensor& x, const Node& node, size_t position) {
  const Tensor* addend = node.optional_input(position);
  return addend ? x + broadcast_to(cast(x.element(), *addend), x.shape()) : x;
}

Tensor dequantised(const Tensor& steps, const Node& node, size_t scale, size_t zero_point) {
  return cast(ElementType::kF32, centred_along(steps, node.optional_input(zero_point), -1)) *
         cast(ElementType::kF32, spread(node.input(scale), steps, -1));
}

Tensor quantised_product(const QuantisedOperand& a, const QuantisedOperand& b,
                         const Tensor* bias_steps) {
  Tensor sums = centred_product(a.steps, a.zero_point, b.steps, b.zero_point);
  if (bias_steps) sums = sums + broadcast_to(*bias_steps, sums.shape());
  return cast(ElementType::kF32, sums) * (cast(ElementType::kF32, spread(a.scale, sums, -2)) *
                                          cast(ElementType::kF32, spread(b.scale, sums, -1)));
}

}  // namespace microsoft
}  // namespace plait::compiler::onnx
