// An MPI plug-in whose ranks are all in one process, so that the sanitizers see the transport, and
// its calls can be made to fail. As in MPI, data moves only while a rank polls.
#pragma once

#include <cstdint>

namespace plait::drivers::mpi {

// What stands for a communicator. Ranks with the same `job` reach each other.
struct LoopbackSeat {
  int32_t job;
  int16_t rank;
  int16_t size;
};

// An event is the start of a send or a receive, or the report that one is over. This makes the
// `nth` from now of the newest job's `rank` fail and, if `lasting`, every later call of that rank.
// 0 fails none. It returns whether the event that was chosen before has come.
using FailLoopback = bool(int rank, int64_t nth, bool lasting);
inline constexpr const char* kFailLoopbackSymbol = "plait_loopback_fail";

}  // namespace plait::drivers::mpi
