#include "runtime/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/text.h"
#include "drivers/mpi/stand_in.h"
#include "drivers/mpi/wire.h"
#include "drivers/registry.h"
#include "hal/failure.h"
#include "hal/scheduler.h"
#include "runtime/timeline.h"

namespace plait::runtime {
namespace {

int64_t now_ns() { return std::chrono::nanoseconds(hal::Clock::now().time_since_epoch()).count(); }

void require_same_programs(drivers::mpi::WireReader& first, std::span<const Ref<Program>> own) {
  if (const std::string_view version = first.get_text(); version != PLAIT_VERSION) {
    fail(ErrorCode::kUnsupported, "has Plait {}, but rank 0 has {}", PLAIT_VERSION,
         printable(version));
  }
  if (const auto count = first.get<uint64_t>(); count != own.size()) {
    reject("its modules number {}, but those of rank 0 number {}", own.size(), count);
  }
  for (const Ref<Program>& program : own) {
    const std::string_view name = first.get_text();
    if (first.get<uint64_t>() == program->module()->fingerprint()) continue;
    reject("the module {} differs from rank 0's, {}", quote(program->module()->name()),
           quote(name));
  }
}

}  // namespace

Job::Job(Ref<drivers::mpi::Transport> transport)
    : transport_(std::move(transport)), unfinished_(size()) {}

Ref<Job> Job::join(std::optional<int64_t> communicator, std::chrono::nanoseconds patience) {
  Ref<Job> job(new Job(make_ref<drivers::mpi::Transport>(communicator, patience)));
  job->transport_->start(job);
  return job;
}

Job::Terms Job::agree(std::span<const Ref<Program>> programs, const Terms& own) {
  Terms terms = own;
  if (rank() == 0) {
    drivers::mpi::WireWriter note;
    note.put_text(PLAIT_VERSION).put(uint64_t{programs.size()});
    for (const Ref<Program>& program : programs) {
      note.put_text(program->module()->name()).put(program->module()->fingerprint());
    }
    tell_others(Topic::kTerms, note.put(own.seed).put(own.is_observed).take());
  } else {
    const std::string note = receive(Topic::kTerms);
    drivers::mpi::WireReader reader(note);
    require_same_programs(reader, programs);
    terms = {reader.get<uint64_t>(), reader.get<bool>()};
    if (terms.is_observed) relay_ = make_ref<Relay>(rank(), compare_clocks());
  }
  meet();
  return terms;
}

// The quickest of several round trips bounds the difference best.
int64_t Job::compare_clocks() {
  constexpr int kTrips = 8;
  int64_t quickest = INT64_MAX, ahead = 0;
  for (int trip = 0; trip < kTrips; ++trip) {
    const int64_t start = now_ns();
    tell(0, Topic::kAskTime);
    const auto theirs = drivers::mpi::WireReader(receive(Topic::kTime)).get<int64_t>();
    const int64_t length = now_ns() - start;
    if (length >= quickest) continue;
    quickest = length;
    ahead = theirs - (start + length / 2);
  }
  return std::abs(ahead) <= quickest / 2 ? 0 : ahead;  // Ranks of one machine have one clock.
}

std::vector<std::shared_ptr<hal::Device>> Job::open_devices(std::span<const DeviceSpec> specs) {
  const int count = static_cast<int>(specs.size()), run = count / size();
  if (run == 0 || count % size() != 0) {
    reject("{} logical device{} cannot be dealt equally to {} ranks", count, count == 1 ? "" : "s",
           size());
  }
  const int first = rank() * run;
  auto own = drivers::open_devices(specs.subspan(first, run), first);
  std::vector<std::shared_ptr<hal::Device>> devices;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const int owner = ordinal / run;
    const hal::DeviceInfo absent = {.name = specs[ordinal].name,
                                    .kind = specs[ordinal].kinds.at(0),
                                    .description = fmt::format("on rank {}", owner),
                                    .ordinal = ordinal,
                                    .card = -1,
                                    .stands_in_for = owner};
    devices.push_back(owner == rank() ? std::move(own[ordinal - first])
                                      : drivers::mpi::open_stand_in(absent, transport_));
  }
  const std::scoped_lock lock(mutex_);
  return devices_ = std::move(devices);
}

void Job::begin(Ref<Reporter> reporter) {
  if (relay_) relay_->take();  // Loading is left out.
  reporter_ = std::move(reporter);
  meet();
}

void Job::meet() {
  if (rank() != 0) {
    tell(0, Topic::kArrive);
    receive(Topic::kProceed);
    return;
  }
  for (int other = 1; other < size(); ++other) receive(Topic::kArrive);
  tell_others(Topic::kProceed);
}

const Error& Job::fail(const Error& cause) noexcept try {
  // A call that was cut short says itself which rank held it up.
  const bool is_cut_short =
      cause.code() == ErrorCode::kCancelled || cause.code() == ErrorCode::kDeadlineExceeded;
  return transport_->fail(is_cut_short ? cause : cause.at(fmt::format("rank {}", rank())));
} catch (const std::bad_alloc&) {
  return transport_->fail(cause);
}

void Job::require_running() const { require_running(std::scoped_lock(mutex_)); }

void Job::require_running(const std::scoped_lock<std::mutex>& /*held*/) const {
  if (has_ended_) throw hal::unshared(transport_->cause());
}

