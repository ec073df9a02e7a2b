#include "tests/hal/conformance.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>

#include "tests/drivers/cuda/subjects.h"
#include "tests/drivers/vulkan/subjects.h"
#include "tests/emulated_cuda/emulator.h"
#include "tests/hal/team.h"

namespace plait::hal {
namespace {

const Subject kSubjects[] = {
    {"cpu", "cpu"},
    {"cpu_private", "cpu,memory=private"},
    {"cpu_inline", "cpu,threads=0"},
    {"cpu_crowded", "cpu,threads=4,queues=3,spin=0"},
    {"card", "card"},
    {"vulkan", "vulkan"},
    {"vulkan_staged", "vulkan-staged"},
    {"cuda", "cuda:0"},
};

const Subject kWrapped[] = {
    {"cpu_slow", "cpu,queues=2,memory=private,slow=2,slow_links=2"},
    {"cpu_shuffled", "cpu,queues=2,memory=private,shuffle=1"},
    {"vulkan_slow", "vulkan:0,slow=1.5,slow_links=1.5"},
    {"cuda_shuffled", "cuda:0,shuffle=2"},
};

const Subject kShuffledPeers[] = {kWrapped[1], kWrapped[3]};

const Subject kSubjectsWithQueues[] = {
    {"cpu", "cpu,threads=2,queues=2"},
    {"cpu_private", "cpu,threads=1,queues=2,memory=private"},
    {"card", "card"},
    {"vulkan", "vulkan"},
    {"vulkan_staged", "vulkan-staged"},
    {"cuda", "cuda:0"},
};

const Subject kTwoCards[] = {{"cuda", "cuda:0"}, {"second_cuda", "cuda:1"}};

const Team kTeams[] = {
    {"alone", {"cpu"}},
    {"cpus", {"cpu,threads=1", "cpu,threads=1"}},
    {"private_cpus", std::vector<std::string>(3, "cpu,threads=1,memory=private")},
    {"inline_cpus", std::vector<std::string>(8, "cpu,threads=0")},
    {"cards", {"card", "card"}},
    {"vulkan", {"vulkan", "vulkan-staged"}},
    {"cuda", {"cuda:0", "cuda:1"}},
    {"nccl", {"cuda:0", "cuda:1"}, Team::Link::kNccl},
    {"unlike", {"cpu,threads=1", "vulkan", "cpu,threads=1,memory=private", "cuda:0", "card"}},
    {"wrapped", {kWrapped[0].spec, kWrapped[1].spec, kWrapped[3].spec}},
    {"ranks", {"cpu,threads=1", "cpu,threads=0", "card"}, Team::Link::kLoopback},
    {"ranks_of_two", std::vector<std::string>(4, "cpu,threads=1"), Team::Link::kLoopback, 2},
};

const Team kTeamsOfRanks[] = {
    {"cpus", {"cpu,threads=1"}, Team::Link::kMpi},
    {"pairs", {"cpu,threads=1,memory=private", "cpu,threads=0", "card"}, Team::Link::kMpi, 2},
    {"unlike",
     {"card", "cpu,threads=1,memory=private", "cuda:0", "cpu,threads=0"},
     Team::Link::kMpi},
};

std::optional<std::string> absence_of(const Subject& subject) {
  const std::optional<std::string> reason =
      drivers::vulkan::absence_of(subject.spec.substr(0, subject.spec.find(':')));
  return reason ? reason : drivers::cuda::absence_of(subject.spec);
}

// Those that this machine has.
std::vector<Subject> present(std::span<const Subject> subjects) {
  std::vector<Subject> found;
  for (const Subject& subject : subjects) {
    if (!absence_of(subject)) found.push_back(subject);
  }
  return found;
}

// Likewise. Teams of ranks are for a process that Open MPI's mpirun has started.
std::vector<Team> present_teams() {
  const bool is_rank = std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr;
  const auto is_absent = [](const std::string& spec) { return bool(absence_of({"", spec})); };
  std::vector<Team> found;
  for (const Team& team : is_rank ? std::span<const Team>(kTeamsOfRanks) : kTeams) {
    if (std::ranges::none_of(team.specs, is_absent)) found.push_back(team);
  }
  return found;
}

std::vector<std::tuple<Subject, Subject>> card_to_card() {
  if (absence_of(kTwoCards[1])) return {};
  return {{kTwoCards[0], kTwoCards[1]}, {kTwoCards[1], kTwoCards[0]}};
}

// A destructor cannot report a call that CUDA refuses, so the emulator is asked at the end.
class CudaAudit final : public testing::Environment {
  void TearDown() override {
    const emulated_cuda::Emulator emulator;
    if (!emulator) return;
    EXPECT_EQ(emulator.get("misuses"), 0);
    EXPECT_TRUE(eventually([&] { return emulator.get("objects") == 0; }));
  }
};
const testing::Environment* const kCudaAudit = testing::AddGlobalTestEnvironment(new CudaAudit);

TEST(Subjects, AreAllPresent) {
  for (const Subject& subject : kSubjects) {
    if (const std::optional<std::string> reason = absence_of(subject)) {
      GTEST_SKIP() << subject.name << " is left out: " << *reason;
    }
    EXPECT_NE(open_one(subject.spec), nullptr);
  }
}

std::string subject_name(const testing::TestParamInfo<Subject>& info) { return info.param.name; }

std::string names_of(const testing::TestParamInfo<std::tuple<Subject, Subject>>& info) {
  return std::get<0>(info.param).name + "_to_" + std::get<1>(info.param).name;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::ValuesIn(present(kSubjects)), subject_name);
INSTANTIATE_TEST_SUITE_P(, QueueConformance, testing::ValuesIn(present(kSubjectsWithQueues)),
                         subject_name);
INSTANTIATE_TEST_SUITE_P(, PairConformance,
                         testing::Combine(testing::ValuesIn(present(kSubjects)),
                                          testing::ValuesIn(present(kSubjects))),
                         names_of);
INSTANTIATE_TEST_SUITE_P(Wrapped, Conformance, testing::ValuesIn(present(kWrapped)), subject_name);
INSTANTIATE_TEST_SUITE_P(Wrapped, QueueConformance, testing::ValuesIn(present(kWrapped)),
                         subject_name);
INSTANTIATE_TEST_SUITE_P(Wrapped, PairConformance,
                         testing::Combine(testing::ValuesIn(present(kWrapped)),
                                          testing::ValuesIn(present(kShuffledPeers))),
                         names_of);
INSTANTIATE_TEST_SUITE_P(Cards, PairConformance, testing::ValuesIn(card_to_card()), names_of);
INSTANTIATE_TEST_SUITE_P(, CollectiveConformance, testing::ValuesIn(present_teams()),
                         [](const auto& info) { return info.param.name; });

}  // namespace plait::hal
