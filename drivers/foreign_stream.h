// A stream of work on a GPU that belongs to the application, and that semaphores can order.
#pragma once

#include <functional>

#include "base/error.h"
#include "hal/semaphore.h"

namespace plait::drivers {

// For one thread at a time. Nothing blocks, and what is pending when it goes still takes effect.
class ForeignStream {
 public:
  using Callback = std::function<void(const Error* failure)>;

  virtual ~ForeignStream() = default;

  // The stream's later work waits until all are reached, or one fails.
  virtual void wait(hal::Timepoints timepoints) = 0;
  // Once the stream's work so far is done. Callbacks run in order on one thread, and must not
  // throw.
  virtual void when_done(Callback callback) = 0;
};

}  // namespace plait::drivers
