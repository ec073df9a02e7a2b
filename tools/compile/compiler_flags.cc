#include "tools/compile/compiler_flags.h"

#include <fmt/core.h>

#include "compiler/pipeline/compile.h"
#include "compiler/schedule/profile_file.h"
#include "tools/compile/progress_line.h"
#include "tools/compile/software_devices.h"

namespace plait::tools {
namespace {

bool names_plan(std::string_view placement) {
  return !placement.starts_with("random:") && placement.find_first_of("./") != placement.npos;
}

}  // namespace

void declare_import_flags(CommandLine& command_line, compiler::Options& options) {
  command_line.option(
      "--dim=NAME=RANGE",
      [&options](const std::string& text) {
        options.dimensions.push_back(compiler::DimensionRange::parse(text));
      },
      "N fixes a dynamic dimension, and LO..HI[:TYPICAL] bounds it. TYPICAL affects speed only.");
  command_line.option("--keep=PATTERN", options.keep,
                      "Make the values or nodes with this name extra outputs. * stands for any "
                      "text. May be repeated.");
}

void CompilerFlags::declare(CommandLine& command_line) {
  command_line.section("Devices and shapes");
  command_line.option(
      "--device=SPEC",
      [this](const std::string& text) { options_.devices.push_back(DeviceSpec::parse(text)); },
      "[NAME=]KIND[+KIND...][,key=value...], once for each logical device. KIND is cpu, vulkan or "
      "cuda; a list carries code for each, and binds the first that is present. Default: one cpu.");
  command_line.option(
      "--placement=HOW",
      [this](const std::string& text) {
        plan_path_ = names_plan(text) ? text : "";
        if (plan_path_.empty()) options_.placement = compiler::Placement::parse(text);
      },
      "auto, the default: whatever is predicted to be fastest, within the budgets. pipeline: a "
      "contiguous stage for each device. random:SEED: for testing. A path, such as plan.json: "
      "follow that plan. Pins in the program always hold.");
  command_line.option(
      "--optimize-for=GOAL",
      [this](const std::string& text) { options_.objective = compiler::parse_objective(text); },
      "latency, the default, or throughput: what --placement=auto aims for.");
  command_line.option("--profile=FILE", options_.profile_file,
                      "The devices' speeds, from plait-calibrate, or a described cluster, whose "
                      "devices are then the default. Default: a guess from kinds and keys.");
  declare_import_flags(command_line, options_);

  command_line.optional(
      "--state=[INPUT:OUTPUT]", [this](const std::string& text) { options_.state.push_back(text); },
      "Keep that output on its device, as that input of the next call. May be repeated. Alone, it "
      "finds pairs such as past and present keys by their names.");
  command_line.option("--donate=PATTERN", options_.donated,
                      "Update the inputs with this name in place, for callers that donate them. "
                      "* stands for any text. May be repeated.");

  command_line.section("Narrower numbers, which change the results");
  command_line.option(
      "--weights=TYPE",
      [this](const std::string& text) { options_.weights = compiler::parse_weights(text); },
      "f32, the default, f16 or int8: how to store large weights. Arithmetic stays f32.");
  command_line.option(
      "--arithmetic=TYPE",
      [this](const std::string& text) { options_.arithmetic = compiler::parse_arithmetic(text); },
      "f32, the default, or bf16: round both operands of products with large weights. Faster with "
      "AVX512-BF16; other devices round alike.");

  command_line.section("Looking inside");
  command_line.option(
      "--dump=DIR", options_.dump_folder,
      "Write the program after each pass, and each kernel's schedule and assembly.");
  command_line.flag("--no-sharding", options_.no_sharding,
                    "Let --placement=auto place whole operators only, and split none.");
  command_line.flag("--copy-before-write", options_.copy_before_write,
                    "Update nothing in place. The results are the same.");
  command_line.flag("--no-winograd", options_.no_winograd,
                    "Do convolutions directly: slower, with smaller weights and less rounding.");
  command_line.flag("--time-passes", time_passes_, "Print how long each pass took, to stderr.");
}

void CompilerFlags::run(const std::function<void(const compiler::Options&)>& work) const {
  std::string times;
  double total = 0;
  std::string notes;
  const auto add_time = [&](std::string_view name, double seconds) {
    times += fmt::format("{:9.3f} s  {}\n", seconds, name);
  };
  {
    ProgressLine progress;
    compiler::Options options = options_;
    if (!plan_path_.empty()) compiler::follow_plan(plan_path_, options);
    if (options.devices.empty() && !options.profile_file.empty())
      options.devices = compiler::read_cluster_devices(options.profile_file);
    options.on_progress = [&](std::string_view activity) { progress.show(activity); };
    options.on_pass_done = [&](std::string_view pass, std::chrono::duration<double> time) {
      add_time(pass, time.count());
      total += time.count();
    };
    options.is_software = [&](const DeviceSpec& device) {
      const std::optional<std::string> found = software_device_for(device);
      if (found && !options.plan &&
          options.placement.strategy == compiler::Placement::Strategy::kAuto) {
        notes += fmt::format(
            "Placed for this machine, where {} is software. For a real card, pass its --profile, "
            "or give the CPU a fixed arch.\n",
            *found);
      }
      return found.has_value();
    };
    options.on_note = [&](std::string_view note) { notes += fmt::format("{}\n", note); };
    options.on_cpu_needs = [&](std::string_view lines) { notes += lines; };
    work(options);
  }
  print_note(notes);
  add_time("total", total);
  if (time_passes_) print_note(times);
}

std::string describe_passes() {
  std::string text = "Passes, in the pipeline's order:\n";
  for (const auto& [name, summary] : compiler::list_passes()) {
    text += fmt::format("  {:<21}{}\n", name, summary);
  }
  return text;
}

}  // namespace plait::tools
