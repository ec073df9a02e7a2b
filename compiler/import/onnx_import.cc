#include "compiler/import/onnx_import.h"

#include "base/error.h"
#include "compiler/import/onnx/census.h"
#include "compiler/import/onnx/extra_outputs.h"
#include "compiler/import/onnx/scope.h"
#include "compiler/import/onnx/signature.h"

namespace plait::compiler {
namespace {

void check_supported(const onnx::Model& model) {
  if (const int64_t opset = onnx::default_opset(model.opsets); opset > onnx::kNewestOpset) {
    fail(ErrorCode::kUnsupported, "has opset {}, and the newest that Plait knows is {}", opset,
         onnx::kNewestOpset);
  }
  const std::string unsupported = list_unsupported(count_operators(model));
  if (!unsupported.empty()) fail(ErrorCode::kUnsupported, "unsupported operators: {}", unsupported);
}

void import_graph(const onnx::Model& model, const ImportOptions& options, ir::Program& program) {
  const onnx::GraphProto& graph = model.graph;
  onnx::Importer importer(model);
  onnx::Scope scope(importer);
  const std::vector<ir::TensorType> types = onnx::Signature(graph).types(options.dimensions);
  for (size_t n = 0; n < types.size(); ++n) {
    const std::string_view name = graph.inputs[n].name;
    scope.define(name, importer.builder.input(std::string(name), types[n]));
  }
  const std::vector<compose::Tensor> outputs = scope.add_graph(graph);
  for (size_t n = 0; n < outputs.size(); ++n) {
    importer.builder.add_output(std::string(graph.outputs[n].name), outputs[n]);
  }
  if (options.keep) onnx::add_extra_outputs(scope, options);
  importer.builder.finish(program);
}

}  // namespace

ir::Program import_onnx(const std::string& path, const ImportOptions& options) {
  const onnx::Model model = onnx::read_model(path);
  ir::Program program;
  try {
    check_supported(model);
    import_graph(model, options, program);
  } catch (const Error& error) {
    throw error.at(path);
  }
  for (const auto& [key, value] : model.metadata) program.metadata.emplace_back(key, value);
  return program;
}

}  // namespace plait::compiler
