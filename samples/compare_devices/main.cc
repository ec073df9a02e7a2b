// Times a module's function on each device of this machine, and compares the answers.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <plait/plait.hpp>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr int kCalls = 21;

// At the extents that the compiler tuned for. Integers are zeros, which are valid as indices.
plait::Tensor make_input(const plait_tensor_info& input, std::mt19937& random) {
  plait::Extents shape;
  size_t count = 1;
  for (size_t axis = 0; axis < input.rank; ++axis) {
    const plait_dimension_info& dimension = *input.dimensions[axis];
    shape.push_back(dimension.symbol != nullptr ? dimension.symbol->typical : dimension.extent);
    count *= shape.back();
  }
  if (input.element_type == PLAIT_I64) return {std::vector<int64_t>(count), shape};
  std::vector<float> elements(count);
  for (float& element : elements) element = std::normal_distribution<float>()(random);
  return {std::move(elements), shape};
}

struct Outcome {
  double microseconds = 0;
  std::vector<float> answer;
};

// The inputs are on the device beforehand, and the results stay there, so no copy is timed.
Outcome measure(const plait::Module& module, const char* device,
                const std::vector<plait::Tensor>& inputs) {
  const plait::Context context(module, {{device}});
  std::vector<plait::Tensor> resident;
  for (const plait::Tensor& input : inputs) resident.push_back(context.copy_to(0, input));
  const plait::Context::Inputs arguments(resident.begin(), resident.end());
  const plait_function_info* function = module.function();
  std::vector<float> answer = context.invoke(function, arguments).at(0).to_vector<float>();

  std::vector<double> times;
  for (int call = 0; call < kCalls; ++call) {
    const auto start = std::chrono::steady_clock::now();
    context.invoke(function, arguments);
    const auto time = std::chrono::steady_clock::now() - start;
    times.push_back(std::chrono::duration<double, std::micro>(time).count());
  }
  std::sort(times.begin(), times.end());
  return {times[kCalls / 2], std::move(answer)};
}

// NaN if either has one, or if their sizes differ.
float largest_difference(const std::vector<float>& a, const std::vector<float>& b) {
  float largest = a.size() == b.size() ? 0 : NAN;
  for (size_t i = 0; i < a.size() && !std::isnan(largest); ++i) {
    largest = std::max(std::abs(a[i] - b[i]), largest);
  }
  return largest;
}

void run(const char* path) {
  const plait::Module module(path);
  std::mt19937 random;
  std::vector<plait::Tensor> inputs;
  for (size_t i = 0; i < module.function()->input_count; ++i) {
    inputs.push_back(make_input(*module.function()->inputs[i], random));
  }
  const std::vector<float> expected = measure(module, "cpu", inputs).answer;

  std::printf("%-10s %12s %12s\n", "device", "median, us", "difference");
  const auto machine = plait::create<const plait_machine_info>(plait_machine_query);
  for (size_t d = 0; d < machine->driver_count; ++d) {
    const plait_driver_info& driver = *machine->drivers[d];
    for (size_t i = 0; i < driver.device_count; ++i) {
      const plait_device_info& device = *driver.devices[i];
      try {
        const Outcome outcome = measure(module, device.spec, inputs);
        std::printf("%-10s %12.1f %12.1e  %s\n", device.spec, outcome.microseconds,
                    largest_difference(outcome.answer, expected), device.description);
      } catch (const plait::Exception& error) {
        std::printf("%-10s %s\n", device.spec, error.what());
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: compare_devices MODULE.plait\n", stderr);
    return 2;
  }
  run(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "compare_devices: %s\n", error.what());
  return 2;
}
