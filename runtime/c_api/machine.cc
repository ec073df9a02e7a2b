#include "runtime/c_api/machine.h"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "base/error.h"

namespace plait::runtime {
namespace {

// What a context that asked for such a device would be told.
std::string why_absent(const std::string& kind) try {
  const DeviceSpec spec = {.kinds = {kind}};
  drivers::open_devices({&spec, 1});
  return "it found no device";
} catch (const Error& error) {
  const std::string_view message = error.what();
  return std::string(message.substr(message.find(' ', message.find(':')) + 1));
}

}  // namespace

Machine::Driver::Driver(std::string driver_kind, std::span<const drivers::PhysicalDevice> present)
    : kind_(std::move(driver_kind)) {
  for (const drivers::PhysicalDevice& device : present) {
    if (device.kind != kind_) continue;
    devices_.add("", fmt::format("{}:{}", device.kind, device.index), device.description,
                 plait_device_info{.queues = static_cast<size_t>(device.queues),
                                   .memory_bytes = device.memory_bytes,
                                   .software = device.software ? 1 : 0});
  }
  kind = kind_.c_str();
  device_count = devices_.size();
  devices = devices_.data();
  if (device_count == 0) unavailable_ = why_absent(kind_);
  unavailable = unavailable_.c_str();
}

Machine::Machine() {
  const std::vector<drivers::PhysicalDevice> present = drivers::list_devices();
  for (const std::string& kind : drivers::list_drivers()) drivers_.add(kind, present);
  driver_count = drivers_.size();
  drivers = drivers_.data();
}

}  // namespace plait::runtime
