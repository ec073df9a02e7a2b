#include "python/native/interrupt.h"

#include <pthread.h>
#include <semaphore.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "python/native/interpreter.h"

namespace plait::python {
namespace {

// Signal handlers are the process's, so this is too. Only the main thread writes the plain fields.
struct Interrupts {
  // How many more signals cancel the main thread's call. At 0, one has; below, there is no call.
  std::atomic<int> patience = -1;
  int full_patience = 1;
  plait_cancel_token* token = nullptr;  // That call's.
  plait_cancel_token* spare = nullptr;  // For those that have none, until it is cancelled.
  struct sigaction displaced = {};
  std::atomic<bool> forwarding = false;
  bool has_canceller = false;
  sem_t requested = {};
  sem_t cancelled = {};
} interrupts;

void wait_for(sem_t& semaphore) {
  while (sem_wait(&semaphore) != 0) continue;
}

void on_interrupt(int number, siginfo_t* information, void* context) {
  const int saved_errno = errno;
  if (interrupts.forwarding.exchange(true)) {
    // The handler that we displaced had displaced ours, and has passed the signal back.
    PyErr_SetInterrupt();
  } else {
    const struct sigaction& next = interrupts.displaced;
    (next.sa_flags & SA_SIGINFO) != 0 ? next.sa_sigaction(number, information, context)
                                      : next.sa_handler(number);
    interrupts.forwarding = false;
    int patience = interrupts.patience;
    while (patience > 0 && !interrupts.patience.compare_exchange_weak(patience, patience - 1)) {
    }
    if (patience == 1) sem_post(&interrupts.requested);
  }
  errno = saved_errno;
}

void start_canceller() {
  static std::once_flag registered;
  std::call_once(registered, pthread_atfork, nullptr, nullptr, [] {
    interrupts.patience = -1;
    interrupts.spare = nullptr;
    interrupts.has_canceller = false;
  });
  sem_init(&interrupts.requested, 0, 0);
  sem_init(&interrupts.cancelled, 0, 0);
  std::thread([] {
    pthread_setname_np(pthread_self(), "plait-ctrl-c");
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    for (;;) {
      wait_for(interrupts.requested);
      plait_cancel(interrupts.token);
      sem_post(&interrupts.cancelled);
    }
  }).detach();
  interrupts.has_canceller = true;
}

// Python's own handler raises. That of asyncio.run cancels the main task, which cannot notice while
// it is in a call.
bool means_to_stop(nb::handle handler) {
  if (handler.is(nb::module_::import_("signal").attr("default_int_handler"))) return true;
  const nb::object function = nb::getattr(handler, "func", handler);
  return nb::getattr(function, "__module__", nb::none()).equal(nb::str("asyncio.runners"));
}

// signal.signal() replaces our handler without a word, so each call looks.
void stand_before_python() {
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_sigaction == on_interrupt) return;
  interrupts.full_patience = 1;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) return;
  const nb::object handler = nb::module_::import_("signal").attr("getsignal")(SIGINT);
  interrupts.full_patience = means_to_stop(handler) ? 1 : 2;
  interrupts.displaced = action;
  action.sa_sigaction = on_interrupt;
  action.sa_flags |= SA_SIGINFO;
  sigaction(SIGINT, &action, nullptr);
}

void run_signal_handlers() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

Interruptible::Interruptible(plait_cancel_token* own) : token_(own) {
  // The main thread has a call already if this is a host function's, which then ends with that.
  if (!on_main_thread() || interrupts.patience >= 0) {
    if (own == nullptr) token_ = on_main_thread() ? interrupts.token : exit_token();
    return;
  }
  if (!interrupts.has_canceller) start_canceller();
  stand_before_python();
  if (interrupts.spare == nullptr) check(plait_cancel_token_create(&interrupts.spare));
  if (own == nullptr) token_ = interrupts.spare;
  interrupts.token = token_;
  interrupts.patience = interrupts.full_patience;
  watching_ = true;
  // A signal that came a moment ago would otherwise wait for the call.
  if (PyErr_CheckSignals() != 0) {
    leave();
    throw nb::python_error();
  }
}

bool Interruptible::leave() noexcept {
  if (!std::exchange(watching_, false) || interrupts.patience.exchange(-1) != 0) return false;
  wait_for(interrupts.cancelled);
  if (token_ == interrupts.spare) Release()(std::exchange(interrupts.spare, nullptr));
  return true;
}

bool Interruptible::has_handler() const { return watching_ && interrupts.full_patience > 1; }

plait_error* Interruptible::invoke_beside_handler(plait_context* context,
                                                  const plait_call& request) {
  constexpr int64_t kPollNs = 20'000'000, kGraceNs = 1'000'000'000;
  const auto semaphore = create<plait_semaphore>(plait_semaphore_create, 0);
  const plait_timepoint done = {semaphore.get(), 1};
  plait_error* failure = nullptr;
  // A wait that times out looks like a call that did, so the semaphore is asked instead.
  const auto ends_within = [&](int64_t timeout_ns) {
    Release()(plait_fence_wait({1, &done}, timeout_ns));
    uint64_t value = 0;
    failure = plait_semaphore_query(semaphore.get(), &value);
    return failure != nullptr || value == done.value;
  };
  bool has_ended = without_lock([&] {
    failure = plait_invoke_async(context, &request, {}, {1, &done});
    return failure != nullptr || ends_within(kPollNs);
  });
  while (!has_ended && PyErr_CheckSignals() == 0) {
    has_ended = without_lock([&] { return ends_within(kPollNs); });
  }
  if (has_ended) return failure;

  nb::python_error raised;
  const bool is_cancelled = leave();
  const Owned<plait_cancel_token> spent(std::exchange(interrupts.spare, nullptr));
  without_lock([&] {
    if (!is_cancelled) plait_cancel(token_);
    return ends_within(kGraceNs);  // A host function may never return.
  });
  Release()(failure);
  throw std::move(raised);
}

void Interruptible::finish(plait_error* error) {
  Owned<plait_error> owned(error);
  if (leave() && owned) {
    run_signal_handlers();
    // A host function has met the exception already, or the handler is asyncio's.
    if (interrupts.full_patience == 1) {
      PyErr_SetNone(PyExc_KeyboardInterrupt);
      throw nb::python_error();
    }
  }
  check(owned.release());
}

}  // namespace plait::python
