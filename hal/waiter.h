// The one way in which anything waits for timepoints: threads, callbacks and queue operations.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "hal/mailbox.h"
#include "hal/semaphore.h"

namespace plait::hal {

// One timepoint of a waiter, and its place in that semaphore's list.
struct WaitLink {
  Timepoint timepoint;
  Ref<NativeEvent> native;  // Set if the wait ended on a promise.
  Waiter* waiter = nullptr;
  WaitLink* previous = nullptr;
  WaitLink* next = nullptr;
  bool listed = false;
};

// Marks a stretch in which the HAL may call its user's code on this thread: a callback, a host call
// or the destructor of a buffer's owner. Such code cannot wait for a device to fall idle.
class CallbackScope {
 public:
  CallbackScope() noexcept;
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;
  ~CallbackScope();

  static bool active() noexcept;
};

// Falls due exactly once for each arm(): when enough of its timepoints are reached, or at the first
// failure or interruption.
class Waiter {
 public:
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  // Waiters that fell due under a lock, to be run after it is released.
  class Agenda {
   public:
    void add(Waiter& waiter) noexcept;
    // Runs them in order. They may signal, and so run agendas of their own. Past a small depth,
    // those are left to the enclosing one, so that a chain of any length needs little stack.
    void run() noexcept;
    // Until run(), takes over all that falls due on this thread. So several semaphores can be
    // signalled before anything that waited for one of them runs.
    void gather() noexcept;

   private:
    Waiter* first_ = nullptr;
    Waiter* last_ = nullptr;
    bool gathers_ = false;
  };

  // Makes the waiter due with `cause`, unless it is due already. Either way failure() is no longer
  // null. `cause` must outlive the waiter.
  void interrupt(const Error& cause, Agenda& agenda) noexcept;

  // The first failure or interruption, or null.
  const Error* failure() const noexcept { return failure_.load(std::memory_order_acquire); }

 protected:
  // Given a mailbox, falling due raises kResolved there instead of calling run().
  explicit Waiter(Mailbox* mailbox = nullptr) : mailbox_(mailbox) {}
  virtual ~Waiter() = default;

  static void fill(std::span<WaitLink> links, Timepoints timepoints);

  // Starts to wait for `needed` of `links`. A promise of `domain`, unless that is null, counts as
  // reached. run() may be called, here or on another thread, before this returns.
  void arm(std::span<WaitLink> links, size_t needed, const void* domain = nullptr) noexcept;
  // Takes back the links that are still listed. Afterwards no semaphore refers to this waiter.
  static void disarm(std::span<WaitLink> links) noexcept;

  // Called with no lock held. It may destroy the waiter.
  virtual void run() noexcept {}

 private:
  friend class Semaphore;

  void count_down(int64_t count, Agenda& agenda) noexcept;
  void notice(int64_t before, int64_t after, Agenda& agenda) noexcept;

  std::atomic<int64_t> state_{0};  // The timepoints still needed, above two flags.
  std::atomic<const Error*> failure_{nullptr};
  const void* domain_ = nullptr;
  Mailbox* mailbox_;
  Waiter* next_due_ = nullptr;
};

// The wait of a thread, which ends by raising kResolved in that thread's mailbox.
class ThreadWaiter final : public Waiter {
 public:
  ThreadWaiter(Mailbox& mailbox, Timepoints timepoints, size_t needed);
  ~ThreadWaiter() override;

  // For the owner to call once it has seen kResolved. Throws the cause if the wait failed.
  void conclude();

 private:
  SmallArray<WaitLink, 16> links_;
  Mailbox& owner_;
  bool needs_all_;
  bool listed_ = true;  // A semaphore may still refer to it.
};

}  // namespace plait::hal
