// plait-replay: runs recorded numerical cases on a device. They share a process because opening a
// card can take a second, and there are hundreds of them.
#include <fmt/format.h>
#include <unistd.h>

#include <memory>

#include "base/mapped_file.h"
#include "base/text.h"
#include "benchmarks/bundle/programs/bound_module.h"
#include "tools/command_line/command_line.h"
#include "tools/values/npy.h"

namespace plait::bundle {
namespace {

constexpr const char* kSummary =
    R"(Runs recorded cases in order, and prints for each "case: ok", or what went wrong. It stops
early if the device is lost.

A case is STEM.plait and STEM.npy. The second holds the tolerance, as an f64, and then for each call
its inputs and its expected outputs.)";

// Throws at the first result that differs.
void replay(const BoundModule& module, std::string_view arrays) {
  const plait_function_info& function = module.function("main");
  const double tolerance = load_float(ElementType::kF64, tools::read_npy(arrays).at(0));
  for (int call = 0; !arrays.empty(); ++call) {
    Tensors inputs;
    while (inputs.size() < function.input_count) {
      inputs.push_back(tools::wrap(tools::read_npy(arrays)));
    }
    const Tensors results = module.call(function, inputs);
    for (size_t index = 0; index < results.size(); ++index) {
      if (const auto text = mismatch(*results[index], tools::read_npy(arrays), tolerance)) {
        reject("call {}, output {}: {}", call, quote(function.outputs[index]->name), *text);
      }
    }
  }
}

int replay_cases(tools::CommandLine& command_line) {
  std::string device = "cpu";
  std::vector<std::string> stems;
  int64_t seconds = 0;
  command_line.describe(kSummary);
  command_line.option("--device=SPEC", device, "For even logical devices. Odd ones are CPUs.");
  command_line.option("--case=STEM", stems, "Once for each case.");
  command_line.option("--hang_seconds=N", seconds, "SIGALRM ends a case that takes so long.");
  if (!command_line.parse()) return tools::kExitSuccess;

  int status = tools::kExitSuccess;
  // Each case is bound before the last is released, which keeps the card open.
  std::unique_ptr<BoundModule> module;
  for (const std::string& stem : stems) {
    alarm(seconds);
    try {
      module = std::make_unique<BoundModule>(stem + ".plait", device);
      replay(*module, MappedFile(stem + ".npy").text());
      tools::print("case: ok\n");
    } catch (const Error& error) {
      tools::print(fmt::format("case: {}\n", printable(error.what())));
      if (error.code() == ErrorCode::kDeviceFailure) return tools::kExitError;
      status = tools::kExitMismatch;
    }
  }
  return status;
}

}  // namespace
}  // namespace plait::bundle

int main(int argc, char** argv) {
  return plait::tools::run_tool("plait-replay", argc, argv, plait::bundle::replay_cases);
}
