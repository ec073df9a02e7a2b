// Deadlines and cancellation: what ends a call early, and what its error then says.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/ref.h"
#include "hal/blocking_call.h"
#include "hal/cancellation.h"
#include "hal/fence.h"
#include "hal/linked_list.h"
#include "hal/pooled.h"
#include "runtime/handles.h"
#include "runtime/program.h"
#include "runtime/tensor_handle.h"
#include "vm/invocation.h"

namespace plait::runtime {

class CancelToken;
class Watchdog;

// The part of one call that other threads may reach, to end it. A blocking call has one only with a
// timeout, a token or a budget. The call itself uses all but trip(), from one thread at a time.
class Watch final : public Object, public hal::Recycled {
 public:
  // All of it must stay as it is until end().
  struct Subject {
    const Function* function;  // Null for the loading of a context.
    std::span<const Ref<TensorHandle>> inputs;
    const hal::Fence* wait;  // May be null.
    std::span<vm::Invocation> invocations;
    const hal::TimelinePool& timelines;
    hal::BlockingCall* blocking;  // Null unless the call blocks.
    const Job* job;               // Null unless this is rank 0 of one.
  };

  explicit Watch(const Subject& subject)
      : subject_(subject), work_(new (subject.timelines.blocks()) hal::Cancellation()) {}

  // Lets the request's timeout and token trip it. Even if this throws, end() must follow.
  void begin(const plait_call& request, Watchdog& watchdog);
  // Afterwards nothing trips it. It may be repeated.
  void end() noexcept;
  // Ends, and cancels the work that is left. Returns why it was tripped, or else `failure`.
  const Error& stop(const Error& failure) noexcept;

  // For all of the call's submissions.
  hal::Cancellation& work() const { return *work_; }

  // The call says what it is about to do: run bytecode, or wait. Both throw if it has been tripped.
  void enter_bytecode();
  // The result follows `fence`, but also fails when this is tripped. For a blocking call it is
  // null, and the wait is interrupted instead. `purpose`, if given, is a literal that says what
  // the wait is for.
  Ref<hal::Fence> enter_wait(const hal::Fence* fence, const char* purpose = nullptr);
  // Throws if it has been tripped. Thread-safe.
  void poll();

  // Stops the bytecode, the wait and the devices, with kCancelled or kDeadlineExceeded.
  void trip(ErrorCode code) noexcept;

 private:
  friend class CancelToken;
  friend class Watchdog;

  Error explain(ErrorCode code) const noexcept;
  std::string describe_state() const;

  const Subject subject_;
  const Ref<hal::Cancellation> work_;
  std::chrono::nanoseconds timeout_{0};
  hal::Deadline deadline_;
  Ref<CancelToken> token_;
  Ref<Watchdog> watchdog_;

  std::mutex mutex_;
  bool ended_ = false;
  bool in_bytecode_ = false;
  bool in_wait_ = false;
  const char* purpose_ = nullptr;
  Ref<hal::Fence> gate_;  // What enter_wait() gave last.
  std::optional<Error> cause_;

  // Under the token's lock.
  hal::Links<Watch> token_links_;
  bool on_token_ = false;
};

// Trips its watches, present and future, once it is cancelled. Thread-safe.
class CancelToken final : public Object, public plait_cancel_token {
 public:
  void cancel() noexcept;

 private:
  friend class Watch;

  void add(Watch& watch) noexcept;
  void remove(Watch& watch) noexcept;

  std::mutex mutex_;
  bool cancelled_ = false;
  hal::LinkedList<Watch, &Watch::token_links_> watches_;
};

// Trips each watch at its deadline, from a thread that the first one starts. Thread-safe.
class Watchdog final : public Object {
 public:
  // Ends the thread, which may be this one. No watch may be left, or follow.
  void close() noexcept;

 private:
  friend class Watch;

  using Entry = std::pair<hal::Deadline, Watch*>;

  void add(Watch& watch);
  void remove(Watch& watch) noexcept;
  void serve() noexcept;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
  hal::Deadline wakes_at_ = hal::kNoDeadline;
  const Ref<hal::BlockPool> blocks_ = make_ref<hal::BlockPool>();
  std::set<Entry, std::less<>, hal::PoolAllocator<Entry>> watches_{
      hal::PoolAllocator<Entry>(blocks_.get())};
  std::thread thread_;
};

// Whether this thread is cancelling a token or keeping deadlines. It must then not go on with
// another call, whose work on a device with no threads could take any time.
bool is_stopping_calls() noexcept;

// The time `timeout_ns` from now. Throws if that is negative.
hal::Deadline deadline_after(int64_t timeout_ns);

}  // namespace plait::runtime
