// Built-in profiles for the tests of placement.
#pragma once

#include <string>
#include <vector>

#include "compiler/schedule/profile.h"

namespace plait::compiler {

inline Profile guessed(const std::vector<std::string>& specs, int cores = 2) {
  std::vector<DeviceSpec> devices;
  devices.reserve(specs.size());
  for (const std::string& spec : specs) devices.push_back(DeviceSpec::parse(spec));
  return built_in_profile(devices, cores);
}

inline Profile like_cpus(int count) {
  return guessed(std::vector<std::string>(count, "cpu"), count);
}

}  // namespace plait::compiler
