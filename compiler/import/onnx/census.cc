#include "compiler/import/onnx/census.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "compiler/import/onnx/microsoft/microsoft.h"

namespace plait::compiler::onnx {
namespace {

std::string display_name(const NodeProto& node, const Opsets& opsets) {
  std::string name = printable(node.op_type);
  if (!node.domain.empty()) return fmt::format("{}.{}", printable(node.domain), name);
  if (operator_for(node, opsets) || !find_operator(node.op_type, kNewestOpset)) return name;
  return fmt::format("{} of opset {}", name, default_opset(opsets));
}

}  // namespace

int64_t default_opset(const Opsets& opsets) { return opsets.contains("") ? opsets.at("") : 0; }

const Operator* operator_for(const NodeProto& node, const Opsets& opsets) {
  if (node.domain == kMicrosoftDomain) return find_microsoft_operator(node.op_type);
  return node.domain.empty() ? find_operator(node.op_type, default_opset(opsets)) : nullptr;
}

std::vector<OperatorUse> count_operators(const Model& model) {
  std::map<std::string, OperatorUse> uses;
  std::set<const FunctionProto*> called;
  std::vector<std::pair<const std::vector<NodeProto>*, const Opsets*>> bodies = {
      {&model.graph.nodes, &model.opsets}};
  while (!bodies.empty()) {
    const auto [nodes, opsets] = bodies.back();
    bodies.pop_back();
    for (const NodeProto& node : *nodes) {
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph) bodies.emplace_back(&attribute.graph->nodes, opsets);
      }
      const bool supported = operator_for(node, *opsets) != nullptr;
      const FunctionProto* function = supported ? nullptr : model.function_for(node);
      if (!function) {
        const std::string name = display_name(node, *opsets);
        ++uses.try_emplace(name, OperatorUse{name, 0, supported}).first->second.nodes;
      } else if (called.insert(function).second) {
        bodies.emplace_back(&function->nodes, &function->opsets);
      }
    }
  }
  std::vector<OperatorUse> sorted;
  for (const auto& [name, use] : uses) sorted.push_back(use);
  return sorted;
}

std::string list_unsupported(const std::vector<OperatorUse>& uses) {
  std::string listing;
  for (const OperatorUse& use : uses) {
    if (use.supported) continue;
    listing += fmt::format("{}{} ({} node{})", listing.empty() ? "" : ", ", use.name, use.nodes,
                           use.nodes == 1 ? "" : "s");
  }
  return listing;
}

}  // namespace plait::compiler::onnx
