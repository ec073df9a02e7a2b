// NVIDIA's cards, through the CUDA driver API. docs/cuda.md describes it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/device_spec.h"
#include "drivers/registry.h"
#include "hal/device.h"

namespace plait::drivers::cuda {

// Throws kNotFound, with the reason, if there is no card that Plait can use.
std::vector<PhysicalDevice> list();

// Cards that are opened together copy straight from each other's memory, if they are linked.
std::vector<std::unique_ptr<hal::Device>> open(std::span<const DeviceSpec> specs,
                                               std::span<const hal::DeviceInfo> infos);

// `card` is that of a listed device, and `stream` a CUstream of its primary context.
std::unique_ptr<ForeignStream> wrap_stream(int card, void* stream);

}  // namespace plait::drivers::cuda
