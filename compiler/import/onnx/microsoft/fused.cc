// Operators that stand for a few of the default domain's: activations, products and layer norms.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "compiler/import/compose/contractions.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/gather.h"
#include "compiler/import/compose/reductions.h"
#include "compiler/import/onnx/microsoft/microsoft.h"

namespace plait::compiler::onnx::microsoft {
namespace {

using namespace compose;

Tensor biased(const Node& node, Expr (*activation)(const Expr&)) {
  const Tensor& x = node.input(0);
  return cast(x.element(), map(plus_optional(widen(x), node, 1), activation));
}

// The attribute "activation", with the parameters that the default domain's operator has.
class Activation {
 public:
  Activation(const Node& node, std::vector<double> parameters)
      : name_(node.has("activation") ? node.string("activation") : ""),
        parameters_(std::move(parameters)) {}

  Tensor operator()(const Tensor& x) const {
    return cast(x.element(), map(widen(x), [&](const Expr& e) { return of_element(e); }));
  }

 private:
  Expr of_element(const Expr& x) const {
    if (name_.empty()) return x;
    if (name_ == "Relu") return relu(x);
    if (name_ == "Tanh") return tanh(x);
    if (name_ == "Sigmoid") return sigmoid(x);
    if (name_ == "Softplus") return softplus(x);
    if (name_ == "HardSwish") return hard_swish(x);
    if (name_ == "LeakyRelu") return leaky_relu(x, like(x, parameter(0)));
    if (name_ == "Elu") return elu(x, parameter(0));
    if (name_ == "HardSigmoid") return hard_sigmoid(x, parameter(0), parameter(1));
    if (name_ == "Clip") return clamp(x, like(x, parameter(0)), like(x, parameter(1)));
    fail(ErrorCode::kUnsupported, "the activation {} is not supported", quote(name_));
  }

  double parameter(size_t position) const {
    if (position >= parameters_.size()) reject("the activation {} lacks a parameter", quote(name_));
    return parameters_[position];
  }

  std::string_view name_;
  std::vector<double> parameters_;
};

Tensor fused_conv(const Node& node) {
  const Activation activation(node, node.reals("activation_params"));
  const Tensor* addend = node.optional_input(3);
  const Tensor y = as_standard(node, "Conv");
  return activation(addend ? y + *addend : y);
}

Tensor fused_gemm(const Node& node) {
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta"}) {
    if (!node.has(name)) break;
    parameters.push_back(node.real(name));
  }
  node.allow("beta");  // Gemm asks for it only if there is a bias.
  const Activation activation(node, std::move(parameters));
  return activation(as_standard(node, "Gemm"));
}

Tensor fused_matmul(const Node& node) {
  const auto operand = [&](size_t position, std::string_view batch_first,
                           std::string_view transposed) {
    Tensor x = widen(node.input(position));
    if (node.flag(batch_first) && x.rank() > 2) {
      Axes order = axes_between(0, x.rank());
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      x = transpose(x, order);
    }
    return node.flag(transposed) && x.rank() > 1 ? swap_axes(x, -2, -1) : x;
  };
  const Tensor a = operand(0, "transBatchA", "transA");
  return cast(node.input(0).element(),
              matmul(a, operand(1, "transBatchB", "transB")) * node.real("alpha", 1));
}

double small_epsilon(const Node& node) { return node.real("epsilon", 1e-12F); }

Tensor scaled(const Tensor& x, const Tensor& gain) {
  return x * broadcast_to(cast(x.element(), gain), x.shape());
}

Results skip_layer_normalisation(const Node& node) {
  const ElementType type = node.input(0).element();
  const Tensor total = plus_optional(widen(node.input(0)) + widen(node.input(1)), node, 4);
  const auto [values, average, inverse] = standardise(total, {-1}, small_epsilon(node));
  return {cast(type, plus_optional(scaled(values, node.input(2)), node, 3)),
          unsqueeze(average, {-1}), unsqueeze(inverse, {-1}), cast(type, total)};
}

Results skip_simplified_layer_normalisation(const Node& node) {
  const ElementType type = node.input(0).element();
  const Tensor total = plus_optional(widen(node.input(0)) + widen(node.input(1)), node, 3);
  const Tensor inverse = map(unsqueeze(mean(total * total, {-1}), {-1}), [&](const Expr& square) {
    return like(square, 1) / sqrt(square + like(square, small_epsilon(node)));
  });
  return {cast(type, scaled(total * inverse, node.input(2))),
          full(node.builder(), inverse.shape(), ir::number(inverse.element(), 0)), inverse,
          cast(type, total)};
}

// `real` gives the numbers that elements of the input at a position stand for.
Results embed(const Node& node, const Tensor* given_positions,
              const std::function<Tensor(const Tensor&, size_t)>& real) {
  Builder& builder = node.builder();
  const Tensor& words = node.input(0);
  builder.require(equal(words.rank(), 2), "expected [batch, sequence], got {}", {words.shape()});
  const auto look_up = [&](size_t table, const Tensor& ids) {
    return real(take(node.input(table), ids, 0), table);
  };
  Tensor total =
      look_up(2, words) +
      look_up(3, given_positions ? *given_positions : range(builder, 0, words.extent(1), 1));
  if (const Tensor* segments = node.optional_input(1)) total = total + look_up(4, *segments);
  const Tensor values = standardise(total, {-1}, small_epsilon(node)).values;
  const Tensor y = scaled(values, real(node.input(5), 5)) + real(node.input(6), 6);

  const Tensor* mask = node.optional_input(7);
  const auto is_set = [](const Expr& e) { return cast(ElementType::kI32, equal(e, like(e, 1))); };
  return {y,
          mask ? sum(map(*mask, is_set), {1})
               : full(builder, {words.extent(0)}, ir::integer(ElementType::kI32, 0)),
          total};
}

Results embed_layer_normalisation(const Node& node) {
  node.allow("mask_index_type");  // It only guides shape inference.
  const Results results =
      embed(node, node.optional_input(8), [](const Tensor& x, size_t) { return widen(x); });
  const ElementType type = node.input(2).element();
  return {cast(type, results[0]), results[1], cast(type, results[2])};
}

// The scales of inputs 2 to 6 come after the mask, and then their zero points.
Results quantised_embed_layer_normalisation(const Node& node) {
  return embed(node, nullptr, [&](const Tensor& steps, size_t position) {
    return dequantised(steps, node, position + 6, position + 11);
  });
}

constexpr Operator kFusedOperators[] = {
    {"Gelu", 1, gelu},
    {"BiasGelu", 1, [](const Node& n) { return biased(n, gelu); }},
    {"FastGelu", 1, [](const Node& n) { return biased(n, gelu_by_tanh); }},
    {"QuickGelu", 1,
     [](const Expr& x, const Node& n) { return swish(x, n.real("alpha", 1.702F)); }},
    {"FusedConv", 1, fused_conv},
    {"FusedGemm", 1, fused_gemm},
    {"FusedMatMul", 1, fused_matmul},
    {"TransposeMatMul", 1, fused_matmul},
    {"SkipLayerNormalization", 1, skip_layer_normalisation},
    {"SkipSimplifiedLayerNormalization", 1, skip_simplified_layer_normalisation},
    {"EmbedLayerNormalization", 1, embed_layer_normalisation},
    {"QEmbedLayerNormalization", 1, quantised_embed_layer_normalisation},
};

}  // namespace

std::span<const Operator> fused_operators() { return kFusedOperators; }

}  // namespace plait::compiler::onnx::microsoft
