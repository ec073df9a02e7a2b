// What --profile shows: where the time of the recorded calls went.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/trace/recording.h"

namespace plait::tools {

// The time of a dispatch or a crossing is the median over the calls. That of a device is the sum.
class TimeProfile {
 public:
  // `recording` must outlive it.
  explicit TimeProfile(const Recording& recording);

  std::string table() const;
  std::string json() const;

 private:
  using Samples = std::vector<int64_t>;  // Nanoseconds, one for each call.

  // All those of one step that have the same label.
  struct Dispatch {
    std::string label;
    size_t device = 0;
    int64_t predicted_ns = 0;
    Samples measured;
  };
  struct Device {
    int64_t compute_ns = 0;
    int64_t copy_ns = 0;
    int64_t busy_ns = 0;  // During which any of its queues was at work.
  };
  // A copy, or else a wait for a device whose memory is read in place.
  struct Crossing {
    std::string label;
    int64_t bytes = 0;
    int64_t predicted_ns = 0;
    Samples copy;
    Samples delay;  // From the last signal that the step waited for, to its start.
  };

  void add_dispatches(const Recording::Operation& operation);
  void add_crossings(const Recording::Operation& operation);
  double use_of(const Device& device) const;

  const Recording& recording_;
  int64_t elapsed_ns_ = 0;  // During which any work was submitted and had not signalled.
  std::map<std::pair<int64_t, size_t>, Dispatch> dispatches_;  // By step, and place in that.
  std::vector<Device> devices_;
  std::map<std::tuple<int64_t, int64_t, int64_t>, Crossing> crossings_;  // By step, from and to.
};

}  // namespace plait::tools
