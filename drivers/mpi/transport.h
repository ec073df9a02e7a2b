// One rank's connection to the others, and the thread that makes all its MPI calls.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/ref.h"
#include "drivers/mpi/plugin/plugin.h"
#include "hal/mailbox.h"
#include "hal/spin.h"

namespace plait::drivers::mpi {

// One non-blocking MPI call. Its methods run on the transport's thread, and must not block.
class Request : public hal::Mailbox::Letter {
 public:
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  // Makes the call, and returns its code.
  virtual int start(const plait_mpi_api& api, plait_mpi_group* group,
                    plait_mpi_request* handle) noexcept = 0;
  // Once for each submission, and on the submitter's thread if the transport has already ended. It
  // may delete the request, or submit it again.
  virtual void finish(const Error* failure) noexcept = 0;

 protected:
  // MPI cannot take a call back, so after a failure it may go on using the memory. The transport
  // keeps `memory` alive until it has stopped.
  Request(Ref<Object> memory, bool is_receive)
      : memory_(std::move(memory)), is_receive_(is_receive) {}
  virtual ~Request() = default;

 private:
  friend class Transport;

  const Ref<Object> memory_;
  const bool is_receive_;
};

// What a transport tells its owner, and asks of it, on its own thread. What these throw ends it.
class Listener : public Object {
 public:
  virtual void hear(int rank, std::string_view note) = 0;
  // Once. Null if rank 0 has closed in good order.
  virtual void ended(const Error* cause) noexcept = 0;
  // What this rank is doing, for rank 0's messages. May be "".
  virtual std::string status() = 0;
  // Whether polling would take a core from work.
  virtual bool is_busy() noexcept = 0;
};

// Requests go between any ranks. Rank 0 and each other rank are also *neighbours*: they exchange
// notes, and watch each other's heartbeat. The first failure on any rank ends the transport on all,
// with that cause, since messages can no longer be matched. Thread-safe.
class Transport final : public Object {
 public:
  // Tags from 0 up to this, exclusive, are for requests.
  static constexpr int kTags = PLAIT_MPI_LAST_TAG;

  // All ranks of the communicator, or of MPI_COMM_WORLD, must do this together. A neighbour that is
  // silent for `patience` ends the transport. start() and close() must follow.
  Transport(std::optional<int64_t> communicator, std::chrono::nanoseconds patience);
  ~Transport() override;
  void start(Ref<Listener> listener);
  // On rank 0, ends it for all. On another rank it is a failure, unless it has ended. Returns once
  // the neighbours have answered or been given up, or at once on the transport's own thread.
  void close() noexcept;

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Requests start in the order of submission.
  void submit(Request& request) noexcept;
  // Notes to a neighbour arrive in order, unless the transport ends first.
  void tell(int rank, std::string_view note);

  // Ends it, unless it has ended. Returns the first cause, which lives as long as this does.
  const Error& fail(const Error& cause) noexcept;
  // Only once it has ended, in any way.
  const Error& cause() const { return *cause_; }
  // For a neighbour that is silent or at work, a clause that says so. Otherwise "".
  std::string describe(int rank) const;

 private:
  enum class Kind : uint8_t { kNote, kHeartbeat, kFarewell };
  struct Piece;
  class Outgoing;

  struct Started {
    Request* request;  // Null for the inbox, and once it has been given up.
    Ref<Object> memory;
    bool is_receive;
  };
  struct Neighbour {
    int rank;
    std::string partial;  // The pieces so far.
    bool has_left = false;
    // These two are under the lock.
    hal::Clock::duration silence{0};
    std::string status;
  };

  void await_group(plait_mpi_request opened);
  void begin_closing() noexcept;
  void end_with(const Error& cause, bool orderly) noexcept;
  Error from_mpi(int code) const;
  size_t place_of(int neighbour) const { return rank_ == 0 ? neighbour - 1 : 0; }

  // The rest is for its own thread.
  void serve() noexcept;
  // Whether anything happened.
  bool step();
  void launch(Request& request);
  void send(int rank, Kind kind, std::string_view bytes);
  void listen();
  bool poll();
  void read_inbox();
  void keep_watch(hal::Clock::time_point now);
  void leave();
  void rest(hal::Clock::time_point now);
  void shut_down() noexcept;

  const plait_mpi_api& api_;
  const std::chrono::nanoseconds patience_;
  plait_mpi_group* group_ = nullptr;
  int rank_ = 0;
  int size_ = 0;
  hal::Mailbox mailbox_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Error> cause_;  // Why it has ended. This and the next are set once.
  bool orderly_ = false;
  std::thread::id thread_;
  bool runs_ = false;

  Ref<Listener> listener_;
  std::vector<Neighbour> neighbours_;
  Ref<Piece> inbox_;
  std::vector<plait_mpi_request> handles_;
  std::vector<Started> started_;  // For each of those.
  std::vector<int> positions_;
  std::vector<int> codes_;
  std::vector<std::pair<Started, int>> over_;
  int64_t unsent_pieces_ = 0;
  bool may_have_mail_ = false;
  bool leaving_ = false;
  hal::Clock::time_point last_beat_;
  hal::Clock::time_point last_active_;
  hal::Deadline gives_up_at_ = hal::kNoDeadline;
};

}  // namespace plait::drivers::mpi
