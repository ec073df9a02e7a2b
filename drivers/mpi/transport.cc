#include "drivers/mpi/transport.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "drivers/mpi/stand_in.h"
#include "drivers/mpi/wire.h"
#include "hal/failure.h"
#include "hal/scheduler.h"
#include "hal/waiter.h"

namespace plait::drivers::mpi {
namespace {

using hal::Clock;
using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr milliseconds kHeartbeat(100);
// How long a failure may take to be acknowledged.
constexpr milliseconds kGrace(500);
// Ranks may start this far apart, however little patience they have afterwards.
constexpr std::chrono::seconds kLeastJoiningTime(60);

// A rank that has nothing else to do polls without pause for this long after anything has happened.
// Its naps then grow with the time that it has been idle.
constexpr microseconds kPollingTime(2000);
constexpr microseconds kLongestIdleNap(1000);
constexpr int kIdleTimePerNap = 64;
// Each time that the thread wakes, it takes some microseconds from one that computes.
constexpr microseconds kNapWithMessages(500);
constexpr microseconds kLongestNap(4000);

double seconds_in(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

Transport::Transport(std::optional<int64_t> communicator, std::chrono::nanoseconds patience)
    : patience_(patience),
      errand_device_(open_stand_in({.name = "MPI", .card = -1, .stands_in_for = 0}, nullptr)),
      link_(
          communicator, std::max<std::chrono::nanoseconds>(patience, kLeastJoiningTime),
          [](void* self) { static_cast<Transport*>(self)->begin_closing(); }, this) {}

Transport::~Transport() = default;

void Transport::start(Ref<Listener> listener) try {
  const std::scoped_lock lock(mutex_);
  neighbours_.resize(rank() == 0 ? size() : 1);
  has_left_.resize(size());
  listener_ = std::move(listener);
  std::thread thread([self = Ref(this)] { self->serve(); });
  pthread_setname_np(thread.native_handle(), "plait mpi");
  thread_ = thread.get_id();
  runs_ = true;
  thread.detach();
} catch (const std::exception& error) {
  listener_ = nullptr;
  link_.close(PLAIT_MPI_UNANSWERED);
  plait::fail(ErrorCode::kResourceExhausted, "cannot start a thread for MPI: {}", error.what());
}

void Transport::begin_closing() noexcept try {
  const std::string what = fmt::format("rank {} has left the job", rank());
  end_with({ErrorCode::kCancelled, what}, /*orderly=*/rank() == 0);
} catch (...) {
  end_with(hal::current_failure(), /*orderly=*/rank() == 0);
}

void Transport::close() noexcept {
  begin_closing();
  std::unique_lock lock(mutex_);
  if (thread_ != std::this_thread::get_id()) changed_.wait(lock, [&] { return !runs_; });
}

void Transport::end_with(const Error& cause, bool orderly) noexcept {
  const std::scoped_lock lock(mutex_);
  if (cause_) return;
  cause_ = hal::unshared(cause);
  orderly_ = orderly;
  has_ended_ = true;
  mailbox_.raise(hal::Mailbox::kResolved);
}

const Error& Transport::fail(const Error& cause) noexcept {
  end_with(cause, /*orderly=*/false);
  return *cause_;
}

Ref<Listener> Transport::listener() const {
  const std::scoped_lock lock(mutex_);
  return listener_;
}

std::string Transport::describe(int rank) const {
  const std::scoped_lock lock(mutex_);
  const Neighbour& neighbour = neighbours_.at(rank);
  if (neighbour.silence > 3 * kHeartbeat) {
    return fmt::format("rank {} had been silent for {:.1f} s", rank, seconds_in(neighbour.silence));
  }
  return neighbour.status.empty() ? "" : fmt::format("on rank {}, {}", rank, neighbour.status);
}

// A thread that polls would have it back before one that has had to sleep for it has woken.
std::unique_lock<std::mutex> Transport::take_link() {
  std::unique_lock held(link_mutex_, std::try_to_lock);
  if (held) return held;
  ++link_wanted_;
  held.lock();
  --link_wanted_;
  return held;
}

std::unique_lock<std::mutex> Transport::try_link() {
  if (link_wanted_.load(std::memory_order_relaxed) != 0) return {};
  std::unique_lock held(link_mutex_, std::try_to_lock);
  if (held && is_shut_) held.unlock();
  return held;
}

template <typename Action>
void Transport::attempt(Action action) noexcept try {
  action();
} catch (...) {
  const Error failure = hal::current_failure();
  try {
    switchboard_.close(fail(from_rank(rank(), failure)));
  } catch (const std::bad_alloc&) {
    switchboard_.close(fail(failure));
  }
}

bool Transport::release_link(std::unique_lock<std::mutex> held) noexcept {
  Message* const finished = switchboard_.take_finished();
  const bool has_notes = std::exchange(has_notes_, false);
  is_waiting_.store(switchboard_.is_waiting(), std::memory_order_relaxed);
  held.unlock();
  if (finished == nullptr && !has_notes) return false;
  const Ref self(this);  // Its last user may be among those.
  const hal::CallbackScope scope;
  if (has_notes) hand_notes_over();
  Switchboard::finish_all(finished);
  return true;
}

uint64_t Transport::open_lane() {
  const std::unique_lock held = take_link();
  return switchboard_.open_lane();
}

void Transport::close_lane(uint64_t lane, const Error& cause) noexcept {
  std::unique_lock held = take_link();
  attempt([&] { switchboard_.close_lane(lane, cause); });
  release_link(std::move(held));
}

void Transport::submit(std::span<Message* const> messages) noexcept {
  std::unique_lock held = take_link();
  for (Message* message : messages) attempt([&] { switchboard_.start(*message); });
  see_to_progress();
  release_link(std::move(held));
}

void Transport::withdraw(std::span<Message* const> messages, const Error& cause) noexcept {
  std::unique_lock held = take_link();
  for (Message* message : messages) attempt([&] { switchboard_.withdraw(*message, cause); });
  release_link(std::move(held));
}

void Transport::tell(int rank, std::string_view note) noexcept {
  const std::unique_lock held = take_link();
  if (is_leaving_) return;
  // If this fails messages, it also ends the transport, whose thread then finishes them.
  attempt([&] { link_.write(rank, Link::Kind::kNote, {note}); });
  see_to_progress();
}

void Transport::see_to_progress() noexcept {
  const bool will_attend = assign_to_this_thread();
  const bool is_waiting = switchboard_.is_waiting();
  is_waiting_.store(is_waiting, std::memory_order_relaxed);
  if (const Nap nap = nap_.load(std::memory_order_relaxed);
      nap == Nap::kIdle || (nap == Nap::kBusyWithoutMessages && is_waiting && !will_attend)) {
    mailbox_.raise(hal::Mailbox::kResolved);
  }
}

void Transport::hand_notes_over() noexcept {
  const Ref<Listener> listener = this->listener();
  std::unique_lock lock(mutex_);
  if (!listener || std::exchange(is_handing_over_, true)) return;
  while (!notes_.empty()) {
    const Note note = std::move(notes_.front());
    notes_.pop_front();
    lock.unlock();
    try {
      listener->hear(note.sender, note.bytes);
    } catch (...) {
      fail(hal::current_failure());
    }
    lock.lock();
  }
  if (std::exchange(owes_end_, false)) {
    lock.unlock();
    listener->ended(orderly_ ? nullptr : &*cause_);
    lock.lock();
  }
  is_handing_over_ = false;
}

// Returns whether it is more than a sign of life.
bool Transport::read(const Link::Letter& letter) {
  if (letter.kind == Link::Kind::kEnvelope) {
    switchboard_.read_envelope(letter.sender, letter.bytes);
    return true;
  }
  if (letter.kind == Link::Kind::kFarewell) {
    has_left_[letter.sender] = true;
    WireReader reader(letter.bytes);
    const auto orderly = reader.get<bool>();
    // Another's might pass the last notes of rank 0.
    if (is_neighbour(letter.sender)) end_with(reader.get_error(), orderly);
    return true;
  }
  require_well_formed(is_neighbour(letter.sender), "the address of a note");
  const std::scoped_lock lock(mutex_);
  Neighbour& neighbour = neighbours_[letter.sender];
  neighbour.silence = {};
  if (letter.kind == Link::Kind::kHeartbeat) {
    neighbour.status = letter.bytes;
    return false;
  }
  if (is_leaving_) return false;
  notes_.push_back({letter.sender, std::string(letter.bytes)});
  return has_notes_ = true;
}

bool Transport::poll_link() noexcept {
  bool was_active = false;
  attempt([&] {
    // MPI may take in a letter on one call, and report it only on the next.
    for (int misses = 0; misses < 2 && !was_active;) {
      const std::optional<Link::Letter> letter = link_.poll();
      if (letter) {
        was_active = read(*letter);
      } else {
        ++misses;
      }
      if (switchboard_.has_finished()) break;
    }
  });
  return was_active;
}

bool Transport::poll() noexcept {
  std::unique_lock held = try_link();
  if (!held) return false;
  const bool was_active = poll_link();
  return release_link(std::move(held)) || was_active;
}

bool Transport::nudge() noexcept {
  const std::unique_lock held = try_link();
  if (!held) return true;
  // A letter mostly leads to a receive, which the next poll may end.
  while (poll_link() && switchboard_.is_receiving()) {
  }
  return switchboard_.is_receiving();
}

bool Transport::attend(std::chrono::nanoseconds spin,
                       const std::function<bool()>& is_called_away) noexcept {
  constexpr int kPollsPerRound = 16;
  if (process_.is_inherited() || has_ended_) return false;
  const hal::CallbackScope scope;
  ++attendants_;
  was_attended_.store(true, std::memory_order_relaxed);
  Ref<Listener> owner;
  bool is_idle = false;
  for (Clock::time_point start, last_active; !is_idle && !has_ended_;) {
    bool was_active = false, must_go = false;
    for (int i = 0; i < kPollsPerRound && !must_go; ++i) {
      was_active |= poll();
      must_go = is_called_away();
    }
    if (must_go) break;
    const Clock::time_point now = Clock::now();
    if (!owner) {
      owner = listener();
      start = last_active = now;
    }
    if (!owner || (now - start >= spin && owner->is_busy())) break;
    if (was_active) {
      last_active = now;
    } else {
      std::this_thread::yield();
    }
    is_idle = now - last_active > kPollingTime;
  }
  --attendants_;
  if (is_idle) mailbox_.raise(hal::Mailbox::kResolved);
  return !is_idle;
}

void Transport::serve() noexcept {
  const hal::CallbackScope scope;
  last_beat_ = last_active_ = Clock::now();
  while (!has_ended_) {
    try {
      const bool was_active = poll();
      const Clock::time_point now = Clock::now();
      keep_watch(now);
      if (was_active) {
        last_active_ = now;
      } else {
        rest(now);
      }
    } catch (...) {
      fail(hal::current_failure());
    }
  }
  leave();
  shut_down();
}

void Transport::keep_watch(Clock::time_point now) {
  if (now - last_beat_ < kHeartbeat) return;
  // If this process was itself stopped, the others' heartbeats are still to be read.
  const Clock::duration elapsed = std::min<Clock::duration>(now - last_beat_, 2 * kHeartbeat);
  last_beat_ = now;
  const std::string status = rank() == 0 ? "" : listener_->status();
  for (int other = 0; other < size(); ++other) {
    if (!is_neighbour(other)) continue;
    {
      const std::unique_lock held = take_link();
      link_.write(other, Link::Kind::kHeartbeat, {status});
    }
    std::unique_lock lock(mutex_);
    // This is an upper bound, as the last letter came at some time since the last beat.
    neighbours_[other].silence += elapsed;
    if (neighbours_[other].silence <= patience_ + 2 * kHeartbeat) continue;
    lock.unlock();
    fail({ErrorCode::kDeadlineExceeded,
          fmt::format("rank {} has not answered for {:g} s", other, seconds_in(patience_))});
  }
}

void Transport::rest(Clock::time_point now) {
  Clock::duration nap = kLongestNap;
  // A thread that has attended will do so again after its work.
  if (const bool was_attended = was_attended_.exchange(false, std::memory_order_relaxed);
      attendants_ != 0 || (workers_ != 0 && was_attended)) {
    last_active_ = now;
  } else if (workers_ != 0 || listener_->is_busy()) {
    last_active_ = now;
    if (is_waiting_.load(std::memory_order_relaxed)) {
      nap = kNapWithMessages;
    } else {
      nap_.store(Nap::kBusyWithoutMessages, std::memory_order_relaxed);
    }
  } else if (const Clock::duration idle = now - last_active_; idle < kPollingTime) {
    return std::this_thread::yield();
  } else {
    nap = std::min<Clock::duration>(idle / kIdleTimePerNap, kLongestIdleNap);
    nap_.store(Nap::kIdle, std::memory_order_relaxed);
  }
  mailbox_.wait({}, now + nap);
  nap_.store(Nap::kOther, std::memory_order_relaxed);
  if (mailbox_.lower(hal::Mailbox::kResolved)) last_active_ = Clock::now();
}

// A farewell is the last that a rank writes to each, itself included. So once it has all of theirs,
// and has thrown away what they sent before, nothing is left in MPI.
void Transport::leave() noexcept {
  std::unique_lock held = take_link();
  is_leaving_ = has_notes_ = true;
  switchboard_.close(*cause_);
  for (int other = 0; other < size(); ++other) {
    attempt([&] {
      link_.write(other, Link::Kind::kFarewell,
                  {WireWriter().put(orderly_).put_error(*cause_).take()});
    });
  }
  {
    const std::scoped_lock lock(mutex_);
    owes_end_ = true;
  }
  release_link(std::move(held));
}

void Transport::shut_down() noexcept {
  const hal::Deadline gives_up_at =
      Clock::now() + (orderly_ ? std::min<Clock::duration>(patience_, kLeastJoiningTime) : kGrace);
  const auto is_answered = [&] { return std::ranges::find(has_left_, false) == has_left_.end(); };
  std::unique_lock held = take_link();
  while (!(is_answered() && link_.is_idle()) && Clock::now() < gives_up_at) {
    held.unlock();
    if (!poll()) std::this_thread::sleep_for(microseconds(50));
    held.lock();
  }
  is_shut_ = true;
  link_.close(!is_answered()                ? PLAIT_MPI_UNANSWERED
              : orderly_ && link_.is_idle() ? PLAIT_MPI_ORDERLY
                                            : PLAIT_MPI_FAILED);
  held.unlock();
  errand_device_->scheduler().close(*cause_);  // An errand that still waits may hold this.
  std::unique_lock lock(mutex_);
  Ref<Listener> listener = std::move(listener_);
  lock.unlock();
  listener = nullptr;
  lock.lock();
  runs_ = false;
  changed_.notify_all();
}

}  // namespace plait::drivers::mpi
