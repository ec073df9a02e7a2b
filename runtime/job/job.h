// A context that is spread over the ranks of an MPI job.
//
// Every rank runs all the bytecode of every call, with stand-ins for the other ranks' devices. The
// host is rank 0's. So each buffer belongs to one rank, and all ranks know which without asking.
// Rank 0 makes the calls, and announces each to the others, which serve them.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/device_spec.h"
#include "base/ref.h"
#include "drivers/mpi/transport.h"
#include "hal/cancellation.h"
#include "hal/device.h"
#include "hal/fence.h"
#include "runtime/job/relay.h"
#include "runtime/parameters.h"
#include "runtime/program.h"
#include "runtime/reporter.h"

namespace plait::runtime {

class CancelToken;

// Thread-safe, except that the steps of making a context come one after another.
class Job final : public drivers::mpi::Listener {
 public:
  // What every rank takes from rank 0.
  struct Terms {
    uint64_t seed = 0;
    bool is_observed = false;
  };

  // The steps of making a context, which all ranks take together. After the first, close() must
  // follow, and fail() before it if one throws.
  static Ref<Job> join(std::optional<int64_t> communicator, std::chrono::nanoseconds patience);
  // Throws on all ranks unless they have the same programs.
  Terms agree(std::span<const Ref<Program>> programs, const Terms& own);
  // Throws unless samples of that module's parameters are the same as on rank 0.
  void compare_parameters(const vm::Module& module, const ParameterSet& parameters);
  // Opens this rank's run of `specs`, and stand-ins for the rest.
  std::vector<std::shared_ptr<hal::Device>> open_devices(std::span<const DeviceSpec> specs);
  // Returns once all ranks have loaded. `reporter` may be null.
  void begin(Ref<Reporter> reporter);

  ~Job() override;
  void close() noexcept { transport_->close(); }
  // Ends the job on all ranks. Returns its first cause, which names the rank that had it.
  const Error& fail(const Error& cause) noexcept;

  // Throws why it has ended, if it has.
  void require_running() const;

  int rank() const { return transport_->rank(); }
  int size() const { return transport_->size(); }
  const Ref<drivers::mpi::Transport>& transport() const { return transport_; }
  // Null unless this rank's reports go to rank 0.
  const Ref<Relay>& relay() const { return relay_; }

  // A null device is the host.
  int rank_of(const hal::Device* device) const {
    return device != nullptr ? device->info().stands_in_for.value_or(rank()) : 0;
  }
  int rank_of(const hal::Buffer& buffer) const;
  // The first of that rank's, or its stand-in.
  hal::Device& device_on(int rank) const { return *devices_[rank * devices_.size() / size()]; }
  // On other ranks than 0, what these hold is at most a copy.
  const Ref<hal::BufferPool>& host_buffers() const { return host_buffers_; }

  // A call that is under way has a lane of the transport to itself, and is known by its number.
  // On rank 0: sends `call` to the other ranks. leave() must follow.
  struct Announcement {
    uint64_t lane;
    Ref<hal::Fence> others_left;  // It fails with the call. May be null.
  };
  Announcement announce(std::string_view call);
  // On the others. It blocks, and gives nothing once rank 0 has closed. leave() must follow.
  struct IncomingCall {
    uint64_t lane;
    std::string call;
    Ref<CancelToken> token;  // It is cancelled if the call fails.
  };
  std::optional<IncomingCall> next_call();

  // `work`, which may be null, is cancelled if the call fails.
  void enter(uint64_t lane, hal::Cancellation* work);
  // Fails that call alone, on all ranks. Returns its first cause, which names the rank that had it
  // and lives until leave().
  const Error& fail_call(uint64_t lane, const Error& cause) noexcept;
  void leave(uint64_t lane) noexcept;
  // On rank 0, how many calls are between their announcement and the end of their bytecode.
  std::atomic<int>& calls_in_bytecode() { return calls_in_bytecode_; }
  // Adds what the other ranks are doing to `own`, a clause for a call that was cut short.
  std::string describe(std::string own) const;

 private:
  enum class Topic : uint8_t {
    kTerms,
    kAskTime,
    kTime,
    kSamples,
    kArrive,
    kProceed,
    kCall,
    kFail,
    kLeave
  };
  struct Ongoing;

  explicit Job(Ref<drivers::mpi::Transport> transport);

  void require_running(const std::scoped_lock<std::mutex>& /*held*/) const;
  void tell(int rank, Topic topic, std::string_view body = {});
  void tell_others(Topic topic, std::string_view body = {});
  std::string receive(Topic topic);
  void meet();
  int64_t compare_clocks();
  Error with_rank(const Error& cause) const noexcept;
  const Error* stop(uint64_t lane, const Error& cause, bool is_news) noexcept;
  void note_call(std::string_view body);
  void note_leaving(int rank, std::string_view body);

  void hear(int sender, std::string_view note) override;
  void ended(const Error* cause) noexcept override;
  std::string status() override;
  bool is_busy() noexcept override;

  const Ref<drivers::mpi::Transport> transport_;
  const Ref<hal::Heap> host_heap_ = make_ref<hal::HostHeap>();
  const Ref<hal::BufferPool> host_buffers_ = make_ref<hal::BufferPool>("the host", host_heap_);
  const hal::TimelinePool timelines_;
  const Error left_ = {ErrorCode::kCancelled, "the call has ended"};
  std::atomic<int> calls_in_bytecode_{0};
  Ref<Relay> relay_;
  Ref<Reporter> reporter_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<hal::Device>> devices_;  // Set once.
  std::deque<std::string> notes_;
  bool has_ended_ = false;
  std::optional<Error> failure_;
  std::map<uint64_t, std::unique_ptr<Ongoing>> calls_;
  std::deque<IncomingCall> incoming_;
  std::vector<int> unfinished_;  // For each rank, the calls that it has yet to leave.
};

}  // namespace plait::runtime
