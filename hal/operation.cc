#include "hal/operation.h"

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "hal/blocking_call.h"
#include "hal/cancellation.h"
#include "hal/driver.h"
#include "hal/failure.h"
#include "hal/scheduler.h"

namespace plait::hal {
namespace {

void require_committed(const Buffer& buffer) {
  if (!buffer.committed()) {
    reject("a buffer of {} bytes is used before its allocation or after its release",
           buffer.size());
  }
}

}  // namespace

Operation::Operation(Scheduler& scheduler, const Submission& submission, Work work,
                     const BindingTable& bindings)
    : scheduler_(scheduler),
      call_(submission.call),
      queues_(scheduler.wrap(submission.affinity.queues)),
      waits_(&scheduler.blocks(), submission.waits.size()),
      signals_(&scheduler.blocks(), submission.signals),
      work_(std::move(work)),
      buffers_(&scheduler.blocks(), bindings.buffers),
      integers_(&scheduler.blocks(), bindings.integers),
      cancellation_(submission.cancellation) {
  require_semaphores(submission.signals);
  fill(waits_, submission.waits);
  if (submission.observer != nullptr) {
    observation_.reset(new (blocks()) Observation(submission.observer, submission.origin,
                                                  submission.signals, submission.serial));
  }
  for (Buffer* buffer : buffers_) {
    if (buffer != nullptr) buffer->retain();
  }
}

Operation::~Operation() { drop_buffers(); }

BufferPool& Operation::pool() const { return scheduler_.buffers(); }
BlockPool& Operation::blocks() const { return scheduler_.blocks(); }

void Operation::report(Activity activity) const noexcept {
  if (!observation_) return;
  static thread_local const int64_t thread = gettid();
  activity.device = &scheduler_.info();
  activity.queue = queue_;
  activity.thread = thread;
  observation_->record(*this, activity);
}

void Operation::stretch(double factor) {
  if (!observation_) observation_.reset(new (blocks()) Observation(nullptr, nullptr, {}));
  observation_->stretch(factor);
  stretched_ = true;
}

void Operation::run() noexcept {
  if (failure() != nullptr) {
    disarm(waits_);
    finish();
  } else if (completed_) {
    finish();
  } else {
    scheduler_.route(*this);
  }
}

void Operation::start() noexcept {
  const CallbackScope scope;
  prefetch();
  if (failure() != nullptr) return finish();
  started_.store(true, std::memory_order_relaxed);
  try {
    if (goes_to_driver()) {
      require_memory();
      return scheduler_.driver().issue(*this);
    }
    work_on_host();
  } catch (...) {
    error_ = current_failure();
  }
  complete();
}

// What finish() will write.
void Operation::prefetch() const {
  prefetch_to_write(this, sizeof(*this));
  prefetch_to_write(&scheduler_.lock_);
  for (const Timepoint& signal : signals_) prefetch_to_write(signal.semaphore.get(), kCacheLine);
  for (const WaitLink& wait : waits_) prefetch_to_write(wait.timepoint.semaphore.get());
  if (call_ != nullptr) prefetch_to_write(&call_->unfinished_);
}

void Operation::require_memory() const {
  if (const auto* replay = std::get_if<Replay>(&work_)) {
    for (const int64_t slot : replay->commands->slots()) require_committed(*buffers_[slot]);
  } else {
    for (const Buffer* buffer : buffers_) require_committed(*buffer);
  }
}

void Operation::work_on_host() {
  if (auto* call = std::get_if<HostCall>(&work_)) {
    observe(Activity::Kind::kHostCall, {}, 0, std::ref(call->function));
  } else if (std::holds_alternative<Commit>(work_)) {
    BufferPool::commit(*buffers_[0]);
  } else if (std::holds_alternative<Decommit>(work_)) {
    require_memory();
    BufferPool::decommit(*buffers_[0]);
  }
}

void Operation::issued(const Ref<NativeEvent>& event) noexcept {
  if (stretched_) return;
  leave_queue();
  if (cancellation_ && !observation_) {
    leave_call();
    cancellation_->excuse(*this);
  }
  if (!event) return;
  for (const Timepoint& signal : signals_) signal.semaphore->promise(signal.value, event);
}

void Operation::complete(const Error* error) noexcept {
  if (error != nullptr) error_ = unshared(*error);
  if (std::ranges::none_of(waits_, [](const WaitLink& wait) { return bool(wait.native); })) {
    return finish();
  }
  // The device ordered the work, but only the semaphores can say whether what came before failed.
  leave_queue();
  completed_ = true;
  await(nullptr);
}

void Operation::leave_queue() noexcept {
  if (std::exchange(occupies_call_, false)) call_->vacate();
  if (std::exchange(holds_queue_, false)) scheduler_.vacate(queue_);
}

void Operation::leave_call() noexcept {
  BlockingCall* call = call_;
  if (call == nullptr) return;
  {
    const std::lock_guard guard(scheduler_.lock_);
    call_ = nullptr;
  }
  call->discharge();
}

void Operation::drop_buffers() noexcept {
  for (Buffer*& buffer : buffers_) {
    if (buffer != nullptr) std::exchange(buffer, nullptr)->release();
  }
}

void Operation::finish() noexcept {
  const CallbackScope scope;
  if (observation_ && failure() == nullptr && !error_) observation_->conclude(*this);
  // The queue is freed before the signals, so that the next link of a chain can stay on it.
  leave_queue();
  drop_buffers();
  if (auto* call = std::get_if<HostCall>(&work_)) call->function = nullptr;
  if (cancellation_) cancellation_->discharge(*this);
  const Error* cause = failure();
  resolve(signals_, cause == nullptr && error_ ? &*error_ : cause);

  BlockingCall* call = call_;
  scheduler_.retire(*this);
  delete this;
  if (call != nullptr) call->discharge();
}

}  // namespace plait::hal
