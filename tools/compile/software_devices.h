// What the compiler's tools ask of this machine's drivers.
#pragma once

#include <optional>
#include <string>

#include "base/device_spec.h"

namespace plait::tools {

// If the first kind of `spec` is present here, and only imitates a GPU: its spec and description.
std::optional<std::string> software_device_for(const DeviceSpec& spec);

}  // namespace plait::tools
