// The timing of one operation. Only one that is observed or slowed has any.
#pragma once

#include "base/ref.h"
#include "hal/block_pool.h"
#include "hal/observer.h"
#include "hal/semaphore.h"

namespace plait::hal {

class Operation;

class Observation final : public Recycled {
 public:
  // `observer` may be null.
  Observation(Observer* observer, const void* origin, Timepoints signals, uint64_t serial = 0);

  // From now on, each command seems to take `factor` times as long.
  void stretch(double factor) { factor_ = factor; }
  // A command has run. Returns once its stretched time is over, or the operation is cancelled.
  void record(const Operation& operation, Activity activity) noexcept;
  // The operation has succeeded, and is about to let go of its buffers and signal.
  void conclude(const Operation& operation) noexcept;

 private:
  const Ref<Observer> observer_;
  double factor_ = 1;
  Summary summary_;  // Its device is null until a command has run.
};

}  // namespace plait::hal
