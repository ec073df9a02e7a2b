// plait-compile: turns a model into a module.
#include "base/error.h"
#include "compiler/pipeline/compile.h"
#include "tools/compile/compiler_flags.h"
#include "tools/tune/tune_flags.h"

namespace plait::tools {
namespace {

constexpr const char* kSummary =
    R"(Compiles an ONNX model, MLIR or a .pir program for one or more devices.

  plait-compile model.onnx -o model.plait
  plait-compile model.onnx -o model.plait --device=cuda+vulkan+cpu
  plait-compile model.onnx -o model.plait --device=cpu --device=cpu,memory=private --dim=batch=1..8
  plait-compile model.onnx --plan-only --profile=cluster.json --write-plan=plan.json)";

constexpr const char* kDeviceKeys =
    R"(Device keys (a GPU takes only budget, slow, slow_links and shuffle):
  arch=host|x86-64-v2|x86-64-v3|x86-64-v4|aarch64   the instructions to use; default host
  arch=x86-64-v3-vnni|x86-64-v4-vnni|x86-64-v4-bf16 the same, with extensions for narrow products
  arch=A+B+...  arch=portable                       code for each, or for x86-64 v2 to v4
  budget=200MiB                                     the most memory that the device may need
  threads=N  queues=N  cores=A-B  numa=N  spin=50us  memory=private
  slow=FACTOR  slow_links=FACTOR  shuffle=SEED      defaults for running, stored in the module

)";

int compile(CommandLine& command_line) {
  std::string input;
  std::string output;
  std::string stop_after;
  std::optional<ScopedPath> parameters;
  std::string plan;
  std::string drawing;
  bool plan_only = false;
  CompilerFlags flags;
  TuneFlags tune_flags;
  command_line.describe(kSummary, kDeviceKeys + describe_passes() +
                                      "\nExit status: 0 success, 2 any error. An error leaves no "
                                      "output file.");
  command_line.positional("MODEL", input, "An .onnx, .mlir, .mlirbc or .pir file.");
  command_line.output("-o,--output=FILE", output,
                      "The module to write. Required, but for --plan-only.");
  command_line.flag("--plan-only", plan_only,
                    "Make no module, and print predicted time and memory. Large weights are not "
                    "read, and an ONNX model's external data may be absent.");
  command_line.option(
      "--export-parameters=FILE",
      [&](const std::string& text) { parameters = ScopedPath::parse(text); },
      "[SCOPE=]FILE.safetensors: write the weights there instead of into the module, which then "
      "runs with --parameters.");
  flags.declare(command_line);
  command_line.output("--write-plan=FILE", plan,
                      "Write where each part runs and why, with predicted time and memory, as JSON "
                      "that --placement reads back.");
  command_line.output("--draw-plan=FILE", drawing,
                      "Draw the partitions and what crosses between them, for Graphviz's dot.");
  command_line.option("--stop-after=PASS", stop_after,
                      "Write the program after import or a pass, as .pir that compiles onward.");
  tune_flags.declare(command_line);
  if (!command_line.parse()) return kExitSuccess;
  if (plan_only && (!output.empty() || parameters || !stop_after.empty() || tune_flags.tunes())) {
    reject(
        "--plan-only makes no module, so it takes no -o, --export-parameters, --stop-after or "
        "--tune; --write-plan=FILE saves the plan");
  }
  if (!plan_only && output.empty()) reject("no output is given; pass -o FILE.plait, or see --help");

  std::string summary;
  flags.run([&](compiler::Options options) {
    options.exported_parameters = parameters;
    options.plan_output = plan;
    options.drawing_output = drawing;
    tune_flags.apply(input, output, options);
    if (plan_only) {
      summary = compiler::plan_file(input, std::move(options));
    } else {
      compiler::compile_file(input, output, options, stop_after);
    }
  });
  print(summary);
  print_note(tune_flags.report());
  return kExitSuccess;
}

}  // namespace
}  // namespace plait::tools

int main(int argc, char** argv) {
  return plait::tools::run_tool("plait-compile", argc, argv, plait::tools::compile);
}
