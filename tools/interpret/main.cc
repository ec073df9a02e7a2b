// plait-interpret: runs a model in the reference interpreter, with no pass and no generated code.
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "compiler/ir/interpreter.h"
#include "compiler/pipeline/compile.h"
#include "tools/command_line/output_paths.h"
#include "tools/compile/compiler_flags.h"
#include "tools/values/tensor_text.h"
#include "tools/values/value_reader.h"
#include "tools/values/value_writer.h"

namespace plait::tools {
namespace {

constexpr const char* kSummary =
    R"(Runs a model in the reference interpreter, which is slow and shares only the importer with
compiled code. Values are spelled as for plait-run-module.

  plait-interpret model.onnx --input=@x.npy --output=@y.npy)";

const ir::Function& function_to_run(const ir::Program& program, const std::string& name) {
  std::vector<std::string> names;
  const ir::Function* last = nullptr;
  for (const ir::Function& function : program.functions) {
    if (function.linkage != ir::Linkage::kExported) continue;
    if (function.name == (name.empty() ? "main" : name)) return function;
    names.push_back(quote(function.name));
    last = &function;
  }
  if (name.empty() && names.size() == 1) return *last;
  fail(ErrorCode::kNotFound, "no function is named {}; --function takes one of: {}",
       quote(name.empty() ? "main" : name), fmt::join(names, ", "));
}

Parameter parameter_for(const std::string& name, const ir::TensorType& type) {
  Parameter parameter = {.name = name, .type = {type.element}};
  for (const ir::Expr& extent : type.shape) {
    parameter.type.shape.push_back(extent.as_integer().value_or(kDynamic));
    parameter.symbols.push_back(extent.is(ir::ScalarOp::kSymbol) ? extent.symbol().name : "");
  }
  return parameter;
}

std::vector<ir::Tensor> read_arguments(const ir::Function& function,
                                       std::span<const std::string> texts, ReadOptions options) {
  Parameters inputs = {"input"};
  for (const ir::ValueId id : function.inputs()) {
    inputs.list.push_back(parameter_for(function.ops[id].name, function.ops[id].type));
  }
  for (const ir::Symbol& symbol : function.symbols()) options.typical[symbol.name] = symbol.typical;
  std::vector<ir::Tensor> tensors;
  for (const HostTensor& input : ValueReader(std::move(options)).read_inputs(inputs, texts)) {
    const auto bytes = std::as_bytes(std::span(input.bytes()));
    tensors.push_back({input.type().element, input.type().shape,
                       ir::Data(std::vector<std::byte>(bytes.begin(), bytes.end()))});
  }
  return tensors;
}

int interpret(CommandLine& command_line) {
  std::string model;
  std::string name;
  std::vector<std::string> input_texts;
  std::vector<std::string> output_texts;
  ReadOptions reading;
  int64_t most_printed = 1024;
  compiler::Options options;
  command_line.describe(kSummary, "Exit status: 0 success, 2 any error.");
  command_line.positional("MODEL", model, "Whatever plait-compile reads.");
  command_line.option("--function=NAME", name, "Default: the only function, or else main.");
  declare_import_flags(command_line, options);
  command_line.option("--input=VALUE", input_texts, "Once for each input.");
  command_line.option("--seed=N", reading.seed, "For random values.");
  command_line.option("--output=TARGET", output_texts, "Once for each output. Default: print.");
  command_line.option("--output_max_element_count=N", most_printed, "Where printed tensors end.");
  if (!command_line.parse()) return kExitSuccess;
  if (most_printed < 0) reject("--output_max_element_count cannot be negative");

  const ir::Program program = compiler::import_program(model, options);
  const ir::Function& function = function_to_run(program, name);
  const std::vector<ir::Tensor> inputs = read_arguments(function, input_texts, reading);
  Parameters outputs = {"output"};
  for (const ir::Output& output : function.outputs) {
    outputs.list.push_back(parameter_for(output.name, function.ops[output.value].type));
  }
  ValueWriter writer(outputs, output_texts);
  for (const std::string& path : writer.paths()) refuse_to_replace(path, model, "the model");

  const std::vector<ir::Tensor> results = ir::interpret(program, function, inputs);
  for (size_t n = 0; n < results.size(); ++n) {
    const auto& [element, shape, data] = results[n];
    const HostTensor result = HostTensor::borrow({element, shape}, data.bytes().data());
    writer.write(n, result);
    if (!output_texts.empty() && !writer.prints(n)) continue;
    print(fmt::format("{}: {}\n", outputs.label(n), format_tensor(result, most_printed)));
  }
  writer.commit();
  return kExitSuccess;
}

}  // namespace
}  // namespace plait::tools

int main(int argc, char** argv) {
  return plait::tools::run_tool("plait-interpret", argc, argv, plait::tools::interpret);
}
