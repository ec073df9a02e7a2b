// plait-calibrate: measures devices and links into a profile for plait-compile.
#include "base/atomic_file.h"
#include "base/error.h"
#include "compiler/pipeline/options.h"
#include "compiler/schedule/profile_file.h"
#include "tools/calibrate/calibrate.h"
#include "tools/command_line/command_line.h"

namespace plait::tools {
namespace {

constexpr const char* kSummary =
    R"(Measures devices, and the links between them, for plait-compile to place by.

  plait-calibrate --device=cpu --device=vulkan -o profile.json
  plait-compile model.onnx -o model.plait --device=cpu --device=vulkan --profile=profile.json

It takes a few seconds for each device. Run it while the machine is otherwise idle.)";

int calibrate_devices(CommandLine& command_line) {
  compiler::Options options;
  std::string output;
  command_line.describe(kSummary,
                        "Exit status: 0 success, 2 any error. An error leaves no output file.");
  command_line.option(
      "--device=SPEC",
      [&](const std::string& text) { options.devices.push_back(DeviceSpec::parse(text)); },
      "As for plait-compile, once for each logical device. Default: one cpu.");
  command_line.output("-o,--output=FILE", output, "The profile to write. Required.");
  if (!command_line.parse()) return kExitSuccess;
  if (output.empty()) reject("no output is given; pass -o FILE.json, or see --help");

  AtomicFile file(output);
  file.append(compiler::to_json(calibrate(compiler::logical_devices(options))));
  file.commit();
  return kExitSuccess;
}

}  // namespace
}  // namespace plait::tools

int main(int argc, char** argv) {
  return plait::tools::run_tool("plait-calibrate", argc, argv, plait::tools::calibrate_devices);
}
