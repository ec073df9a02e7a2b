#include "hal/scheduler.h"

#include <pthread.h>

#include <bit>
#include <mutex>
#include <system_error>
#include <utility>

#include "hal/blocking_call.h"
#include "hal/cancellation.h"

namespace plait::hal {
namespace {

uint64_t bit(int queue) { return uint64_t{1} << queue; }

uint64_t mask_of(const DeviceInfo& info) {
  if (info.queues < 1 || info.queues > 64) {
    reject("{}: a device has from 1 to 64 queues, not {}", info.name, info.queues);
  }
  return ~uint64_t{0} >> (64 - info.queues);
}

}  // namespace

Scheduler::Scheduler(DeviceInfo info, std::unique_ptr<Driver> driver, Ref<BufferPool> buffers)
    : info_(std::move(info)),
      buffers_(std::move(buffers)),
      driver_(std::move(driver)),
      closed_error_(ErrorCode::kCancelled, info_.name + " was closed with work pending"),
      abandoned_error_(ErrorCode::kCancelled, "the call ended with work pending on " + info_.name),
      all_queues_(mask_of(info_)),
      queues_(driver_->is_inline() ? 0 : info_.queues) {
  try {
    for (int queue = 0; queue < std::ssize(queues_); ++queue) {
      queues_[queue].thread = std::thread(&Scheduler::serve, this, queue);
      const std::string name = fmt::format("plait {}.{}", info_.ordinal, queue).substr(0, 15);
      pthread_setname_np(queues_[queue].thread.native_handle(), name.c_str());
    }
  } catch (const std::system_error& error) {
    stop_threads();
    fail(ErrorCode::kResourceExhausted, "{}: cannot start a thread: {}", info_.name, error.what());
  } catch (...) {
    stop_threads();
    throw;
  }
}

Scheduler::~Scheduler() {
  close();
  drain();
  stop_threads();
}

void Scheduler::stop_threads() noexcept {
  for (Queue& queue : queues_) queue.mailbox.raise(Mailbox::kClosed);
  for (Queue& queue : queues_) {
    if (queue.thread.joinable()) queue.thread.join();
  }
}

void Scheduler::serve(int queue) noexcept {
  driver_->adopt_thread();
  Mailbox& mailbox = queues_[queue].mailbox;
  for (mailbox.wait({}); !mailbox.lower(Mailbox::kClosed); mailbox.wait(info_.spin)) {
    if (Mailbox::Letter* letter = mailbox.take()) static_cast<Operation*>(letter)->start();
  }
  if (queue != 0 || !disowned_) return;
  queues_[0].thread.detach();
  delete this;
}

void Scheduler::disown() noexcept {
  {
    const std::lock_guard guard(lock_);
    disowned_ = true;
    if (pending_.first != nullptr) return;
  }
  expire();
}

void Scheduler::expire() noexcept {
  queues_.empty() ? delete this : queues_[0].mailbox.raise(Mailbox::kClosed);
}

uint64_t Scheduler::wrap(uint64_t queues) const {
  if (queues == 0) reject("{}: the affinity names no queue", info_.name);
  uint64_t wrapped = queues & all_queues_;
  for (uint64_t rest = queues & ~all_queues_; rest != 0 && wrapped != all_queues_;
       rest &= rest - 1) {
    wrapped |= bit(std::countr_zero(rest) % info_.queues);
  }
  return wrapped;
}

void Scheduler::submit(const Submission& submission, Work work, const BindingTable& bindings) {
  std::unique_ptr<Operation> owner(new (blocks())
                                       Operation(*this, submission, std::move(work), bindings));
  if (submission.call != nullptr) submission.call->enlist(*owner);
  Operation& operation = *owner.release();
  {
    const std::lock_guard guard(lock_);
    pending_.append(operation);
    Waiter::Agenda none;  // It cannot fall due before it is armed.
    if (closed_) operation.interrupt(closed_error_, none);
  }
  if (submission.cancellation != nullptr) submission.cancellation->enlist(operation);
  operation.await(operation.goes_to_driver() ? driver_->domain() : nullptr);
}

void Scheduler::route(Operation& operation) noexcept {
  if (queues_.empty() || !operation.needs_queue()) {
    operation.queue_ = std::countr_zero(operation.queues_);
    return operation.start();
  }
  if (operation.call_ != nullptr && operation.call_->offer(operation)) return;
  if (seat(operation)) queues_[operation.queue_].mailbox.post(operation);
}

bool Scheduler::seat(Operation& operation) noexcept {
  {
    const std::lock_guard guard(lock_);
    if (const uint64_t free = operation.queues_ & ~busy_queues_) {
      operation.queue_ = std::countr_zero(free);
      operation.holds_queue_ = true;
      busy_queues_ |= bit(operation.queue_);
      return true;
    }
    // Cancelling takes this lock too, so nothing that is cancelled stays behind a busy queue.
    if (operation.failure() == nullptr) {
      operation.ticket_ = ++tickets_;
      operation.in_backlog_ = true;
      backlog_of(operation).append(operation);
      return false;
    }
  }
  operation.finish();
  return false;
}

void Scheduler::vacate(int queue) noexcept {
  Operation* next = nullptr;
  {
    const std::lock_guard guard(lock_);
    next = shared_backlog_.first;
    while (next != nullptr && (next->queues_ & bit(queue)) == 0) next = next->backlog_.next;
    Operation* own = queues_[queue].backlog.first;
    if (next == nullptr || (own != nullptr && own->ticket_ < next->ticket_)) next = own;
    if (next == nullptr) {
      busy_queues_ &= ~bit(queue);
      return;
    }
    withdraw(*next);
  }
  next->queue_ = queue;
  next->holds_queue_ = true;
  queues_[queue].mailbox.post(*next);
}

Scheduler::Backlog& Scheduler::backlog_of(const Operation& operation) {
  return std::has_single_bit(operation.queues_)
             ? queues_[std::countr_zero(operation.queues_)].backlog
             : shared_backlog_;
}

void Scheduler::withdraw(Operation& operation) {
  backlog_of(operation).remove(operation);
  operation.in_backlog_ = false;
}

void Scheduler::retire(Operation& operation) noexcept {
  Mailbox* drainer = nullptr;
  bool expires = false;
  {
    const std::lock_guard guard(lock_);
    pending_.remove(operation);
    if (pending_.first != nullptr) return;
    drainer = std::exchange(drainer_, nullptr);
    expires = disowned_;
  }
  if (drainer != nullptr) drainer->raise(Mailbox::kClosed);
  if (expires) expire();
}

void Scheduler::close(const Error& cause) noexcept {
  {
    const std::lock_guard guard(lock_);
    if (!std::exchange(closed_, true)) closed_error_ = unshared(cause);
  }
  close();
}

void Scheduler::cancel(const BlockingCall* call) noexcept {
  Waiter::Agenda agenda;
  {
    const std::lock_guard guard(lock_);
    closed_ |= call == nullptr;
    for (Operation* it = pending_.first; it != nullptr; it = it->pending_.next) {
      if (call != nullptr && it->call_ != call) continue;
      interrupt(*it, call != nullptr ? abandoned_error_ : closed_error_, agenda);
    }
  }
  agenda.run();
}

void Scheduler::interrupt(Operation& operation, const Error& cause,
                          Waiter::Agenda& agenda) noexcept {
  operation.interrupt(cause, agenda);
  operation.status_.store(Operation::kStopped, std::memory_order_release);
  if (!operation.in_backlog_) return;
  withdraw(operation);
  agenda.add(operation);
}

bool Scheduler::is_busy() noexcept {
  const std::lock_guard guard(lock_);
  return busy_queues_ != 0;
}

bool Scheduler::holds_back(const Operation& operation) noexcept {
  const std::lock_guard guard(lock_);
  return operation.in_backlog_;
}

void Scheduler::drain() noexcept {
  Mailbox mailbox;
  {
    const std::lock_guard guard(lock_);
    if (pending_.first == nullptr) return;
    drainer_ = &mailbox;
  }
  while (!mailbox.lower(Mailbox::kClosed)) mailbox.wait({});
}

}  // namespace plait::hal
