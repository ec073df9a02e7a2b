#include "hal/waiter.h"

#include <utility>

#include "hal/failure.h"

namespace plait::hal {
namespace {

// The state of a waiter. Its count may be negative, as links are reached before arm() adds them.
constexpr int64_t kArmed = 1;
constexpr int64_t kInterrupted = 2;
constexpr int64_t kOneTimepoint = 4;

bool is_due(int64_t state) {
  return (state & kArmed) != 0 && ((state & kInterrupted) != 0 || state < kOneTimepoint);
}

constexpr int kDeepestAgenda = 16;

struct ThreadState {
  int callback_scopes = 0;
  int agenda_depth = 0;
  Waiter::Agenda* agenda = nullptr;  // The innermost that is running.
  Waiter::Agenda* gatherer = nullptr;
};
constinit thread_local ThreadState this_thread;

}  // namespace

CallbackScope::CallbackScope() noexcept { ++this_thread.callback_scopes; }
CallbackScope::~CallbackScope() { --this_thread.callback_scopes; }
bool CallbackScope::active() noexcept {
  return this_thread.callback_scopes > 0 || this_thread.agenda_depth > 0;
}

void Waiter::Agenda::add(Waiter& waiter) noexcept {
  waiter.next_due_ = nullptr;
  (first_ != nullptr ? last_->next_due_ : first_) = &waiter;
  last_ = &waiter;
}

void Waiter::Agenda::gather() noexcept {
  gathers_ = true;
  this_thread.gatherer = this;
}

void Waiter::Agenda::run() noexcept {
  if (std::exchange(gathers_, false)) this_thread.gatherer = nullptr;
  if (first_ == nullptr) return;
  const auto pop = [&]() -> Waiter& { return *std::exchange(first_, first_->next_due_); };
  ThreadState& thread = this_thread;
  if (thread.gatherer != nullptr || thread.agenda_depth == kDeepestAgenda) {
    Agenda* heir = thread.gatherer != nullptr ? thread.gatherer : thread.agenda;
    while (first_ != nullptr) heir->add(pop());
    return;
  }
  Agenda* enclosing = std::exchange(thread.agenda, this);
  ++thread.agenda_depth;
  while (first_ != nullptr) pop().run();
  --thread.agenda_depth;
  thread.agenda = enclosing;
}

void Waiter::interrupt(const Error& cause, Agenda& agenda) noexcept {
  const Error* none = nullptr;
  failure_.compare_exchange_strong(none, &cause, std::memory_order_acq_rel);
  const int64_t before = state_.fetch_or(kInterrupted, std::memory_order_acq_rel);
  notice(before, before | kInterrupted, agenda);
}

void Waiter::fill(std::span<WaitLink> links, Timepoints timepoints) {
  require_semaphores(timepoints);
  for (size_t index = 0; index < links.size(); ++index) links[index].timepoint = timepoints[index];
}

void Waiter::arm(std::span<WaitLink> links, size_t needed, const void* domain) noexcept {
  if (state_.load(std::memory_order_relaxed) & kArmed) {
    state_.fetch_and(kInterrupted, std::memory_order_relaxed);
  }
  domain_ = domain;
  Agenda agenda;
  auto outstanding = static_cast<int64_t>(needed);
  for (WaitLink& link : links) {
    Semaphore& semaphore = *link.timepoint.semaphore;
    link.waiter = this;
    if (semaphore.insert(link)) continue;
    if (const Error* cause = semaphore.failure()) {
      interrupt(*cause, agenda);
    } else {
      --outstanding;
    }
  }
  const int64_t change = outstanding * kOneTimepoint + kArmed;
  const int64_t before = state_.fetch_add(change, std::memory_order_acq_rel);
  notice(before, before + change, agenda);
  agenda.run();
}

void Waiter::disarm(std::span<WaitLink> links) noexcept {
  for (WaitLink& link : links) link.timepoint.semaphore->remove(link);
}

void Waiter::count_down(int64_t count, Agenda& agenda) noexcept {
  const int64_t before = state_.fetch_sub(count * kOneTimepoint, std::memory_order_acq_rel);
  notice(before, before - count * kOneTimepoint, agenda);
}

// Only the thread whose change made the waiter due may still touch it.
void Waiter::notice(int64_t before, int64_t after, Agenda& agenda) noexcept {
  if (is_due(before) || !is_due(after)) return;
  if (mailbox_ != nullptr) {
    mailbox_->raise(Mailbox::kResolved);
  } else {
    agenda.add(*this);
  }
}

ThreadWaiter::ThreadWaiter(Mailbox& mailbox, Timepoints timepoints, size_t needed)
    : Waiter(&mailbox),
      links_(nullptr, timepoints.size()),
      owner_(mailbox),
      needs_all_(needed == timepoints.size()) {
  fill(links_, timepoints);
  arm(links_, needed);
}

ThreadWaiter::~ThreadWaiter() {
  if (!listed_) return;
  disarm(links_);
  owner_.lower(Mailbox::kResolved);  // It may have fallen due since the owner gave up.
}

void ThreadWaiter::conclude() {
  if (const Error* cause = failure()) throw unshared(*cause);
  listed_ = !needs_all_;
}

}  // namespace plait::hal
