// Small programs that are compiled for a set of devices, and timed on them.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/device_spec.h"
#include "compiler/schedule/cost_model.h"
#include "tools/invocation/handles.h"

namespace plait::tools {

// A chain of dispatches, from an input of any number of rows to an output of one element.
struct Probe {
  static constexpr int64_t kRowBytes = 2048;
  static constexpr int64_t kTypicalRows = 128;
  static constexpr int64_t kMostRows = 16384;

  // kStream multiplies the first row by a matrix that outgrows the caches, and is a last step.
  enum class Work : uint8_t { kAdd, kNorm, kProduct, kStream };

  Work work = Work::kAdd;
  std::vector<int> devices;  // One for each step that does that work on all the rows.
  int reader = 0;            // The device of a last step, which picks one element.

  auto operator<=>(const Probe&) const = default;
};

ir::Function function_of(const Probe& probe, int device_count, int64_t rows = Probe::kTypicalRows);

// What one step asks of a device at so many rows.
compiler::Demand demand_of(Probe::Work work, int64_t rows);

class ProbeRunner {
 public:
  // Opens the devices together, so that they share out cores as they will for a model.
  ProbeRunner(std::span<const DeviceSpec> devices, std::span<const Probe> probes);

  // The usual time of a warm call to one of the probes, until its output is on the host.
  double seconds(const Probe& probe, int64_t rows);

 private:
  std::map<Probe, const plait_function_info*> functions_;
  std::vector<std::byte> image_;
  std::vector<float> input_;
  Handle<plait_module> module_;
  Handle<plait_context> context_;
};

}  // namespace plait::tools
