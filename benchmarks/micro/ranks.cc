// Collectives between MPI ranks, by size, beside the bare MPI call on the same memory.
#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "drivers/mpi/channel.h"
#include "drivers/registry.h"
#include "hal/blocking_call.h"
#include "hal/scheduler.h"

namespace plait::hal {
namespace {

class Bystander final : public drivers::mpi::Listener {
 public:
  explicit Bystander(const Device& device) : device_(device) {}

  void hear(int /*rank*/, std::string_view /*note*/) override {}
  void ended(const Error* /*cause*/) noexcept override { resolve({&end, 1}); }
  std::string status() override { return ""; }
  bool is_busy() noexcept override { return device_.scheduler().is_busy(); }

  const Timepoint end = {make_ref<Semaphore>(), 1};

 private:
  const Device& device_;
};

// In microseconds.
double median_time_of(const std::function<void()>& collective) {
  constexpr int kRounds = 15;
  std::this_thread::sleep_for(std::chrono::milliseconds(5));  // The transport stops polling.
  MPI_Barrier(MPI_COMM_WORLD);
  std::vector<double> times(kRounds);
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    collective();
    time = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[kRounds / 2];
}

void compare_at_size(Device& device, Channel& channel, int bytes) {
  constexpr ElementType kType = ElementType::kF32;
  const int part = bytes / 4 / channel.size(), count = part * channel.size();
  const std::vector<int64_t> parts(channel.size(), part);
  const Ref<Buffer> source = device.allocate(bytes), target = device.allocate(bytes);
  auto *from = reinterpret_cast<float*>(source->host_data()),
       *to = reinterpret_cast<float*>(target->host_data());
  std::fill_n(from, count, 1.0F);
  std::fill_n(to, count, 1.0F);

  const auto compare = [&](const char* name, const auto& submit, const auto& bare) {
    const double ours = median_time_of([&] {
      const Timepoint done[] = {{device.scheduler().timelines().semaphore(), 1}};
      BlockingCall call;
      submit(Submission{{&device}, {}, done, &call});
      call.wait(done);
    });
    const double theirs = median_time_of(bare);
    if (channel.member() != 0) return;
    fmt::print("{:<15}{:>10}{:>12.1f}{:>12.1f}{:>8.2f}\n", name, bytes, ours, theirs,
               ours / theirs);
  };
  MPI_Comm world = MPI_COMM_WORLD;
  compare(
      "all-reduce",
      [&](auto it) {
        queue_all_reduce(it, channel, Reduction::kSum, kType, source, target, count);
      },
      [&] { MPI_Allreduce(from, to, count, MPI_FLOAT, MPI_SUM, world); });
  compare(
      "reduce-scatter",
      [&](auto it) {
        queue_reduce_scatter(it, channel, Reduction::kSum, kType, source, target, parts);
      },
      [&] { MPI_Reduce_scatter_block(from, to, part, MPI_FLOAT, MPI_SUM, world); });
  compare(
      "all-gather", [&](auto it) { queue_all_gather(it, channel, kType, source, target, parts); },
      [&] { MPI_Allgather(from, part, MPI_FLOAT, to, part, MPI_FLOAT, world); });
  compare(
      "all-to-all",
      [&](auto it) { queue_all_to_all(it, channel, kType, source, parts, target, parts); },
      [&] { MPI_Alltoall(from, part, MPI_FLOAT, to, part, MPI_FLOAT, world); });
  compare(
      "broadcast", [&](auto it) { queue_broadcast(it, channel, kType, target, count, 0); },
      [&] { MPI_Bcast(to, count, MPI_FLOAT, 0, world); });
}

void compare_collectives() {
  using drivers::mpi::Transport;
  const auto devices = drivers::open_devices(std::vector{DeviceSpec::parse("cpu,threads=1")});
  const Ref<Transport> transport = make_ref<Transport>(std::nullopt, std::chrono::seconds(60));
  const Ref<Bystander> bystander = make_ref<Bystander>(*devices[0]);
  transport->start(bystander);
  const Ref<Channel> channel = drivers::mpi::open_channel(transport, 0, Transport::kTags);
  if (transport->rank() == 0) {
    fmt::print("{:<15}{:>10}{:>12}{:>12}{:>8}\n", "collective", "bytes", "Plait, us", "MPI, us",
               "ratio");
  }
  for (const int bytes : {1 << 10, 64 << 10, 1 << 20, 16 << 20}) {
    compare_at_size(*devices[0], *channel, bytes);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (transport->rank() != 0) wait_all({&bystander->end, 1});
  transport->close();
}

}  // namespace
}  // namespace plait::hal

int main() try { plait::hal::compare_collectives(); } catch (const std::exception& error) {
  std::fprintf(stderr, "plait-collective-benchmarks: %s\n", error.what());
  return 2;
}
