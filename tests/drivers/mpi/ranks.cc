#include "tests/drivers/mpi/ranks.h"

#include <dlfcn.h>

#include <bit>
#include <cstdlib>

#include "tests/drivers/mpi/loopback_plugin.h"
#include "tests/hal/rig.h"

namespace plait::drivers::mpi {

Ref<Rank> Rank::join(std::optional<int64_t> communicator, std::chrono::nanoseconds patience) {
  Ref<Rank> rank = make_ref<Rank>();
  rank->transport = make_ref<Transport>(communicator, patience);
  rank->transport->start(rank);
  return rank;
}

void Rank::finish() {
  if (transport->rank() != 0) return transport->tell(0, "finished");
  EXPECT_TRUE(hal::eventually(
      [&] { return finished_ == transport->size() - 1 || end.semaphore->failure() != nullptr; }));
  transport->close();
}

void Rank::leave() {
  hal::failure_of(end);
  transport->close();
}

void Rank::hear(int /*rank*/, std::string_view /*note*/) { ++finished_; }

std::vector<int64_t> loopback_communicators(int size) {
  static int32_t jobs = 0;
  if (jobs++ == 0) setenv("PLAIT_MPI_PLUGIN", PLAIT_LOOPBACK_PLUGIN, 1);
  std::vector<int64_t> communicators(size);
  for (int rank = 0; rank < size; ++rank) {
    communicators[rank] = std::bit_cast<int64_t>(
        LoopbackSeat{jobs, static_cast<int16_t>(rank), static_cast<int16_t>(size)});
  }
  return communicators;
}

bool fail_loopback(int rank, int64_t nth, bool lasting) {
  static auto* const function = reinterpret_cast<FailLoopback*>(
      dlsym(dlopen(PLAIT_LOOPBACK_PLUGIN, RTLD_NOW), kFailLoopbackSymbol));
  return function(rank, nth, lasting);
}

}  // namespace plait::drivers::mpi
