#include "hal/observation.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "hal/operation.h"

namespace plait::hal {
namespace {

// A sleep overshoots by tens of microseconds, so the last stretch is polled. A CPU with cores of
// its own polls throughout: it would wake up cold, and the factor would multiply that delay too.
void linger(const Operation& operation, const DeviceInfo& device, Clock::time_point end) {
  const bool may_sleep = device.kind != "cpu" || device.spin.count() == 0;
  constexpr Clock::duration kPolled = std::chrono::microseconds(100);
  constexpr Clock::duration kLongestNap = std::chrono::milliseconds(1);
  while (operation.failure() == nullptr) {
    const Clock::duration left = end - Clock::now();
    if (left.count() <= 0) return;
    if (may_sleep && left > kPolled) {
      std::this_thread::sleep_for(std::min(left - kPolled, kLongestNap));
    } else {
      relax();
    }
  }
}

const DeviceInfo* info_of_home(const Buffer& buffer) {
  const Device* home = buffer.home();
  return home != nullptr ? &home->info() : nullptr;
}

}  // namespace

Observation::Observation(Observer* observer, const void* origin, Timepoints signals,
                         uint64_t serial)
    : observer_(observer) {
  if (observer == nullptr) return;
  summary_.serial = serial != 0 ? serial : observer->next_serial();
  summary_.origin = origin;
  summary_.submitted = Clock::now();
  for (const Timepoint& signal : signals) signal.semaphore->set_signaller(summary_.serial);
}

void Observation::record(const Operation& operation, Activity activity) noexcept {
  if (factor_ != 1) {
    // A GPU reports all its commands at the end, so each is pushed back by those before it.
    const auto length = (activity.end - activity.start) * factor_;
    activity.start = std::max(activity.start, summary_.end);
    activity.end = activity.start + std::chrono::duration_cast<Clock::duration>(length);
    linger(operation, *activity.device, activity.end);
    activity.end = std::clamp(Clock::now(), activity.start, activity.end);
  }
  if (summary_.device == nullptr) summary_.start = activity.start;
  summary_.end = activity.end;
  summary_.device = activity.device;
  summary_.queue = activity.queue;
  summary_.thread = activity.thread;
  activity.serial = summary_.serial;
  activity.origin = summary_.origin;
  if (observer_) observer_->record(activity);
}

void Observation::conclude(const Operation& operation) noexcept {
  if (!observer_ || summary_.device == nullptr) return;
  if (const auto* transfer = std::get_if<Transfer>(&operation.work())) {
    summary_.kind = Activity::Kind::kCopy;
    summary_.bytes = transfer->bytes;
    summary_.source = info_of_home(*operation.bindings().buffers[0]);
    summary_.target = info_of_home(*operation.bindings().buffers[1]);
  } else if (std::holds_alternative<HostCall>(operation.work())) {
    summary_.kind = Activity::Kind::kHostCall;
  }
  summary_.waits = operation.waits();
  summary_.signalled = Clock::now();
  observer_->conclude(summary_);
}

}  // namespace plait::hal
