// The fixture for collectives, whose members are in this process or on the ranks of a job.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hal/cancellation.h"
#include "hal/channel.h"
#include "tests/drivers/mpi/ranks.h"
#include "tests/hal/rig.h"

namespace plait::hal {

struct Team {
  std::string name;
  std::vector<std::string> specs;  // One for each member. Ranks take them in turn.
  // kMpi is for a process that mpirun has started. kLoopback has all its ranks in this one.
  enum class Link : uint8_t { kLocal, kNccl, kMpi, kLoopback } link = Link::kLocal;
  int members_on_each_rank = 1;
};
inline void PrintTo(const Team& team, std::ostream* stream) { *stream << team.name; }

struct Member : Rig {
  Member(std::unique_ptr<Device> opened, Ref<Channel> end)
      : Rig(std::move(opened)), channel(std::move(end)), index(channel->member()) {}

  // For its next operation, which signals `done`. Valid until the next.
  Submission next(Points after = {});

  Ref<Channel> channel;
  const int index;
  Points waits;
  Timepoint done;
  Cancellation* cancellation = nullptr;
  Ref<Buffer> source;
  Ref<Buffer> target;
};

class CollectiveConformance : public testing::TestWithParam<Team> {
 protected:
  ~CollectiveConformance() override;

  void SetUp() override;

  void await_all() const;
  // Each must fail with a message that holds `text`.
  void expect_all_to_fail(const std::string& text) const;

  int size = 0;
  std::deque<Member> members;  // Those in this process.

 private:
  // Adds a rank, and its members.
  void join(std::optional<int64_t> communicator);

  std::vector<Ref<drivers::mpi::Rank>> ranks_;
};

}  // namespace plait::hal
