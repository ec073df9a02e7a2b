// The table of ONNX's operators. Each file of operators/ holds the rows of one family.
#pragma once

#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/import/onnx/node.h"

namespace plait::compiler::onnx {

// The last one whose changes the table follows.
inline constexpr int64_t kNewestOpset = 29;

using Results = std::vector<Tensor>;

struct Operator {
  std::string_view name;
  // The first opset that this row is right for. A row with a later one takes over from there.
  int since = 1;
  // The outputs from the node, or a formula for each element of its one or two inputs. A formula of
  // one input sees floats narrower than f32 as f32.
  std::variant<Tensor (*)(const Node&), Results (*)(const Node&), Expr (*)(const Expr&),
               Expr (*)(const Expr&, const Node&), Expr (*)(const Expr&, const Expr&),
               ValueList (*)(const Node&)>
      definition;

  ValueList apply(const Node& node) const;
};

// Null if there is none for that opset of the default domain.
const Operator* find_operator(std::string_view name, int64_t opset);

std::span<const Operator> math_operators();
std::span<const Operator> container_operators();
std::span<const Operator> control_flow_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> random_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> scattering_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> normalisation_operators();
std::span<const Operator> linear_operators();
std::span<const Operator> image_operators();
std::span<const Operator> detection_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> packing_operators();
std::span<const Operator> linear_attention_operators();
std::span<const Operator> transformer_operators();
std::span<const Operator> quantised_operators();

}  // namespace plait::compiler::onnx
