#include "compiler/import/onnx/extra_outputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace plait::compiler::onnx {
namespace {

// `owner` is the path of the node that these are in, and `obstacle` applies to them all.
void list_values(const std::vector<NodeProto>& nodes, const std::string& owner,
                 const std::string& obstacle, std::vector<SourceValue>& values) {
  for (size_t n = 0; n < nodes.size(); ++n) {
    const NodeProto& node = nodes[n];
    const std::string name = owner + (node.name.empty() ? fmt::format("{}_{}", node.op_type, n)
                                                        : std::string(node.name));
    for (const std::string_view output : node.outputs) {
      if (!output.empty()) values.push_back({std::string(output), {name}, false, obstacle});
    }
    for (const AttributeProto& attribute : node.attributes) {
      if (!attribute.graph) continue;
      const std::string inside = fmt::format(
          "is inside the node {} ({}), so a call may compute it many times or never; keep that "
          "node's outputs instead",
          quote(name), printable(node.op_type));
      list_values(attribute.graph->nodes, name + "/", obstacle.empty() ? inside : obstacle, values);
    }
  }
}

}  // namespace

void add_extra_outputs(Scope& scope, const ImportOptions& options) {
  const Model& model = scope.importer().model;
  std::vector<SourceValue> values;
  list_values(model.graph.nodes, "", "", values);
  for (SourceValue& value : values) {
    value.is_output =
        std::ranges::count(model.graph.outputs, value.name, &ValueInfoProto::name) > 0;
    if (value.obstacle.empty() && !scope.value_of(value.name)->is_tensor()) {
      value.obstacle = "is a sequence or an optional";
    }
  }
  for (const auto& [key, function] : model.functions) {
    const std::string obstacle = fmt::format(
        "is inside the function {}; keep the outputs of a call instead", quote(function.name));
    list_values(function.nodes, fmt::format("{}/", function.name), obstacle, values);
  }
  for (const size_t n : options.keep(values)) {
    scope.importer().builder.add_output(values[n].name, *scope.value_of(values[n].name)->tensor);
  }
}

}  // namespace plait::compiler::onnx
