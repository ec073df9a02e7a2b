#include "runtime/call/watch.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/text.h"
#include "hal/failure.h"
#include "runtime/timeline.h"

namespace plait::runtime {
namespace {

std::string format_timeout(std::chrono::nanoseconds timeout) {
  const double seconds = std::chrono::duration<double>(timeout).count();
  return seconds < 1 ? fmt::format("{:g} ms", seconds * 1e3) : fmt::format("{:g} s", seconds);
}

constinit thread_local bool stops_calls = false;

}  // namespace

bool is_stopping_calls() noexcept { return stops_calls; }

hal::Deadline deadline_after(int64_t timeout_ns) {
  if (timeout_ns < 0) reject("the timeout is negative");
  const std::chrono::nanoseconds timeout(timeout_ns);
  const hal::Deadline now = hal::Clock::now();
  return timeout < hal::kNoDeadline - now ? now + timeout : hal::kNoDeadline;
}

void Watch::begin(const plait_call& request, Watchdog& watchdog) {
  timeout_ = std::chrono::nanoseconds(request.timeout_ns);
  deadline_ = request.timeout_ns != 0 ? deadline_after(request.timeout_ns) : hal::kNoDeadline;
  if (deadline_ != hal::kNoDeadline) {
    watchdog_ = Ref(&watchdog);
    watchdog.add(*this);
  }
  token_ = Ref(static_cast<CancelToken*>(request.cancel_token));
  if (token_) token_->add(*this);
}

void Watch::end() noexcept {
  if (const Ref<Watchdog> watchdog = std::move(watchdog_)) watchdog->remove(*this);
  if (const Ref<CancelToken> token = std::move(token_)) token->remove(*this);
  const std::scoped_lock lock(mutex_);
  ended_ = true;
}

const Error& Watch::stop(const Error& failure) noexcept {
  end();
  if (const std::scoped_lock lock(mutex_); !cause_) cause_ = hal::unshared(failure);
  work_->cancel(*cause_);
  return *cause_;
}

void Watch::enter_bytecode() {
  const std::scoped_lock lock(mutex_);
  if (cause_) throw hal::unshared(*cause_);
  in_bytecode_ = true;
  purpose_ = nullptr;
}

void Watch::poll() {
  const std::scoped_lock lock(mutex_);
  if (cause_) throw hal::unshared(*cause_);
}

Ref<hal::Fence> Watch::enter_wait(const hal::Fence* fence, const char* purpose) {
  Ref<hal::Fence> gate =
      subject_.blocking != nullptr ? nullptr : latch(subject_.timelines, hal::timepoints_of(fence));
  const std::scoped_lock lock(mutex_);
  if (cause_) throw hal::unshared(*cause_);
  in_bytecode_ = false;
  in_wait_ = fence != nullptr;
  purpose_ = purpose;
  return gate_ = std::move(gate);
}

void Watch::trip(ErrorCode code) noexcept {
  const hal::CallbackScope scope;
  Ref<hal::Fence> gate;
  {
    const std::scoped_lock lock(mutex_);
    if (ended_ || cause_) return;
    cause_ = explain(code);
    for (vm::Invocation& invocation : subject_.invocations) invocation.cancel();
    if (subject_.blocking != nullptr) subject_.blocking->interrupt();
    gate = gate_;
  }
  work_->cancel(*cause_);
  hal::resolve(hal::timepoints_of(gate.get()), &*cause_);
}

Error Watch::explain(ErrorCode code) const noexcept try {
  const std::string state = describe_state();
  return {code,
          fmt::format("{} {}{}{}",
                      subject_.function != nullptr ? "the call of " + quote(subject_.function->name)
                                                   : "the loading of the context",
                      code == ErrorCode::kCancelled ? "was cancelled"
                                                    : "timed out after " + format_timeout(timeout_),
                      state.empty() ? "" : " while ", state)};
} catch (...) {
  return hal::current_failure();
}

std::string Watch::describe_state() const {
  if (purpose_ != nullptr) return fmt::format("waiting for {}", purpose_);
  if (is_pending(subject_.wait)) return "waiting for its wait fence";
  for (size_t i = 0; i < subject_.inputs.size(); ++i) {
    if (!is_pending(subject_.inputs[i]->ready())) continue;
    return fmt::format("waiting for input {} {}, the result of another call", i,
                       quote(subject_.function->inputs[i]->name));
  }
  std::string devices = work_->describe();
  if (subject_.job != nullptr) devices = subject_.job->describe(std::move(devices));
  if (!in_bytecode_ && devices.empty() && in_wait_) return "the host was waiting between two steps";
  if (!in_bytecode_) return devices;
  return devices + (devices.empty() ? "" : " and ") + "the host was running bytecode";
}

void CancelToken::cancel() noexcept {
  const bool stopped_calls = std::exchange(stops_calls, true);
  while (true) {
    std::unique_lock lock(mutex_);
    cancelled_ = true;
    // The newest first, or a call that waits for an older one would fail with that one's cause.
    const Ref watch(watches_.last);
    if (!watch) break;
    watches_.remove(*watch);
    watch->on_token_ = false;
    lock.unlock();
    watch->trip(ErrorCode::kCancelled);
  }
  stops_calls = stopped_calls;
}

void CancelToken::add(Watch& watch) noexcept {
  std::unique_lock lock(mutex_);
  if (cancelled_) {
    lock.unlock();
    return watch.trip(ErrorCode::kCancelled);
  }
  watches_.append(watch);
  watch.on_token_ = true;
}

void CancelToken::remove(Watch& watch) noexcept {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(watch.on_token_, false)) watches_.remove(watch);
}

void Watchdog::add(Watch& watch) {
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable()) {
    try {
      thread_ = std::thread([self = Ref(this)] { self->serve(); });
    } catch (const std::system_error& error) {
      fail(ErrorCode::kResourceExhausted, "cannot start a thread for timeouts: {}", error.what());
    }
    pthread_setname_np(thread_.native_handle(), "plait timeouts");
  }
  watches_.emplace(watch.deadline_, &watch);
  // The thread sleeps on past calls that end in time, so most calls need not wake it.
  if (watch.deadline_ >= wakes_at_) return;
  wakes_at_ = watch.deadline_;
  changed_.notify_one();
}

void Watchdog::remove(Watch& watch) noexcept {
  const std::scoped_lock lock(mutex_);
  watches_.erase({watch.deadline_, &watch});
}

void Watchdog::serve() noexcept {
  stops_calls = true;
  for (std::unique_lock lock(mutex_); !closed_;) {
    const hal::Deadline now = hal::Clock::now();
    if (!watches_.empty() && watches_.begin()->first <= now) {
      Ref watch(watches_.begin()->second);
      watches_.erase(watches_.begin());
      lock.unlock();
      watch->trip(ErrorCode::kDeadlineExceeded);
      watch = nullptr;  // That may wake another call.
      lock.lock();
      continue;
    }
    if (wakes_at_ <= now) wakes_at_ = hal::kNoDeadline;
    if (!watches_.empty()) wakes_at_ = watches_.begin()->first;
    if (const hal::Deadline until = wakes_at_; until != hal::kNoDeadline) {
      changed_.wait_until(lock, until);
    } else {
      changed_.wait(lock);
    }
  }
}

void Watchdog::close() noexcept {
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
  }
  changed_.notify_one();
  if (!thread_.joinable()) return;
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

}  // namespace plait::runtime
