// plait-time-kernel: times a function on operands that are already on the device, or the driver's
// own copy between two buffers there.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <functional>

#include "benchmarks/bundle/programs/bound_module.h"
#include "drivers/registry.h"
#include "hal/queue.h"
#include "tools/command_line/command_line.h"

namespace plait::bundle {
namespace {

constexpr const char* kSummary =
    R"(Prints the median seconds of one blocking call of a function, or of one copy.

The function's inputs are the results of NAME_operands, which takes a ui32 seed. Its results must
match those of the reference module, or the exit status is 1.)";

constexpr double kTolerance = 1e-4;

// Runs `work` at least once.
double median_seconds(const std::function<void()>& work, double duration) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  double total = 0;
  while (times.empty() || total < duration) {
    const Clock::time_point start = Clock::now();
    work();
    total += times.emplace_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double time_copy(const std::string& spec, int64_t bytes, double duration) {
  const DeviceSpec specs[] = {DeviceSpec::parse(spec)};
  const std::unique_ptr<hal::Device> device = std::move(drivers::open_devices(specs).front());
  const Ref<hal::Buffer> source = device->allocate(bytes);
  const Ref<hal::Buffer> target = device->allocate(bytes);
  hal::Timepoint done[] = {{make_ref<hal::Semaphore>(), 0}};
  const auto copy = [&] {
    ++done[0].value;
    hal::queue_copy({.affinity = {device.get()}, .signals = done}, *source, 0, *target, 0, bytes);
    hal::wait_all(done);
  };
  copy();
  return median_seconds(copy, duration);
}

// A function with its operands in place.
class Kernel {
 public:
  Kernel(const std::string& path, const std::string& device, const std::string& name)
      : module_(path, device), function_(module_.function(name)) {
    Tensors seed;
    seed.push_back(tools::wrap(tools::HostTensor({ElementType::kU32})));
    operands_ = module_.call(module_.function(name + "_operands"), seed);
  }
  Tensors call() const { return module_.call(function_, operands_); }

 private:
  BoundModule module_;
  const plait_function_info& function_;
  Tensors operands_;
};

int time_kernel(tools::CommandLine& command_line) {
  std::string device = "cpu";
  std::string module;
  std::string reference;
  std::string name;
  int64_t copy_bytes = 0;
  double duration = 0.5;
  command_line.describe(kSummary);
  command_line.option("--device=SPEC", device, "The device to time.");
  command_line.option("--module=FILE", module, "The kernels, compiled for that device.");
  command_line.option("--reference=FILE", reference, "The same, compiled for cpu.");
  command_line.option("--function=NAME", name, "The kernel.");
  command_line.option("--copy_bytes=N", copy_bytes, "Time a copy of this size instead.");
  command_line.option("--seconds=X", duration, "How long to keep calling.");
  if (!command_line.parse()) return tools::kExitSuccess;

  if (copy_bytes > 0) {
    tools::print(fmt::format("{}\n", time_copy(device, copy_bytes, duration)));
    return tools::kExitSuccess;
  }
  const Kernel kernel(module, device, name);
  {
    const Tensors actual = kernel.call();
    const Tensors expected = Kernel(reference, "cpu", name).call();
    if (const auto text =
            mismatch(*actual.at(0), tools::read_tensor(*expected.at(0)), kTolerance)) {
      tools::print(*text + '\n');
      return tools::kExitMismatch;
    }
  }
  tools::print(fmt::format("{}\n", median_seconds([&] { kernel.call(); }, duration)));
  return tools::kExitSuccess;
}

}  // namespace
}  // namespace plait::bundle

int main(int argc, char** argv) {
  return plait::tools::run_tool("plait-time-kernel", argc, argv, plait::bundle::time_kernel);
}
