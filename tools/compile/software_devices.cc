#include "tools/compile/software_devices.h"

#include <fmt/core.h>
#include <plait/plait.h>

#include <memory>
#include <span>

namespace plait::tools {

std::optional<std::string> software_device_for(const DeviceSpec& spec) {
  const plait_machine_info* machine = nullptr;
  plait_error_release(plait_machine_query(&machine));
  const std::unique_ptr<const plait_machine_info, void (*)(const plait_machine_info*)> owner(
      machine, plait_machine_release);
  if (machine == nullptr) return std::nullopt;
  const size_t index = spec.index.value_or(0);
  for (const plait_driver_info* driver : std::span(machine->drivers, machine->driver_count)) {
    if (driver->kind != spec.kinds.front() || index >= driver->device_count) continue;
    const plait_device_info& device = *driver->devices[index];
    if (device.software != 0) return fmt::format("{} ({})", device.spec, device.description);
  }
  return std::nullopt;
}

}  // namespace plait::tools
