#include "runtime/job/job.h"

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
#include "runtime/call/watch.h"
#include "vm/file_layout.h"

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

// Other ranks may need the rest, so this reads only three places, and gives their pages back.
uint64_t checksum_of_samples(const ParameterSet::Entry& parameter) {
  constexpr size_t kSampleBytes = 256;
  const std::span<const std::byte> bytes = parameter.tensor->bytes;
  const size_t size = std::min(bytes.size(), kSampleBytes), last = bytes.size() - size;
  vm::Checksum checksum;
  for (const size_t offset : {size_t{0}, last / 2, last}) checksum.add(bytes.subspan(offset, size));
  parameter.file->evict(bytes);
  return checksum.value();
}

}  // namespace

struct Job::Ongoing {
  std::optional<Error> failure;
  Ref<hal::Cancellation> work;
  Ref<CancelToken> token;  // On other ranks than 0.
  int others = 0;          // On rank 0, the ranks that are still in it.
  Ref<hal::Fence> others_left;
};

Job::~Job() = default;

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

void Job::compare_parameters(const vm::Module& module, const ParameterSet& parameters) {
  const auto& declared = module.program().parameters;
  if (declared.empty() || size() == 1) return;
  std::vector<uint64_t> own(declared.size());
  for (int64_t i = 0; i < std::ssize(own); ++i) own[i] = checksum_of_samples(parameters.at(i));
  if (rank() == 0) {
    return tell_others(Topic::kSamples, drivers::mpi::WireWriter().put_all<uint64_t>(own).take());
  }
  const std::string note = receive(Topic::kSamples);
  drivers::mpi::WireReader first(note);
  for (int64_t i = 0; i < std::ssize(own); ++i) {
    if (first.get<uint64_t>() == own[i]) continue;
    reject("the parameter {} in {} differs from rank 0's", quote(declared[i]->name),
           parameters.at(i).file->name());
  }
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

Error Job::with_rank(const Error& cause) const noexcept try {
  // A call that rank 0 has cut short says itself which rank held it up.
  const bool is_cut_short =
      cause.code() == ErrorCode::kCancelled || cause.code() == ErrorCode::kDeadlineExceeded;
  return is_cut_short && rank() == 0 ? hal::unshared(cause)
                                     : drivers::mpi::from_rank(rank(), cause);
} catch (const std::bad_alloc&) {
  return cause;
}

const Error& Job::fail(const Error& cause) noexcept { return transport_->fail(with_rank(cause)); }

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

std::string Job::receive(Topic topic) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return has_ended_ || !notes_.empty(); });
  // Once rank 0 has said to proceed, what ends the job is for the next step to report.
  if (notes_.empty() || (failure_ && topic != Topic::kProceed)) {
    throw hal::unshared(transport_->cause());
  }
  const std::string note = std::move(notes_.front());
  notes_.pop_front();
  PLAIT_ASSERT(note.starts_with(static_cast<char>(topic)));
  return note.substr(1);
}

Job::Announcement Job::announce(std::string_view call) {
  const std::string note = std::string(1, static_cast<char>(Topic::kCall)).append(call);
  Ref<hal::Fence> others_left = size() > 1 ? timelines_.one_shot() : nullptr;
  auto ongoing =
      std::make_unique<Ongoing>(Ongoing{.others = size() - 1, .others_left = others_left});
  // The others number their lanes in the order in which they hear of them.
  const std::scoped_lock lock(mutex_);
  require_running(lock);
  try {
    const uint64_t lane = transport_->open_lane();
    calls_.emplace(lane, std::move(ongoing));
    for (int other = 1; other < size(); ++other) {
      ++unfinished_[other];
      transport_->tell(other, note);
    }
    return {lane, std::move(others_left)};
  } catch (...) {
    throw hal::unshared(fail(hal::current_failure()));
  }
}

