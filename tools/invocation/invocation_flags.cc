#include "tools/invocation/invocation_flags.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "tools/invocation/handles.h"

namespace plait::tools {
namespace {

constexpr const char* kGuide = R"(Values:
  5   true   f32=2              a scalar
  2x2xi32=[1 2][3 4]            a tensor; 2x2xf32=7 is a splat, and 2x2xf32 is zeros
  2x2xf32=@f.bin                raw bytes
  @f.npy   +f.npy   *f.npy      a file's first array, its next one, all that remain
  @f.pb                         an ONNX TensorProto
  @f.npz   @f.safetensors       every value, by name
  random   2x?xi64=random:0..9  seeded values
  NAME=VALUE                    by name instead of position
  (ignored)                     an output that is not compared

Device keys:
  cpu  threads=N (0: on the caller)  queues=N  cores=A-B  numa=N  spin=50us  memory=private
  any  budget=2GiB  slow=FACTOR  slow_links=FACTOR  shuffle=SEED

Under mpirun, the logical devices are dealt to the ranks, and rank 0 reads and writes the values.

Exit status: 0 success, 1 an output differs from --expected_output, 2 any other error.)";

void add_dimension(Extents& dimensions, std::string_view text) {
  const size_t equals = text.rfind('=');
  const std::optional<int64_t> extent = parse_integer(text.substr(equals + 1));
  if (equals == text.npos || !extent || *extent < 0) {
    reject("expected NAME=N, such as batch=4, got {}", quote(text));
  }
  dimensions[std::string(text.substr(0, equals))] = *extent;
}

int64_t read_timeout(std::string_view text) {
  const int64_t nanoseconds = parse_duration(text).value_or(std::chrono::seconds(0)).count();
  if (nanoseconds <= 0) {
    reject("expected a time above zero, such as 2s or 500ms, got {}", quote(text));
  }
  return nanoseconds;
}

// What Open MPI, MPICH and its kin, and Slurm's srun call the count of ranks, and a process's own.
constexpr std::pair<const char*, const char*> kLauncherVariables[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    {"PMI_SIZE", "PMI_RANK"},
    {"SLURM_STEP_NUM_TASKS", "PMIX_RANK"}};

// Nothing unless a launcher has started several processes.
std::optional<int64_t> launched_rank() {
  const auto read = [](const char* name) {
    const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it.
    return text != nullptr ? parse_integer(text) : std::nullopt;
  };
  for (const auto& [count, rank] : kLauncherVariables) {
    if (read(count)) return read(count) > 1 ? read(rank) : std::nullopt;
  }
  return std::nullopt;
}

std::string describe_machine(bool drivers, bool devices) {
  const auto machine = create<const plait_machine_info>(plait_machine_query);
  std::string text;
  for (const plait_driver_info* driver : std::span(machine->drivers, machine->driver_count)) {
    if (drivers && driver->device_count == 0) {
      text += fmt::format("{}: {}\n", driver->kind, driver->unavailable);
    } else if (drivers) {
      text += fmt::format("{}: {} device{}\n", driver->kind, driver->device_count,
                          driver->device_count == 1 ? "" : "s");
    }
    if (!devices) continue;
    for (const plait_device_info* device : std::span(driver->devices, driver->device_count)) {
      text +=
          fmt::format("{:<9} {}; {}, {} queue{}{}\n", device->spec, printable(device->description),
                      format_size(device->memory_bytes), device->queues,
                      device->queues == 1 ? "" : "s", device->software != 0 ? " [software]" : "");
    }
  }
  return text;
}

}  // namespace