int Job::rank_of(const hal::Buffer& buffer) const {
  if (buffer.heap() == host_heap_.get()) return 0;
  const hal::Device* const home = buffer.home();
  return home != nullptr ? rank_of(home) : rank();
}

void Job::tell(int rank, Topic topic, std::string_view body) {
  transport_->tell(rank, std::string(1, static_cast<char>(topic)).append(body));
}

void Job::tell_others(Topic topic, std::string_view body) {
  for (int other = 1; other < size(); ++other) tell(other, topic, body);
}

std::optional<std::string> Job::try_receive(Topic topic) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return has_ended_ || !notes_.empty(); });
  // Once rank 0 has said to proceed, what ends the job is for the next step to report.
  if (failure_ && (notes_.empty() || topic != Topic::kProceed)) throw hal::unshared(*failure_);
  if (notes_.empty()) return std::nullopt;
  const std::string note = std::move(notes_.front());
  notes_.pop_front();
  PLAIT_ASSERT(note.starts_with(static_cast<char>(topic)));
  return note.substr(1);
}

std::string Job::receive(Topic topic) {
  std::optional<std::string> note = try_receive(topic);
  if (!note) plait::fail(ErrorCode::kCancelled, "rank 0 has left the job");
  return std::move(*note);
}

Job::Booking Job::book(Ref<hal::Fence> until) {
  const std::scoped_lock lock(mutex_);
  const auto idle = std::ranges::find_if(
      lanes_, [](const Lane& lane) { return !is_pending(lane.booked_until.get()); });
  const auto lane =
      static_cast<int>(idle != lanes_.end() ? idle - lanes_.begin() : calls_ % kLanes);
  return {lane, calls_++, std::exchange(lanes_[lane].booked_until, std::move(until))};
}

Ref<hal::Fence> Job::announce(int lane, std::string_view call) {
  Ref<hal::Fence> others_left = size() > 1 ? timelines_.one_shot() : nullptr;
  {
    const std::scoped_lock lock(mutex_);
    require_running(lock);
    lanes_[lane].others = size() - 1;
    lanes_[lane].others_left = others_left;
    for (int& calls : std::span(unfinished_).subspan(1)) ++calls;
  }
  tell_others(Topic::kCall, call);
  return others_left;
}

std::string Job::describe(std::string own) const {
  std::vector<std::string> clauses = {std::move(own)};
  for (int other = 1; other < size(); ++other) clauses.push_back(transport_->describe(other));
  std::erase(clauses, "");
  if (!clauses.empty()) return fmt::to_string(fmt::join(clauses, " and "));
  const std::scoped_lock lock(mutex_);
  for (int other = 1; other < size(); ++other) {
    if (unfinished_[other] != 0) clauses.push_back(fmt::format("rank {}", other));
  }
  return clauses.empty() ? "" : fmt::format("waiting for {}", fmt::join(clauses, ", "));
}

std::optional<std::string> Job::next_call() { return try_receive(Topic::kCall); }

void Job::enter(int lane, hal::Cancellation* work) {
  const std::scoped_lock lock(mutex_);
  lanes_.at(lane).work = Ref(work);
}

void Job::leave(int lane) noexcept try {
  enter(lane, nullptr);
  tell(0, Topic::kLeave,
       drivers::mpi::WireWriter().put(lane).take() + (relay_ ? relay_->take() : ""));
} catch (...) {
  fail(hal::current_failure());
}

void Job::note_leaving(int rank, std::string_view body) {
  drivers::mpi::WireReader reader(body);
  Lane& lane = lanes_.at(reader.get<int>());
  if (reporter_) Relay::deliver(reader.rest(), *reporter_);
  std::unique_lock lock(mutex_);
  --unfinished_[rank];
  if (--lane.others != 0) return;
  const Ref<hal::Fence> left = std::move(lane.others_left);
  lock.unlock();
  hal::resolve(left->timepoints());
}

void Job::hear(int rank, std::string_view note) {
  const auto topic = static_cast<Topic>(note.at(0));
  if (topic == Topic::kLeave) return note_leaving(rank, note.substr(1));
  if (topic == Topic::kAskTime) {
    return tell(rank, Topic::kTime, drivers::mpi::WireWriter().put(now_ns()).take());
  }
  const std::scoped_lock lock(mutex_);
  notes_.emplace_back(note);
  changed_.notify_all();
}

void Job::ended(const Error* cause) noexcept {
  {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
    if (cause != nullptr) failure_ = hal::unshared(*cause);
    changed_.notify_all();
  }
  // Nothing else touches these fences from now on.
  const Error& reason = transport_->cause();
  for (Lane& lane : lanes_) {
    const Ref<hal::Fence> left = std::move(lane.others_left);
    hal::resolve(hal::timepoints_of(left.get()), &reason);
  }
}

std::string Job::status() {
  const std::scoped_lock lock(mutex_);
  for (const Lane& lane : lanes_) {
    if (std::string doing = lane.work ? lane.work->describe() : ""; !doing.empty()) return doing;
  }
  return "";
}

// A GPU's queue is busy only while it is handed work, which is all that takes a core.
bool Job::is_busy() noexcept {
  const std::scoped_lock lock(mutex_);
  if (devices_.empty() || has_ended_) return false;
  const size_t run = devices_.size() / size();
  return std::ranges::any_of(std::span(devices_).subspan(rank() * run, run),
                             [](const auto& device) { return device->scheduler().is_busy(); });
}

}  // namespace plait::runtime
