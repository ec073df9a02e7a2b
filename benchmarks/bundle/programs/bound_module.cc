#include "benchmarks/bundle/programs/bound_module.h"

#include <algorithm>
#include <cmath>

#include "tools/values/comparison.h"

namespace plait::bundle {

using tools::check;
using tools::create;
using tools::HostTensor;

BoundModule::BoundModule(const std::string& path, const std::string& device) {
  const plait_module_options file = {.struct_size = sizeof file, .path = path.c_str()};
  module_ = create<plait_module>(plait_module_load, &file);
  std::vector<const char*> specs(plait_module_describe(module_.get())->device_count, "cpu");
  for (size_t index = 0; index < specs.size(); index += 2) specs[index] = device.c_str();
  const plait_context_options options = {
      .struct_size = sizeof options, .device_count = specs.size(), .device_specs = specs.data()};
  context_ = create<plait_context>(plait_context_create, module_.get(), &options);
}

const plait_function_info& BoundModule::function(const std::string& name) const {
  const plait_function_info* found = nullptr;
  check(plait_module_find_function(module_.get(), name.c_str(), &found));
  return *found;
}

std::optional<std::string> mismatch(plait_tensor& result, const HostTensor& expected,
                                    double tolerance) {
  const HostTensor actual = tools::read_tensor(result);
  if (actual.type() == expected.type() && actual.bytes() == expected.bytes()) return std::nullopt;
  const ElementType element = expected.type().element;
  const int64_t floats = is_float(element) ? expected.count() : 0;
  double largest = 0;
  for (int64_t index = 0; index < floats; ++index) {
    const double magnitude = std::fabs(load_float(element, expected.at(index)));
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  const double bound = tolerance * largest;
  return tools::describe_difference(
      actual, expected, {.f16 = bound, .bf16 = bound, .f32 = bound, .f64 = bound, .relative = 0});
}

}  // namespace plait::bundle
