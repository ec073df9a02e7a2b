#include "tests/hal/team.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "drivers/cuda/channel.h"
#include "drivers/mpi/channel.h"
#include "tests/emulated_cuda/emulator.h"

namespace plait::hal {
namespace {

// None if there is no NCCL for these cards.
std::vector<Ref<Channel>> open_through_nccl(
    [[maybe_unused]] const std::vector<std::unique_ptr<Device>>& devices) {
#ifdef PLAIT_EMULATED_NCCL
  std::vector<Device*> cards(devices.size());
  std::ranges::transform(devices, cards.begin(), [](const auto& device) { return device.get(); });
  try {
    return emulated_cuda::Emulator() ? drivers::cuda::open_channel(cards, PLAIT_EMULATED_NCCL)
                                     : drivers::cuda::open_channel(cards);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
  }
#endif
  return {};
}

}  // namespace

Submission Member::next(Points after) {
  waits = std::move(after);
  done = fresh_point();
  return {{device.get()}, waits, {&done, 1}, blocking_call, observer, nullptr, cancellation};
}

void CollectiveConformance::SetUp() {
  const std::vector<std::string>& specs = GetParam().specs;
  if (GetParam().link == Team::Link::kMpi) {
    join(std::nullopt);
  } else if (GetParam().link == Team::Link::kLoopback) {
    const int ranks = static_cast<int>(specs.size()) / GetParam().members_on_each_rank;
    for (const int64_t seat : drivers::mpi::loopback_communicators(ranks)) join(seat);
  } else {
    std::vector<std::unique_ptr<Device>> devices = open_together(specs);
    const std::vector<Ref<Channel>> ends = GetParam().link == Team::Link::kNccl
                                               ? open_through_nccl(devices)
                                               : open_local_channel(static_cast<int>(specs.size()));
    if (ends.empty()) GTEST_SKIP() << "NCCL is not installed";
    for (const Ref<Channel>& end : ends) {
      members.emplace_back(std::move(devices[end->member()]), end);
    }
  }
  size = members.front().channel->size();
}

void CollectiveConformance::join(std::optional<int64_t> communicator) {
  const Team& team = GetParam();
  const Ref<drivers::mpi::Transport> transport =
      ranks_.emplace_back(drivers::mpi::Rank::join(communicator))->transport;
  std::vector<int> ranks(static_cast<size_t>(transport->size()) * team.members_on_each_rank);
  for (int member = 0; member < std::ssize(ranks); ++member) {
    ranks[member] = member % transport->size();
  }
  for (const Ref<Channel>& end :
       drivers::mpi::open_channel(transport, ranks, transport->open_lane(), 0)) {
    if (end) members.emplace_back(open_one(team.specs[end->member() % team.specs.size()]), end);
  }
}

CollectiveConformance::~CollectiveConformance() {
  for (const Ref<drivers::mpi::Rank>& rank : std::views::reverse(ranks_)) rank->finish();
  for (const Ref<drivers::mpi::Rank>& rank : ranks_) rank->leave();
}

void CollectiveConformance::await_all() const {
  for (const Member& member : members) await({member.done});
}

void CollectiveConformance::expect_all_to_fail(const std::string& text) const {
  for (const Member& member : members) {
    EXPECT_THAT(failure_of(member.done), testing::HasSubstr(text)) << "on member " << member.index;
  }
}

}  // namespace plait::hal
