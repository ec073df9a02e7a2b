// Each figure is the difference between two probes that differ in only that.
#include "tools/calibrate/calibrate.h"

#include <algorithm>
#include <limits>

#include "tools/calibrate/probes.h"

namespace plait::tools {
namespace {

using compiler::DeviceProfile;
using enum Probe::Work;

constexpr int kLaunchSteps = 32;
constexpr int kWorkSteps = 2;
constexpr int kRoundTrips = 4;
// A GPU runs the product probe on small tiles up to the first, and on large ones from the second.
constexpr int64_t kRowsOfSmallTiles = 256;
constexpr int64_t kRowsOfLargeTiles = 512;
// Probes grow until they take so long, which spares slow devices the large ones. A short one is
// seldom interrupted, but one that moves bytes must outgrow the caches.
constexpr double kSecondsOfCompute = 0.001;
constexpr double kSecondsOfTraffic = 0.01;

Probe chain_on(int device, Probe::Work work, int steps) {
  return {work, std::vector(steps, device), device};
}

Probe one_crossing(int from, int to) { return {kAdd, {from}, to}; }

Probe round_trips(int home, int away) {
  Probe probe = {.reader = home};
  for (int trip = 0; trip < kRoundTrips; ++trip) {
    probe.devices.insert(probe.devices.end(), {home, away});
  }
  return probe;
}

std::vector<Probe> probes_for(int device_count) {
  std::vector<Probe> probes;
  for (int device = 0; device < device_count; ++device) {
    probes.push_back(chain_on(device, kAdd, 0));
    probes.push_back(chain_on(device, kAdd, kLaunchSteps));
    for (const Probe::Work work : {kAdd, kNorm, kProduct}) {
      probes.push_back(chain_on(device, work, kWorkSteps));
    }
    for (int other = 0; other < device_count; ++other) {
      probes.push_back(one_crossing(other, device));
      if (other < device) probes.push_back(round_trips(other, device));
    }
  }
  return probes;
}

class Calibrator {
 public:
  explicit Calibrator(std::span<const DeviceSpec> devices)
      : devices_(devices), runner_(devices, probes_for(static_cast<int>(devices.size()))) {}

  compiler::Profile run() && {
    const auto count = static_cast<int>(devices_.size());
    for (int device = 0; device < count; ++device) profile_.push_back(measure_device(device));
    for (int device = 0; device < count; ++device) {
      for (int other = 0; other < device; ++other) measure_links(other, device);
    }
    return std::move(profile_);
  }

 private:
  bool shares_memory(int device) const {
    const DeviceSpec& spec = devices_[device];
    return spec.kinds == std::vector<std::string>{"cpu"} && !spec.private_memory.value_or(false);
  }

  int64_t rows_for(const Probe& probe, int64_t rows = 4) {
    const bool is_traffic = probe.work == kAdd;
    const double enough = is_traffic ? kSecondsOfTraffic : kSecondsOfCompute;
    while (rows < Probe::kMostRows && runner_.seconds(probe, rows) < enough) {
      rows *= is_traffic ? 4 : 2;
    }
    return rows;
  }

  // Noise may hide a difference, but it is never nothing.
  static double excess(double longer, double shorter) {
    return std::max(longer - shorter, longer / 100);
  }

  // One step of a probe.
  struct Sample {
    compiler::Demand demand;
    double seconds;
  };

  Sample sample(ProbeRunner& runner, const Probe& probe, int64_t rows, double launch) {
    const auto steps = static_cast<double>(probe.devices.size());
    const double overhead = runner_.seconds(chain_on(probe.reader, kAdd, 0), rows) + steps * launch;
    return {demand_of(probe.work, rows), excess(runner.seconds(probe, rows), overhead) / steps};
  }

  void measure_rates(int device, DeviceProfile& profile) {
    const auto grown = [&](Probe::Work work, int64_t fewest_rows) {
      const Probe probe = chain_on(device, work, kWorkSteps);
      return sample(runner_, probe, rows_for(probe, fewest_rows), profile.launch);
    };
    const auto product_rate = [&](const Sample& it) {
      return it.demand.products / excess(it.seconds, it.demand.other / profile.other_rate);
    };
    const Sample add = grown(kAdd, 4);
    profile.bandwidth = add.demand.bytes / add.seconds;
    const Sample norm = grown(kNorm, 4);
    profile.other_rate = norm.demand.other / norm.seconds;

    // Its weights are large, so they are loaded for only one device at a time.
    const Probe vector = chain_on(device, kStream, 1);
    ProbeRunner streamer(devices_, {&vector, 1});
    const Sample stream = sample(streamer, vector, 1, profile.launch);
    profile.stream_rate = stream.demand.streamed / stream.seconds;

    profile.product_rate = product_rate(grown(kProduct, profile.is_gpu ? kRowsOfLargeTiles : 64));
    if (!profile.is_gpu) return;
    const Probe product = chain_on(device, kProduct, kWorkSteps);
    profile.small_product_rate =
        product_rate(sample(runner_, product, kRowsOfSmallTiles, profile.launch));
  }

  DeviceProfile measure_device(int device) {
    DeviceProfile profile = {.spec = devices_[device].to_string(),
                             .is_gpu = devices_[device].kinds.front() != "cpu",
                             .links = std::vector<compiler::LinkProfile>(devices_.size())};
    const Probe empty = chain_on(device, kAdd, 0);
    const double call = runner_.seconds(empty, 1);
    profile.launch =
        excess(runner_.seconds(chain_on(device, kAdd, kLaunchSteps), 1), call) / kLaunchSteps;
    profile.submit = excess(call, profile.launch);
    if (!shares_memory(device)) {
      // The way in, the partition and the way out cannot be told apart from outside.
      profile.submit /= 3;
      const int64_t rows = rows_for(empty);
      profile.host = {profile.submit, static_cast<double>(rows * Probe::kRowBytes) /
                                          excess(runner_.seconds(empty, rows), call)};
    }
    measure_rates(device, profile);
    return profile;
  }

  double link_bandwidth(int from, int to) {
    if (shares_memory(from) && shares_memory(to)) return std::numeric_limits<double>::infinity();
    const Probe probe = one_crossing(from, to);
    const int64_t rows = rows_for(probe);
    return static_cast<double>(rows * Probe::kRowBytes) /
           excess(runner_.seconds(probe, rows), runner_.seconds(one_crossing(from, from), rows));
  }

  void measure_links(int home, int away) {
    const double trip = excess(runner_.seconds(round_trips(home, away), 1),
                               runner_.seconds(chain_on(home, kAdd, 0), 1)) /
                        kRoundTrips;
    double on_devices = 0;
    for (const int it : {home, away}) on_devices += profile_[it].submit + profile_[it].launch;
    const double latency = excess(trip, on_devices) / 2;
    profile_[away].links[home] = {latency, link_bandwidth(home, away)};
    profile_[home].links[away] = {latency, link_bandwidth(away, home)};
  }

  std::span<const DeviceSpec> devices_;
  ProbeRunner runner_;
  compiler::Profile profile_;
};

}  // namespace

compiler::Profile calibrate(std::span<const DeviceSpec> devices) {
  // A budget is for a model, and the probes need room of their own.
  std::vector<DeviceSpec> unbounded(devices.begin(), devices.end());
  for (DeviceSpec& device : unbounded) device.budget.reset();
  return Calibrator(unbounded).run();
}

}  // namespace plait::tools
