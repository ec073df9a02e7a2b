// Operators that work on each element alone.
#include <limits>

#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/quantisation.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

// An element, in a formula.
using E = const Expr&;

Expr exclusive_or(E a, E b) { return ir::apply(ir::ScalarOp::kXor, {a, b}); }

Tensor fold(const Results& operands, Expr (*combine)(E, E)) {
  Tensor total = operands.front();
  for (size_t n = 1; n < operands.size(); ++n) total = map(total, operands[n], combine);
  return total;
}

// In their working type.
Tensor sum_of_inputs(const Node& node) {
  Results terms;
  for (const Tensor& x : node.inputs()) {
    check_same_element(node.input(0), x);
    terms.push_back(widen(x));
  }
  return fold(terms, ir::operator+);
}

Tensor mean_of_inputs(const Node& node) {
  return map(sum_of_inputs(node), [&](E total) {
    return cast(node.input(0).element(), total / like(total, node.inputs().size()));
  });
}

Expr is_infinite(E x, const Node& node) {
  const Expr infinity = like(x, std::numeric_limits<double>::infinity());
  return (equal(x, infinity) & ir::boolean(node.flag("detect_positive", true))) |
         (equal(x, -infinity) & ir::boolean(node.flag("detect_negative", true)));
}

Tensor bit_shift(const Node& node) {
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return map(node.input(0), node.input(1), left ? shift_left : shift_right);
}

Tensor cast_elements(const Node& node, ElementType type) {
  const bool saturates = node.flag("saturate", true);
  const auto rounding =
      node.choice<PowerRounding>("round_mode", {{"up", PowerRounding::kUp},
                                                {"down", PowerRounding::kDown},
                                                {"nearest", PowerRounding::kNearest}});
  if (!is_storage_type(type) || type == node.input(0).element()) return cast(type, node.input(0));
  return map(node.input(0), [&](E x) {
    if (type == ElementType::kF8E8M0) return to_power_of_two(x, rounding, saturates);
    if (is_float(type)) return saturates ? saturating_cast(type, x) : cast(type, x);
    if (!is_float(x.type())) return cast(type, x);
    // ONNX leaves a float that is out of range undefined, and its reference evaluator gives zero.
    const Expr whole = cast(ElementType::kI32, x);
    const Expr wrapped = cast(type, whole);
    return select(equal(cast(whole.type(), wrapped), whole), wrapped, like(wrapped, 0));
  });
}

Tensor bit_cast_elements(const Node& node) {
  const ElementType type = node.element_type("to");
  const ElementType from = node.input(0).element();
  if ((is_storage_type(type) || is_storage_type(from)) &&
      bit_width_of(type) != bit_width_of(from)) {
    reject("cannot bitcast {} to {}", name_of(from), name_of(type));
  }
  return map(node.input(0), [&](E x) {
    const bool has_bool = type == ElementType::kBool || x.type() == ElementType::kBool;
    return has_bool && size_of(type) == size_of(x.type()) ? cast(type, x) : bitcast(type, x);
  });
}

Expr clip_by_attributes(E x, const Node& node) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return clamp(x, like(x, node.real("min", -kLargest)), like(x, node.real("max", kLargest)));
}

Tensor clip_by_inputs(const Node& node) {
  return map(node.input(0), [&](Expr x) {
    if (const Tensor* low = node.optional_input(1)) x = max(x, low->item());
    if (const Tensor* high = node.optional_input(2)) x = min(x, high->item());
    return x;
  });
}

Expr selu(E x, const Node& node) {
  return like(x, node.real("gamma", 1.05070102214813232)) *
         elu(x, node.real("alpha", 1.67326319217681885));
}

Expr celu(E x, const Node& node) {
  const Expr alpha = like(x, node.real("alpha", 1));
  return select(less(x, like(x, 0)), alpha * expm1(x / alpha), x);
}

Expr gelu_of_node(E x, const Node& node) {
  return node.choice("approximate", {"none", "tanh"}) == 0 ? gelu(x) : gelu_by_tanh(x);
}

Expr swish_of_node(E x, const Node& node) { return swish(x, node.real("alpha", 1)); }

Tensor gated(const Node& node, Expr (*activation)(E, const Node&)) {
  return map(node.input(0), node.input(1), [&](E gate, E value) {
    return cast(gate.type(), activation(cast(working_type(gate.type()), gate), node)) * value;
  });
}

Expr shrink(E x, const Node& node) {
  const Expr real = is_float(x.type()) ? x : cast(ElementType::kF64, x);
  const Expr bias = like(real, node.real("bias", 0));
  const Expr limit = like(real, node.real("lambd", 0.5));
  return cast(x.type(), select(less(real, -limit), real + bias,
                               select(less(limit, real), real - bias, like(real, 0))));
}