void InvocationFlags::declare(CommandLine& command_line, const std::string& summary) {
  command_line.describe(summary, kGuide);
  const auto add_module = [this](const std::string& path) {
    if (std::ranges::count(modules, path) == 0) modules.push_back(path);
  };
  const auto add_to_call = [this](std::vector<std::string> CallFlags::* list) {
    return [this, list](const std::string& text) { (calls.back().*list).push_back(text); };
  };
  command_line.section("Program");
  command_line.option("--module=FILE", add_module,
                      "What plait-compile wrote. Required. May be repeated, dependencies first.");
  command_line.option(
      "--parameters=FILE",
      [this](const std::string& text) { parameter_files.push_back(ScopedPath::parse(text)); },
      "[SCOPE=]FILE.safetensors, with weights that are not in the module. May be repeated.");
  command_line.option(
      "--function=NAME", [this](const std::string& name) { calls.back().function = name; },
      "Of the last module that has it. Default: the last module's only function, or else main.");
  command_line.option("--device=SPEC", devices,
                      "KIND[+KIND...][:INDEX][,key=value...], once for each logical device, in "
                      "order. KIND is cpu, vulkan or cuda; of a list, the first present is bound. "
                      "Default: what the module declares.");
  command_line.option(
      "--timeout=TIME", [this](const std::string& text) { timeout_ns = read_timeout(text); },
      "Fail if a call takes longer than this, such as 2s. Loading does not count.");
  command_line.flag("--verify_weights", verify_weights,
                    "Check the module's weights for damage, as all the rest of it always is.");
  command_line.flag("--print_dispatches", print_dispatches,
                    "Show which device ran each dispatch, and each device's total.");
  command_line.output("--trace=FILE", trace, "Write a trace, to open in Perfetto.");
  command_line.flag("--profile", profile,
                    "Show each dispatch's predicted and measured time, each device's use, and "
                    "what each crossing between devices costs.");
  command_line.output("--profile_out=FILE", profile_out, "Write the same as JSON.");
  command_line.flag("--list_drivers", list_drivers, "List the drivers in this build.");
  command_line.flag("--list_devices", list_devices, "List the devices of this machine.");

  command_line.section("Inputs and outputs");
  command_line.option("--input=VALUE", add_to_call(&CallFlags::inputs),
                      "Once for each input. See below.");
  command_line.option(
      "--dim=NAME=N", [this](const std::string& text) { add_dimension(reading.dimensions, text); },
      "The extent of a dynamic dimension, for random values and for \"?\".");
  command_line.option("--seed=N", reading.seed, "For random inputs and random operators.");
  command_line.option("--output=TARGET", add_to_call(&CallFlags::outputs),
                      "Once for each output: @FILE writes (.npy, .pb, or else raw bytes), +FILE "
                      "appends, *FILE takes all that remain, - prints, and nothing discards.");
  command_line.option("--output_max_element_count=N", output_max_element_count,
                      "Cut printed tensors after this many elements.");

  command_line.section("Comparison");
  command_line.option("--expected_output=VALUE", add_to_call(&CallFlags::expected_outputs),
                      "Once for each output. Floats are equal when |actual - expected| <= "
                      "threshold + rtol * |expected|.");
  command_line.option("--expected_f16_threshold=X", tolerances.f16, "For f16.");
  command_line.option("--expected_bf16_threshold=X", tolerances.bf16, "For bf16.");
  command_line.option("--expected_f32_threshold=X", tolerances.f32, "For f32.");
  command_line.option("--expected_f64_threshold=X", tolerances.f64, "For f64.");
  command_line.option("--expected_rtol=X", tolerances.relative, "The relative tolerance.");
}

bool InvocationFlags::parse(CommandLine& command_line) {
  if (!command_line.parse()) return false;
  if (list_drivers || list_devices) {
    print(describe_machine(list_drivers, list_devices));
    return false;
  }
  if (modules.empty()) reject("no module is given; pass --module=FILE.plait, or see --help");
  if (output_max_element_count < 0) reject("--output_max_element_count cannot be negative");
  const auto& [f16, bf16, f32, f64, relative] = tolerances;
  if (f16 < 0 || bf16 < 0 || f32 < 0 || f64 < 0 || relative < 0) {
    reject("thresholds and --expected_rtol cannot be negative");
  }
  const std::optional<int64_t> launched = launched_rank();
  is_one_of_several = launched.has_value();
  rank = launched.value_or(0);
  return true;
}

}  // namespace plait::tools
