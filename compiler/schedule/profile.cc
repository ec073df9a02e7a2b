#include "compiler/schedule/profile.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

namespace plait::compiler {
namespace {

constexpr int kNominalCores = 8;

bool counts_as_cpu(const DeviceSpec& device) { return device.kinds.front() == "cpu"; }
bool runs_inline(const DeviceSpec& device) { return device.threads == 0; }

// A core that several devices name is divided among them.
double cores_of(const DeviceSpec& device, std::span<const DeviceSpec> devices, int machine_cores) {
  if (runs_inline(device)) return 1;
  const auto claims_on = [&](int core) {
    return std::ranges::count_if(devices, [&](const DeviceSpec& it) {
      return counts_as_cpu(it) && !runs_inline(it) && it.cores && it.cores->first <= core &&
             core <= it.cores->last;
    });
  };
  double cores = 0;
  if (device.cores) {
    for (int core = device.cores->first; core <= device.cores->last; ++core) {
      cores += 1.0 / static_cast<double>(claims_on(core));
    }
  } else {
    for (int core = 0; core < machine_cores; ++core) cores += claims_on(core) == 0 ? 1 : 0;
    const auto sharers = std::ranges::count_if(devices, [](const DeviceSpec& it) {
      return counts_as_cpu(it) && !runs_inline(it) && !it.cores;
    });
    cores = std::max(cores / static_cast<double>(sharers), 1.0);
  }
  return device.threads ? std::min<double>(cores, *device.threads) : cores;
}

DeviceProfile cpu_profile(const DeviceSpec& device, double cores) {
  DeviceProfile profile = {.product_rate = 100e9 * cores,
                           .small_product_rate = 100e9 * cores,
                           .other_rate = 200e9 * cores,
                           // Cores share the way to memory.
                           .stream_rate = 20e9 * std::sqrt(cores),
                           .bandwidth = 20e9 * std::sqrt(cores),
                           .launch = 0.1e-6,
                           .submit = 1e-6};
  if (device.private_memory.value_or(false)) profile.host = {0.5e-6, 10e9};
  return profile;
}

// A modest card, with overheads at the high end, so that small programs stay on a CPU.
DeviceProfile gpu_profile(const DeviceSpec& device) {
  const bool is_cuda = device.kinds.front() == "cuda";
  return {.is_gpu = true,
          .product_rate = is_cuda ? 4e12 : 1e12,
          .small_product_rate = is_cuda ? 2e12 : 0.5e12,
          .other_rate = is_cuda ? 8e12 : 2e12,
          .stream_rate = is_cuda ? 300e9 : 100e9,
          .bandwidth = is_cuda ? 300e9 : 100e9,
          .launch = is_cuda ? 8e-6 : 15e-6,
          .submit = is_cuda ? 50e-6 : 150e-6,
          .host = {is_cuda ? 25e-6 : 75e-6, 6e9}};
}

// About what lavapipe does.
DeviceProfile software_profile(double cores) {
  return {.is_gpu = true,
          .product_rate = 4e9 * cores,
          .small_product_rate = 2e9 * cores,
          .other_rate = 20e9 * cores,
          .stream_rate = 1e9 * cores,
          .bandwidth = 3e9 * cores,
          .launch = 15e-6,
          .submit = 150e-6,
          .host = {75e-6, 6e9}};
}

void slow_down(DeviceProfile& profile, const DeviceSpec& device) {
  const double factor = device.slow.value_or(1);
  for (double* rate : {&profile.product_rate, &profile.small_product_rate, &profile.other_rate,
                       &profile.stream_rate, &profile.bandwidth}) {
    *rate /= factor;
  }
  profile.launch *= factor;
  profile.host.bandwidth /= device.slow_links.value_or(1);
}

}  // namespace

Profile built_in_profile(std::span<const DeviceSpec> devices, int machine_cores,
                         const SoftwareTest& is_software) {
  std::vector<DeviceSpec> bound(devices.begin(), devices.end());
  std::vector<bool> imitates;
  for (DeviceSpec& device : bound) {
    imitates.push_back(is_software && !counts_as_cpu(device) && is_software(device));
    // As the runtime does, which passes over a software device.
    if (imitates.back() && std::ranges::count(device.kinds, "cpu") > 0) device.kinds = {"cpu"};
  }
  Profile profile;
  for (const DeviceSpec& device : bound) {
    if (counts_as_cpu(device)) {
      profile.push_back(cpu_profile(device, cores_of(device, bound, machine_cores)));
    } else {
      profile.push_back(imitates[profile.size()] ? software_profile(machine_cores)
                                                 : gpu_profile(device));
    }
    slow_down(profile.back(), device);
    profile.back().spec = device.to_string();
  }
  constexpr double kWakeLatency = 2e-6;
  for (DeviceProfile& to : profile) {
    for (const DeviceProfile& from : profile) {
      to.links.push_back({kWakeLatency + from.host.latency + to.host.latency,
                          std::min(from.host.bandwidth, to.host.bandwidth)});
    }
  }
  return profile;
}

Profile built_in_profile(std::span<const DeviceSpec> devices, const SoftwareTest& is_software) {
  const bool is_portable = std::ranges::any_of(devices, [](const DeviceSpec& device) {
    return std::ranges::any_of(device.arch, [](const std::string& it) { return it != "host"; });
  });
  // Not the cores that this process may use, which would make the module depend on its affinity.
  const auto online = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  if (is_portable || online < 1 || std::ranges::none_of(devices, counts_as_cpu)) {
    return built_in_profile(devices, kNominalCores);
  }
  return built_in_profile(devices, online, is_software);
}

}  // namespace plait::compiler
