// Carries the reports of a rank's work to rank 0, where they join its own.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "base/ref.h"
#include "drivers/mpi/wire.h"
#include "plait/plait.h"

namespace plait::runtime {

class Reporter;

// Set in the id that a send shares with its receive. Other ids become unique by their rank.
inline constexpr uint64_t kMessageId = uint64_t{1} << 63;

// Thread-safe.
class Relay final : public Object {
 public:
  // `ahead_ns` is how far rank 0's clock is ahead of this one's.
  Relay(int rank, int64_t ahead_ns) : rank_(rank), ahead_ns_(ahead_ns) {}

  // These two drop the report if there is no memory for it.
  void add(plait_dispatch_info dispatch) noexcept;
  void add(plait_operation_info operation) noexcept;
  // What has been added since the last time.
  std::string take();

  // On rank 0.
  static void deliver(std::string_view taken, Reporter& reporter);

 private:
  uint64_t unique(uint64_t id) const { return (id & kMessageId) != 0 ? id : id | rank_ << 44; }
  void append(drivers::mpi::WireWriter& report);

  const uint64_t rank_;
  const int64_t ahead_ns_;
  std::mutex mutex_;
  std::string reports_;
};

}  // namespace plait::runtime
