// The timeline scheduler: holds a device's operations until they are ready, and gives each a queue.
#pragma once

#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "base/error.h"
#include "hal/buffer.h"
#include "hal/device.h"
#include "hal/driver.h"
#include "hal/fence.h"
#include "hal/mailbox.h"
#include "hal/operation.h"
#include "hal/spin.h"

namespace plait::hal {

// One for each device, whatever its driver. It has no thread of its own: the thread that signals an
// operation's last wait routes it, to a blocking caller, to the thread of a free queue, or into a
// backlog that the next queue to fall free draws from. Thread-safe.
class Scheduler {
 public:
  Scheduler(DeviceInfo info, std::unique_ptr<Driver> driver, Ref<BufferPool> buffers);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  const DeviceInfo& info() const { return info_; }
  Driver& driver() const { return *driver_; }
  BufferPool& buffers() const { return *buffers_; }
  // Host memory, for copies that no one device can make.
  BufferPool& staging() const { return *staging_; }
  const TimelinePool& timelines() const { return timelines_; }
  BlockPool& blocks() const { return timelines_.blocks(); }

  // The queues that a mask names, with bits past the last queue wrapped around. Throws if none.
  uint64_t wrap(uint64_t queues) const;

  // The work has been checked, and the submission's device is ignored. If this throws, nothing has
  // been submitted.
  void submit(const Submission& submission, Work work, const BindingTable& bindings = {});

  // Whether any queue has an operation just now.
  bool is_busy() noexcept;

  // Cancels all operations, present and future.
  void close() noexcept { cancel(nullptr); }
  // Fails them with `cause` instead, unless it was closed before.
  void close(const Error& cause) noexcept;
  // After close(), returns when no operation is left.
  void drain() noexcept;
  // After close(), for an owner that cannot wait. It deletes itself when no operation is left: on
  // the thread of its first queue or, if it has none, on the one that ends the last operation.
  void disown() noexcept;

 private:
  friend class BlockingCall;
  friend class Cancellation;
  friend class Operation;

  using Backlog = LinkedList<Operation, &Operation::backlog_>;

  struct Queue {
    alignas(kCacheLine) Mailbox mailbox;  // Holds one operation at most.
    alignas(kCacheLine) Backlog backlog;  // What only this queue may take.
    std::thread thread;
  };

  void serve(int queue) noexcept;
  void stop_threads() noexcept;
  void expire() noexcept;

  // Sends a ready operation on its way.
  void route(Operation& operation) noexcept;
  // Gives it a free queue and returns true, or else takes it off the caller's hands.
  bool seat(Operation& operation) noexcept;
  void vacate(int queue) noexcept;
  void retire(Operation& operation) noexcept;
  // Cancels the operations of `call`, or closes if that is null.
  void cancel(const BlockingCall* call) noexcept;
  // Whether the operation is ready, and lacks only a queue.
  bool holds_back(const Operation& operation) noexcept;

  // These three need the lock.
  void interrupt(Operation& operation, const Error& cause, Waiter::Agenda& agenda) noexcept;
  Backlog& backlog_of(const Operation& operation);
  void withdraw(Operation& operation);

  const DeviceInfo info_;
  const Ref<BufferPool> buffers_;
  const Ref<BufferPool> staging_ = BufferPool::for_host();
  const std::unique_ptr<Driver> driver_;
  const TimelinePool timelines_;
  Error closed_error_;  // Constant once closed.
  const Error abandoned_error_;
  const uint64_t all_queues_;
  std::vector<Queue> queues_;  // Empty if the driver is inline.

  // All that a hand-over touches fits one cache line.
  alignas(kCacheLine) SpinLock lock_;
  bool closed_ = false;
  bool disowned_ = false;
  uint64_t busy_queues_ = 0;
  uint64_t tickets_ = 0;
  LinkedList<Operation, &Operation::pending_> pending_;  // Every operation that has not retired.
  Backlog shared_backlog_;                               // What several queues may take.
  Mailbox* drainer_ = nullptr;
};

}  // namespace plait::hal
