// Ranks for tests: those of a job that mpirun has started, or several within this process.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "drivers/mpi/transport.h"
#include "hal/semaphore.h"

namespace plait::drivers::mpi {

class Rank final : public Listener {
 public:
  // With its transport started. Without a communicator, it is this process's rank in the job.
  static Ref<Rank> join(std::optional<int64_t> communicator,
                        std::chrono::nanoseconds patience = std::chrono::seconds(60));

  // Rank 0 ends the job once all the others have come here. Those return at once.
  void finish();
  // Waits for the end of the job.
  void leave();

  void hear(int rank, std::string_view note) override;
  void ended(const Error* cause) noexcept override { hal::resolve({&end, 1}, cause); }
  std::string status() override { return ""; }
  bool is_busy() noexcept override { return true; }  // Ranks may outnumber cores.

  Ref<Transport> transport;
  // It fails with the cause, unless the job ends in good order.
  const hal::Timepoint end = {make_ref<hal::Semaphore>(), 1};

 private:
  std::atomic<int> finished_{0};
};

// A communicator for each rank of a new job on loopback_plugin.h, which is the plug-in from now on.
std::vector<int64_t> loopback_communicators(int size);
// As FailLoopback.
bool fail_loopback(int rank, int64_t nth, bool lasting = false);

}  // namespace plait::drivers::mpi
