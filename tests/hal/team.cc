#include "tests/hal/team.h"

#include <utility>

#include "drivers/mpi/channel.h"

namespace plait::hal {

// The ranks of one test. Rank 0 ends their transport once the others have said that they are done.
class Company final : public drivers::mpi::Listener {
 public:
  void part() {
    if (transport->rank() != 0) transport->tell(0, "done");
    if (transport->size() > 1) EXPECT_TRUE(eventually([&] { return may_close_.load(); }));
    transport->close();
  }

  void hear(int /*rank*/, std::string_view /*note*/) override {
    if (++finished_ == transport->size() - 1) may_close_ = true;
  }
  void ended(const Error* /*cause*/) noexcept override { may_close_ = true; }
  std::string status() override { return ""; }
  bool is_busy() noexcept override { return true; }  // Ranks may outnumber cores.

  const Ref<drivers::mpi::Transport> transport =
      make_ref<drivers::mpi::Transport>(std::nullopt, std::chrono::seconds(60));

 private:
  int finished_ = 0;
  std::atomic<bool> may_close_{false};
};

Submission Member::next(Points after) {
  waits = std::move(after);
  done = fresh_point();
  return {{device.get()}, waits, {&done, 1}, blocking_call, observer, nullptr, cancellation};
}

CollectiveConformance::CollectiveConformance() {
  const std::vector<std::string>& specs = GetParam().specs;
  if (GetParam().is_of_ranks) {
    company_ = make_ref<Company>();
    company_->transport->start(company_);
    constexpr int kTags = 24;  // So few that they are used again.
    members.emplace_back(open_one(specs[company_->transport->rank() % specs.size()]),
                         drivers::mpi::open_channel(company_->transport, 100, kTags));
  } else {
    std::vector<std::unique_ptr<Device>> devices = open_together(specs);
    for (const Ref<Channel>& end : open_local_channel(static_cast<int>(specs.size()))) {
      members.emplace_back(std::move(devices[end->member()]), end);
    }
  }
  size = members.front().channel->size();
}

CollectiveConformance::~CollectiveConformance() {
  if (company_) company_->part();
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
