// Lets a thread that is going to wait for its work do that work itself.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <vector>

#include "hal/mailbox.h"
#include "hal/semaphore.h"

namespace plait::hal {

class Operation;
class Scheduler;

// Make one on the stack, name it in each Submission, and wait through it. The thread then stands in
// for the thread of one queue, the first that it submits to, which saves waking that thread and
// being woken by it. It runs only its own operations, and only inside wait(): to wait for them in
// any other way is to wait for ever. Its CPU affinity and floating-point mode end as they began.
//
// It belongs to the thread that made it, and must go before the devices that it submitted to.
class BlockingCall {
 public:
  // With a deadline the thread does not stand in, as it could not leave a kernel in time.
  explicit BlockingCall(Deadline deadline = kNoDeadline) : deadline_(deadline) {}
  BlockingCall(const BlockingCall&) = delete;
  BlockingCall& operator=(const BlockingCall&) = delete;
  // Cancels the call's unfinished operations, and waits for those that are running to stop. So even
  // after a failure, none of them is left holding or touching a buffer, but for those that a
  // Cancellation leaves to a GPU.
  ~BlockingCall();

  // Returns when all are reached. Throws the cause if one fails, or else kDeadlineExceeded.
  void wait(Timepoints timepoints);

  // Makes the present or the next wait throw kCancelled. Any thread may call it, while it knows
  // that the destructor has not begun.
  void interrupt() noexcept;

  // For Driver::stand_in: blocks until there is an operation to run, or the wait is over (null).
  Operation* next_operation() noexcept;

 private:
  friend class Operation;
  friend class Scheduler;

  // The scheduler calls these as an operation is submitted, falls due, has run, and goes.
  void enlist(Operation& operation);
  bool offer(Operation& operation) noexcept;
  void vacate() noexcept { occupied_.store(false, std::memory_order_relaxed); }
  void discharge() noexcept;

  static constexpr size_t kUsualDevices = 16;

  const Deadline deadline_;
  std::chrono::nanoseconds spin_{0};
  Scheduler* stands_in_on_ = nullptr;
  uint64_t stands_in_for_ = 0;  // The bit of one queue.
  std::array<Scheduler*, kUsualDevices> schedulers_{};
  std::vector<Scheduler*> more_schedulers_;

  alignas(kCacheLine) Mailbox mailbox_;
  std::atomic<bool> occupied_{false};  // It holds an operation that other queues could have taken.
  std::atomic<bool> interrupted_{false};
  bool resolved_ = false;  // The last wait ended before the deadline.
  alignas(kCacheLine) std::atomic<int64_t> unfinished_{1};  // One more, until the destructor.
};

}  // namespace plait::hal
