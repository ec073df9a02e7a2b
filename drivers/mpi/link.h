// One rank's MPI calls, none of which blocks.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/ref.h"
#include "drivers/mpi/plugin/plugin.h"
#include "hal/block_pool.h"

namespace plait::drivers::mpi {

// It carries *letters*, which are copied, need no receive and arrive in order, and memory, which
// moves in place under a tag. One thread at a time may use it. If a method throws, something has
// been lost.
class Link {
 public:
  // Tags run from 0 up to this, exclusive.
  static constexpr int kTags = PLAIT_MPI_LAST_TAG;

  enum class Kind : uint8_t { kNote, kEnvelope, kHeartbeat, kFarewell };
  struct Letter {
    int sender;
    Kind kind;
    std::string_view bytes;
  };

  // Owns memory that MPI uses. MPI cannot take a call back, so this is kept until it has let go.
  class Request : public Object {
   protected:
    // Within poll(), if all went well.
    virtual void end() {}

   private:
    friend class Link;

    int unfinished_calls_ = 0;
  };

  // All ranks of the communicator, or of MPI_COMM_WORLD, must do this within `joining_time`.
  // close() must follow. MPI_Finalize calls `on_finalize`, and then waits for that.
  Link(std::optional<int64_t> communicator, std::chrono::nanoseconds joining_time,
       void (*on_finalize)(void*), void* user_data);
  ~Link();
  // What MPI still uses is never freed.
  void close(plait_mpi_ending ending) noexcept;

  int rank() const { return rank_; }
  int size() const { return size_; }

  // The letter is the parts, one after another.
  void write(int rank, Kind kind, std::initializer_list<std::string_view> parts);
  // It does not end before its receive has begun, so its tag may then be used again.
  void send(std::span<const std::byte> bytes, int rank, int tag, const Ref<Request>& request);
  void receive(std::span<std::byte> bytes, int rank, int tag, const Ref<Request>& request);

  // Makes progress. The letter's bytes last until the next call.
  std::optional<Letter> poll();
  // Whether all that was started has ended.
  bool is_idle() const { return requests_.size() == (listens_ ? 1 : 0); }

 private:
  struct Piece;

  void await_group(plait_mpi_request opened, std::chrono::nanoseconds limit);
  void check(int code) const;
  // `call` is given the place for a handle, and returns MPI's code.
  template <typename Call>
  void start(const Ref<Request>& request, Call call);
  std::optional<Letter> read_inbox();

  const plait_mpi_api& api_;
  plait_mpi_group* group_ = nullptr;
  int rank_ = 0;
  int size_ = 0;

  const Ref<hal::BlockPool> blocks_ = make_ref<hal::BlockPool>();
  const Ref<Piece> inbox_;
  bool listens_ = false;
  std::vector<std::string> unfinished_letters_;  // For each sender.
  std::string long_letter_;

  // These two have an entry for each call that is under way.
  std::vector<plait_mpi_request> handles_;
  std::vector<Ref<Request>> requests_;
  // These three have room for as many, and are for those that a test finds to be over.
  std::vector<Ref<Request>> over_;
  std::vector<int> positions_;
  std::vector<int> codes_;
};

}  // namespace plait::drivers::mpi
