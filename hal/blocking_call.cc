#include "hal/blocking_call.h"

#include <algorithm>

#include "hal/driver.h"
#include "hal/operation.h"
#include "hal/scheduler.h"
#include "hal/waiter.h"

namespace plait::hal {

void Driver::stand_in(BlockingCall& call) noexcept {
  while (Operation* operation = call.next_operation()) operation->start();
}

BlockingCall::~BlockingCall() {
  if (unfinished_.load(std::memory_order_acquire) == 1) return;
  for (Scheduler* scheduler : schedulers_) {
    if (scheduler != nullptr) scheduler->cancel(this);
  }
  for (Scheduler* scheduler : more_schedulers_) scheduler->cancel(this);
  if (unfinished_.fetch_sub(1, std::memory_order_acq_rel) == 1) return;
  mailbox_.lower(Mailbox::kResolved);  // An interruption may have found no wait to end.
  for (; !mailbox_.lower(Mailbox::kClosed); mailbox_.wait(spin_)) {
    while (Mailbox::Letter* letter = mailbox_.take()) static_cast<Operation*>(letter)->finish();
  }
}

void BlockingCall::wait(Timepoints timepoints) {
  ThreadWaiter waiter(mailbox_, timepoints, timepoints.size());
  if (stands_in_on_ != nullptr) {
    stands_in_on_->driver().stand_in(*this);
  } else {
    next_operation();  // None will come, so this only waits.
  }
  if (interrupted_.load(std::memory_order_relaxed)) fail(ErrorCode::kCancelled, "interrupted");
  if (!resolved_) fail(ErrorCode::kDeadlineExceeded, "the deadline passed with work unfinished");
  waiter.conclude();
}

void BlockingCall::interrupt() noexcept {
  interrupted_.store(true, std::memory_order_relaxed);
  mailbox_.raise(Mailbox::kResolved);
}

Operation* BlockingCall::next_operation() noexcept {
  do {
    resolved_ = mailbox_.lower(Mailbox::kResolved);
    if (resolved_) break;
    auto* operation = static_cast<Operation*>(mailbox_.take());
    if (operation != nullptr && stands_in_on_->seat(*operation)) return operation;
  } while (mailbox_.wait(spin_, deadline_));
  return nullptr;
}

void BlockingCall::enlist(Operation& operation) {
  Scheduler* scheduler = &operation.scheduler_;
  const auto place = std::ranges::find_if(
      schedulers_, [&](const Scheduler* known) { return known == scheduler || known == nullptr; });
  if (place == schedulers_.end()) {
    if (std::ranges::count(more_schedulers_, scheduler) == 0) more_schedulers_.push_back(scheduler);
  } else if (*place == nullptr) {
    *place = scheduler;
    spin_ = std::max(spin_, scheduler->info().spin);
  }
  // No other thread reads these yet: only operations that take a queue's thread are offered.
  if (stands_in_on_ == nullptr && deadline_ == kNoDeadline && operation.needs_queue() &&
      !scheduler->queues_.empty()) {
    stands_in_on_ = scheduler;
    stands_in_for_ = operation.queues_ & -operation.queues_;
  }
  unfinished_.fetch_add(1, std::memory_order_relaxed);
}

bool BlockingCall::offer(Operation& operation) noexcept {
  if (&operation.scheduler_ != stands_in_on_ || (operation.queues_ & stands_in_for_) == 0) {
    return false;
  }
  if (operation.queues_ != stands_in_for_) {
    if (occupied_.exchange(true, std::memory_order_relaxed)) return false;
    operation.occupies_call_ = true;
  }
  mailbox_.post(operation);
  return true;
}

void BlockingCall::discharge() noexcept {
  if (unfinished_.fetch_sub(1, std::memory_order_acq_rel) == 1) mailbox_.raise(Mailbox::kClosed);
}

}  // namespace plait::hal
