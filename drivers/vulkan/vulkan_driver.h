// Vulkan devices.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/device_spec.h"
#include "drivers/registry.h"
#include "hal/device.h"

namespace plait::drivers::vulkan {

// Real cards come first. Throws, with the reason, if there is no device that can be used.
std::vector<PhysicalDevice> list();

// One device for each spec. `infos` has what the registry knows of each.
std::vector<std::unique_ptr<hal::Device>> open(std::span<const DeviceSpec> specs,
                                               std::span<const hal::DeviceInfo> infos);

// The same two for given adapters, such as those of an instance that tests interpose.
struct Adapter;
std::vector<PhysicalDevice> list_among(std::span<const Adapter> adapters);
std::unique_ptr<hal::Device> open_among(std::span<const Adapter> adapters, int index,
                                        hal::DeviceInfo info);

}  // namespace plait::drivers::vulkan
