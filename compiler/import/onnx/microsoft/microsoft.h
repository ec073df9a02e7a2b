// The domain com.microsoft, which ONNX Runtime's optimiser and quantiser write. It has one version,
// yet keeps gaining attributes, so one that a definition does not ask for is refused.
#pragma once

#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

// Null if there is none.
const Operator* find_microsoft_operator(std::string_view name);

namespace microsoft {

std::span<const Operator> attention_operators();
std::span<const Operator> fused_operators();
std::span<const Operator> quantised_operators();

// The result of the default domain's operator `name`, on this node's inputs and attributes.
Tensor as_standard(const Node& node, std::string_view name);

// These throw kUnsupported, with the name, if the node has that input, or another value.
void refuse_input(const Node& node, size_t position, std::string_view name);
void refuse_other_than(const Node& node, std::string_view attribute, int64_t value);

// x + the input at `position`, if the node has it.
Tensor plus_optional(const Tensor& x, const Node& node, size_t position);

// (steps - zero point) * scale in f32, where those two are the inputs at these positions. The zero
// point may be left out. A vector of either goes along the last axis.
Tensor dequantised(const Tensor& steps, const Node& node, size_t scale, size_t zero_point);
// The same for the product of two tensors, which is exact until it is scaled.
struct QuantisedOperand {
  Tensor steps;
  Tensor scale;
  const Tensor* zero_point = nullptr;
};
Tensor quantised_product(const QuantisedOperand& a, const QuantisedOperand& b,
                         const Tensor* bias_steps = nullptr);

}  // namespace microsoft
}  // namespace plait::compiler::onnx