void Job::note_call(std::string_view body) {
  const uint64_t lane = transport_->open_lane();
  const auto token = make_ref<CancelToken>();
  const std::scoped_lock lock(mutex_);
  calls_.emplace(lane, std::make_unique<Ongoing>(Ongoing{.token = token}));
  incoming_.push_back({lane, std::string(body), token});
  changed_.notify_all();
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

std::optional<Job::IncomingCall> Job::next_call() {
  std::unique_lock lock(mutex_);
  // A call that has failed may still be stopping when rank 0 closes.
  changed_.wait(lock,
                [&] { return failure_ || !incoming_.empty() || (has_ended_ && calls_.empty()); });
  if (failure_) throw hal::unshared(*failure_);
  if (incoming_.empty()) return std::nullopt;
  IncomingCall incoming = std::move(incoming_.front());
  incoming_.pop_front();
  return incoming;
}

void Job::enter(uint64_t lane, hal::Cancellation* work) {
  std::unique_lock lock(mutex_);
  Ongoing& call = *calls_.at(lane);
  call.work = Ref(work);
  // Another rank may have failed since the announcement, when there was no work to cancel.
  if (work == nullptr || !call.failure) return;
  lock.unlock();
  work->cancel(*call.failure);
}

const Error& Job::fail_call(uint64_t lane, const Error& cause) noexcept {
  return *stop(lane, with_rank(cause), /*is_news=*/true);
}

// Gives the call's first cause, or null if this rank has left it.
const Error* Job::stop(uint64_t lane, const Error& cause, bool is_news) noexcept {
  std::unique_lock lock(mutex_);
  const auto found = calls_.find(lane);
  if (found == calls_.end()) return nullptr;
  Ongoing& call = *found->second;
  if (call.failure) return &*call.failure;
  const Error* const first = &call.failure.emplace(hal::unshared(cause));
  try {
    // Under the lock, so that it comes before this rank leaves the call, or announces another.
    const std::string note = drivers::mpi::WireWriter().put(lane).put_error(cause).take();
    if (is_news) rank() == 0 ? tell_others(Topic::kFail, note) : tell(0, Topic::kFail, note);
  } catch (...) {
    fail(hal::current_failure());
  }
  const Ref<hal::Cancellation> work = call.work;
  const Ref<CancelToken> token = call.token;
  const Ref<hal::Fence> others_left = std::move(call.others_left);
  lock.unlock();
  if (token) token->cancel();
  if (work) work->cancel(cause);
  transport_->close_lane(lane, cause);
  hal::resolve(hal::timepoints_of(others_left.get()), &cause);
  return first;
}

void Job::leave(uint64_t lane) noexcept {
  transport_->close_lane(lane, left_);
  std::unique_lock lock(mutex_);
  const auto left = calls_.extract(lane);
  if (has_ended_) changed_.notify_all();
  lock.unlock();
  if (rank() == 0) return;
  try {
    tell(0, Topic::kLeave,
         drivers::mpi::WireWriter().put(lane).take() + (relay_ ? relay_->take() : ""));
  } catch (...) {
    fail(hal::current_failure());
  }
}

void Job::note_leaving(int rank, std::string_view body) {
  drivers::mpi::WireReader reader(body);
  const auto lane = reader.get<uint64_t>();
  if (reporter_) Relay::deliver(reader.rest(), *reporter_);
  std::unique_lock lock(mutex_);
  --unfinished_[rank];
  const auto found = calls_.find(lane);
  if (found == calls_.end() || --found->second->others != 0) return;
  const Ref<hal::Fence> left = std::move(found->second->others_left);
  lock.unlock();
  hal::resolve(hal::timepoints_of(left.get()));
}

void Job::hear(int sender, std::string_view note) {
  const std::string_view body = note.substr(1);
  switch (static_cast<Topic>(note.at(0))) {
    case Topic::kCall: return note_call(body);
    case Topic::kLeave: return note_leaving(sender, body);
    case Topic::kAskTime:
      return tell(sender, Topic::kTime, drivers::mpi::WireWriter().put(now_ns()).take());
    case Topic::kFail: {
      drivers::mpi::WireReader reader(body);
      const auto lane = reader.get<uint64_t>();
      stop(lane, reader.get_error(), /*is_news=*/rank() == 0);
      return;
    }
    default: break;
  }
  const std::scoped_lock lock(mutex_);
  notes_.emplace_back(note);
  changed_.notify_all();
}

void Job::ended(const Error* cause) noexcept {
  std::unique_lock lock(mutex_);
  has_ended_ = true;
  if (cause != nullptr) failure_ = hal::unshared(*cause);
  changed_.notify_all();
  for (auto next = calls_.begin(); next != calls_.end();) {
    const uint64_t lane = next->first;
    lock.unlock();
    stop(lane, transport_->cause(), /*is_news=*/false);
    lock.lock();
    next = calls_.upper_bound(lane);
  }
}

std::string Job::status() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [lane, call] : calls_) {
    if (std::string doing = call->work ? call->work->describe() : ""; !doing.empty()) return doing;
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