constexpr Operator kMathOperators[] = {
    {"Add", 7, [](E a, E b) { return a + b; }},
    {"Sub", 7, [](E a, E b) { return a - b; }},
    {"Mul", 7, [](E a, E b) { return a * b; }},
    {"Div", 7, [](const Node& n) { return n.input(0) / n.input(1); }},
    {"Mod", 10, [](const Node& n) { return remainder(n.input(0), n.input(1), !n.flag("fmod")); }},
    {"Pow", 7, [](const Node& n) { return power(n.input(0), n.input(1)); }},
    {"Sum", 1, [](const Node& n) { return cast(n.input(0).element(), sum_of_inputs(n)); }},
    {"Mean", 1, mean_of_inputs},
    {"Min", 1, [](const Node& n) { return fold(n.inputs(), ir::min); }},
    {"Max", 1, [](const Node& n) { return fold(n.inputs(), ir::max); }},
    {"Clip", 1, clip_by_attributes},
    {"Clip", 11, clip_by_inputs},

    {"Neg", 1, [](E x) { return -x; }},
    {"Abs", 1, abs},
    {"Sign", 9, sign},
    {"Floor", 1, floor},
    {"Ceil", 1, ceil},
    {"Round", 11, round},
    {"Reciprocal", 1, [](E x) { return like(x, 1) / x; }},
    {"Sqrt", 1, sqrt},
    {"Exp", 1, exp},
    {"Expm1", 29, expm1},
    {"Log", 1, log},
    {"Log1p", 29, log1p},
    {"Erf", 9, erf},
    {"Sin", 7, sin},
    {"Cos", 7, cos},
    {"Tan", 7, tan},
    {"Asin", 7, asin},
    {"Acos", 7, acos},
    {"Atan", 7, atan},
    {"Sinh", 9, sinh},
    {"Cosh", 9, cosh},
    {"Tanh", 1, tanh},
    {"Asinh", 9, asinh},
    {"Acosh", 9, acosh},
    {"Atanh", 9, atanh},

    {"Equal", 7, ir::equal},
    {"Less", 7, ir::less},
    {"LessOrEqual", 12, ir::less_equal},
    {"Greater", 7, [](E a, E b) { return less(b, a); }},
    {"GreaterOrEqual", 12, [](E a, E b) { return less_equal(b, a); }},
    {"IsNaN", 9, is_nan},
    {"IsInf", 10, is_infinite},
    {"Where", 9, [](const Node& n) { return where(n.input(0), n.input(1), n.input(2)); }},

    {"Not", 1, [](E x) { return ~x; }},
    {"And", 7, [](E a, E b) { return a & b; }},
    {"Or", 7, [](E a, E b) { return a | b; }},
    {"Xor", 7, exclusive_or},
    {"BitwiseNot", 18, [](E x) { return ~x; }},
    {"BitwiseAnd", 18, [](E a, E b) { return a & b; }},
    {"BitwiseOr", 18, [](E a, E b) { return a | b; }},
    {"BitwiseXor", 18, exclusive_or},
    {"BitShift", 11, bit_shift},

    {"Cast", 6, [](const Node& n) { return cast_elements(n, n.element_type("to")); }},
    {"CastLike", 15, [](const Node& n) { return cast_elements(n, n.input(1).element()); }},
    {"BitCast", 26, bit_cast_elements},

    {"Relu", 1, relu},
    {"LeakyRelu", 1,
     [](E x, const Node& n) { return leaky_relu(x, like(x, n.real("alpha", 0.01F))); }},
    {"PRelu", 7, leaky_relu},
    // It was an experimental operator until opset 10.
    {"ThresholdedRelu", 1,
     [](E x, const Node& n) { return thresholded_relu(x, n.real("alpha", 1)); }},
    {"Elu", 1, [](E x, const Node& n) { return elu(x, n.real("alpha", 1)); }},
    {"Selu", 6, selu},
    {"Celu", 12, celu},
    {"Gelu", 20, gelu_of_node},
    {"GeGLU", 29, [](const Node& n) { return gated(n, gelu_of_node); }},
    {"Sigmoid", 1, sigmoid},
    {"HardSigmoid", 1,
     [](E x, const Node& n) {
       return hard_sigmoid(x, n.real("alpha", 0.2F), n.real("beta", 0.5));
     }},
    {"Swish", 24, swish_of_node},
    {"SwiGLU", 28, [](const Node& n) { return gated(n, swish_of_node); }},
    {"HardSwish", 14, hard_swish},
    {"Softplus", 1, softplus},
    {"Softsign", 1, softsign},
    {"Mish", 18, [](E x) { return x * tanh(softplus(x)); }},
    {"Shrink", 9, shrink},
};

}  // namespace

std::span<const Operator> math_operators() { return kMathOperators; }

}  // namespace plait::compiler::onnx
