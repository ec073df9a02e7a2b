#include "drivers/mpi/transport.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <tuple>
#include <utility>

#include "drivers/mpi/library.h"
#include "drivers/mpi/wire.h"
#include "hal/failure.h"
#include "hal/waiter.h"

namespace plait::drivers::mpi {
namespace {

using hal::Clock;
using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr int kNoteTag = PLAIT_MPI_LAST_TAG;
// Heartbeats and farewells are cut to fit one piece.
constexpr size_t kLongestRemark = 3000;
constexpr milliseconds kHeartbeat(100);
// How long a failure may take to be acknowledged.
constexpr milliseconds kGrace(500);
// Ranks may start this far apart, however little patience they have afterwards.
constexpr std::chrono::seconds kLeastJoiningTime(60);

// MPI moves data only while it is polled, and cannot wake a thread. So this one polls without pause
// while its rank has nothing else to do and has just had, and otherwise between naps.
constexpr microseconds kPollingTime(2000);
constexpr microseconds kNapWhileBusy(500);
constexpr microseconds kLongestNap(1000);
constexpr int kIdleTimePerNap = 64;

double seconds_in(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

// A note travels in pieces, so that one receive, which is always posted, takes them all.
struct Transport::Piece final : Object {
  struct Contents {
    int32_t rank;
    uint16_t size;
    Kind kind;
    bool is_last;
    std::array<char, 3072> bytes;  // Few enough for any MPI to send them without a handshake.
  } contents = {};
};

class Transport::Outgoing final : public Request {
 public:
  Outgoing(Transport& transport, int peer, const Ref<Piece>& piece)
      : Request(piece, false), transport_(transport), peer_(peer), contents_(piece->contents) {}

  int start(const plait_mpi_api& api, plait_mpi_group* group,
            plait_mpi_request* handle) noexcept override {
    ++transport_.unsent_pieces_;
    has_started_ = true;
    const int bytes = offsetof(Piece::Contents, bytes) + contents_.size;
    return api.send(group, &contents_, bytes, peer_, kNoteTag, handle);
  }
  void finish(const Error* /*failure*/) noexcept override {
    if (has_started_) --transport_.unsent_pieces_;
    delete this;
  }

  template <typename Take>
  static void split(Transport& transport, int peer, Kind kind, std::string_view bytes, Take take) {
    do {
      const Ref<Piece> piece = make_ref<Piece>();
      Piece::Contents& contents = piece->contents;
      contents.rank = transport.rank_;
      contents.kind = kind;
      contents.size = bytes.copy(contents.bytes.data(), contents.bytes.size());
      bytes.remove_prefix(contents.size);
      contents.is_last = bytes.empty();
      take(*new Outgoing(transport, peer, piece));
    } while (!bytes.empty());
  }

 private:
  Transport& transport_;
  const int peer_;
  const Piece::Contents& contents_;
  bool has_started_ = false;
};

Transport::Transport(std::optional<int64_t> communicator, std::chrono::nanoseconds patience)
    : api_(load_plugin()), patience_(patience), inbox_(make_ref<Piece>()) {
  const auto on_finalize = [](void* self) { static_cast<Transport*>(self)->begin_closing(); };
  plait_mpi_request opened = 0;
  const int code = api_.open(communicator ? &*communicator : nullptr, on_finalize, this, &group_,
                             &rank_, &size_, &opened);
  if (code != 0) throw plugin_error(api_, code);
  try {
    await_group(opened);
    for (int other = 0; other < size_; ++other) {
      if ((other == 0) != (rank_ == 0)) neighbours_.push_back({other});
    }
  } catch (...) {
    api_.close(group_, PLAIT_MPI_UNANSWERED);
    throw;
  }
}

Transport::~Transport() = default;

void Transport::await_group(plait_mpi_request opened) {
  const Clock::time_point start = Clock::now();
  const Clock::duration limit = std::max<Clock::duration>(patience_, kLeastJoiningTime);
  while (true) {
    int over = 0, position = 0, outcome = 0;
    const int code = api_.test(group_, 1, &opened, &over, &position, &outcome);
    if (code != 0 || outcome != 0) throw from_mpi(code != 0 ? code : outcome);
    if (over != 0) return;
    if (Clock::now() - start > limit) {
      plait::fail(ErrorCode::kDeadlineExceeded,
                  "rank {}: not all {} ranks have joined after {:g} s", rank_, size_,
                  seconds_in(limit));
    }
    std::this_thread::sleep_for(microseconds(100));
  }
}

void Transport::start(Ref<Listener> listener) try {
  const std::scoped_lock lock(mutex_);
  listener_ = std::move(listener);
  std::thread thread([self = Ref(this)] { self->serve(); });
  pthread_setname_np(thread.native_handle(), "plait mpi");
  thread_ = thread.get_id();
  runs_ = true;
  thread.detach();
} catch (const std::exception& error) {
  listener_ = nullptr;
  api_.close(group_, PLAIT_MPI_UNANSWERED);
  plait::fail(ErrorCode::kResourceExhausted, "cannot start a thread for MPI: {}", error.what());
}

void Transport::begin_closing() noexcept {
  const std::string what = fmt::format("rank {} has left the job", rank_);
  end_with({ErrorCode::kCancelled, what}, /*orderly=*/rank_ == 0);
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
  mailbox_.raise(hal::Mailbox::kClosed);
}

const Error& Transport::fail(const Error& cause) noexcept {
  end_with(cause, /*orderly=*/false);
  return *cause_;
}

Error Transport::from_mpi(int code) const {
  return plugin_error(api_, code).at(fmt::format("rank {}", rank_));
}

void Transport::submit(Request& request) noexcept {
  {
    const std::scoped_lock lock(mutex_);
    if (!cause_) return mailbox_.post(request);
  }
  request.finish(&*cause_);
}

void Transport::tell(int rank, std::string_view note) {
  // No other note's pieces may come between.
  const std::scoped_lock lock(mutex_);
  if (cause_) return;
  Outgoing::split(*this, rank, Kind::kNote, note, [&](Request& piece) { mailbox_.post(piece); });
}

std::string Transport::describe(int rank) const {
  const std::scoped_lock lock(mutex_);
  const Neighbour& neighbour = neighbours_[place_of(rank)];
  if (neighbour.silence > 3 * kHeartbeat) {
    return fmt::format("rank {} had been silent for {:.1f} s", rank, seconds_in(neighbour.silence));
  }
  return neighbour.status.empty() ? "" : fmt::format("on rank {}, {}", rank, neighbour.status);
}

void Transport::serve() noexcept {
  const hal::CallbackScope scope;
  last_beat_ = last_active_ = Clock::now();
  const auto is_over = [&] {
    const bool is_quiet =
        unsent_pieces_ == 0 && std::ranges::all_of(neighbours_, &Neighbour::has_left);
    return leaving_ && (is_quiet || Clock::now() > gives_up_at_);
  };
  for (bool is_first = true; !is_over(); is_first = false) {
    try {
      if (is_first) listen();
      const bool was_active = step();
      const Clock::time_point now = Clock::now();
      keep_watch(now);
      was_active ? void(last_active_ = now) : rest(now);
    } catch (...) {
      fail(hal::current_failure());
    }
  }
  shut_down();
}

bool Transport::step() {
  // The flag comes first, since nothing is posted after it.
  const bool must_leave = mailbox_.lower(hal::Mailbox::kClosed);
  bool was_active = must_leave;
  while (hal::Mailbox::Letter* letter = mailbox_.take()) {
    auto& request = static_cast<Request&>(*letter);
    // What was said before the end still counts.
    const bool is_wanted = !must_leave || dynamic_cast<Outgoing*>(&request) != nullptr;
    is_wanted ? launch(request) : request.finish(&*cause_);
    was_active = true;
  }
  if (must_leave) leave();
  return poll() || was_active;
}

void Transport::launch(Request& request) {
  plait_mpi_request handle = 0;
  if (const int code = request.start(api_, group_, &handle); code != 0) {
    return request.finish(&fail(from_mpi(code)));
  }
  handles_.push_back(handle);
  started_.push_back({&request, request.memory_, request.is_receive_});
}

void Transport::send(int rank, Kind kind, std::string_view bytes) {
  Outgoing::split(*this, rank, kind, bytes, [&](Request& piece) { launch(piece); });
}

void Transport::listen() {
  plait_mpi_request handle = 0;
  const int code = api_.receive(group_, &inbox_->contents, sizeof inbox_->contents,
                                PLAIT_MPI_ANY_RANK, kNoteTag, &handle);
  if (code != 0) throw from_mpi(code);
  handles_.push_back(handle);
  started_.push_back({nullptr, inbox_, true});
}

bool Transport::poll() {
  positions_.resize(handles_.size());
  codes_.resize(handles_.size());
  int count = 0;
  const int code = api_.test(group_, static_cast<int>(handles_.size()), handles_.data(), &count,
                             positions_.data(), codes_.data());
  if (code != 0) throw from_mpi(code);
  if (count == 0) return false;

  over_.clear();
  for (int i = 0; i < count; ++i) over_.emplace_back(std::move(started_[positions_[i]]), codes_[i]);
  std::sort(positions_.begin(), positions_.begin() + count, std::greater());
  for (const int position : std::span(positions_).first(count)) {
    handles_.erase(handles_.begin() + position);
    started_.erase(started_.begin() + position);
  }
  bool was_active = false, has_mail = false;
  for (auto& [started, outcome] : over_) {
    const Error* failure = outcome != 0 ? &fail(from_mpi(outcome)) : nullptr;
    has_mail |= started.memory.get() == inbox_.get() && failure == nullptr;
    started.memory = nullptr;
    if (started.request == nullptr) continue;
    was_active |= dynamic_cast<Outgoing*>(started.request) == nullptr;
    started.request->finish(failure);
  }
  if (!has_mail) return was_active;
  was_active |= inbox_->contents.kind != Kind::kHeartbeat;
  read_inbox();
  may_have_mail_ = true;
  return was_active;
}

void Transport::read_inbox() {
  const Piece::Contents& piece = inbox_->contents;
  const Kind kind = piece.kind;
  const bool is_last = piece.is_last;
  Neighbour& neighbour = neighbours_.at(place_of(piece.rank));
  // Heartbeats and farewells are short, and may come between the pieces of a note.
  std::string bytes = kind == Kind::kNote ? std::exchange(neighbour.partial, {}) : std::string();
  bytes.append(piece.bytes.data(), piece.size);
  listen();
  {
    const std::scoped_lock lock(mutex_);
    neighbour.silence = {};
    if (kind == Kind::kHeartbeat) neighbour.status = bytes;
  }
  if (!is_last) {
    neighbour.partial = std::move(bytes);
  } else if (kind == Kind::kNote && !leaving_) {
    listener_->hear(neighbour.rank, bytes);
  } else if (kind == Kind::kFarewell) {
    neighbour.has_left = true;
    WireReader reader(bytes);
    const auto orderly = reader.get<bool>();
    const auto code = reader.get<ErrorCode>();
    end_with({code, std::string(reader.get_text())}, orderly);
  }
}

void Transport::keep_watch(Clock::time_point now) {
  if (leaving_ || now - last_beat_ < kHeartbeat) return;
  // If this process was itself stopped, the others' heartbeats are still to be read.
  const Clock::duration elapsed = std::min<Clock::duration>(now - last_beat_, 2 * kHeartbeat);
  last_beat_ = now;
  const std::string status = rank_ == 0 ? "" : listener_->status().substr(0, kLongestRemark);
  for (Neighbour& neighbour : neighbours_) {
    send(neighbour.rank, Kind::kHeartbeat, status);
    std::unique_lock lock(mutex_);
    // This is an upper bound, as the last piece came at some time since the last beat.
    neighbour.silence += elapsed;
    if (neighbour.silence <= patience_ + 2 * kHeartbeat) continue;
    lock.unlock();
    fail({ErrorCode::kDeadlineExceeded, fmt::format("rank {} has not answered for {:g} s",
                                                    neighbour.rank, seconds_in(patience_))});
  }
}

void Transport::leave() {
  leaving_ = true;
  gives_up_at_ =
      Clock::now() + (orderly_ ? std::min<Clock::duration>(patience_, kLeastJoiningTime) : kGrace);
  listener_->ended(orderly_ ? nullptr : &*cause_);
  for (size_t i = 0; i < started_.size(); ++i) {
    Started& started = started_[i];
    if (started.request == nullptr || dynamic_cast<Outgoing*>(started.request) != nullptr) continue;
    if (started.is_receive) api_.cancel(handles_[i]);
    std::exchange(started.request, nullptr)->finish(&*cause_);
  }
  const std::string_view what = std::string_view(cause_->what()).substr(0, kLongestRemark);
  const std::string farewell = WireWriter().put(orderly_).put(cause_->code()).put_text(what).take();
  for (const Neighbour& neighbour : neighbours_) send(neighbour.rank, Kind::kFarewell, farewell);
}

void Transport::rest(Clock::time_point now) {
  if (std::exchange(may_have_mail_, false)) return;
  const bool is_busy = listener_->is_busy();
  if (is_busy) last_active_ = now;
  const Clock::duration idle = now - last_active_;
  if (!is_busy && idle < kPollingTime) return std::this_thread::yield();
  const Clock::duration nap =
      is_busy ? kNapWhileBusy : std::min<Clock::duration>(idle / kIdleTimePerNap, kLongestNap);
  mailbox_.wait({}, now + nap);
}

void Transport::shut_down() noexcept {
  for (size_t i = 0; i < started_.size(); ++i) {
    if (started_[i].memory.get() == inbox_.get()) api_.cancel(handles_[i]);
  }
  positions_.resize(handles_.size());
  codes_.resize(handles_.size());
  int count = 0;
  api_.test(group_, static_cast<int>(handles_.size()), handles_.data(), &count, positions_.data(),
            codes_.data());
  for (const int position : std::span(positions_).first(count)) started_[position].memory = nullptr;
  for (Started& started : started_) {
    std::ignore = started.memory.leak();  // MPI may still use it, for as long as the process lives.
    if (started.request != nullptr) started.request->finish(&*cause_);
  }
  const bool is_answered = std::ranges::all_of(neighbours_, &Neighbour::has_left);
  api_.close(group_, !is_answered ? PLAIT_MPI_UNANSWERED
                     : orderly_   ? PLAIT_MPI_ORDERLY
                                  : PLAIT_MPI_FAILED);
  listener_ = nullptr;
  const std::scoped_lock lock(mutex_);
  runs_ = false;
  changed_.notify_all();
}

}  // namespace plait::drivers::mpi
