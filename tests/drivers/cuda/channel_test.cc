// What the conformance suite cannot see of the channel through NCCL.
#include "drivers/cuda/channel.h"

#include <dlfcn.h>

#include "tests/emulated_cuda/emulator.h"
#include "tests/hal/rig.h"

namespace plait::drivers::cuda {
namespace {

class NcclTest : public testing::Test {
 protected:
  void SetUp() override {
    library_ = dlopen(PLAIT_EMULATED_NCCL, RTLD_NOW);
    if (!emulated_cuda::Emulator() || library_ == nullptr) {
      GTEST_SKIP() << "it takes the emulated libcuda and libnccl";
    }
    for (auto& device : hal::open_together({"cuda:0", "cuda:1"})) {
      cards.push_back(rigs.emplace_back(std::move(device)).device.get());
    }
    ends = open_channel(cards, PLAIT_EMULATED_NCCL);
  }

  template <typename Result>
  Result control(const char* name) const {
    return reinterpret_cast<Result (*)()>(dlsym(library_, name))();
  }
  int groups() const { return control<int>("plait_emulated_nccl_groups"); }

  // Has both members submit their part, and gives the second's failure, or "".
  std::string on_both(const std::function<void(const hal::Submission&, int)>& submit) const {
    const hal::Points done = {hal::fresh_point(), hal::fresh_point()};
    for (const int i : {0, 1}) submit(rigs[i].submission({}, {done[i]}), i);
    const std::string first = hal::failure_of(done[0]);
    EXPECT_EQ(hal::failure_of(done[1]), first);
    return first;
  }
  std::string all_reduce(hal::Reduction reduction, ElementType type) const {
    return on_both([&](const hal::Submission& submission, int i) {
      const Ref<hal::Buffer> data = rigs[i].upload({1, 2});
      queue_all_reduce(submission, *ends[i], reduction, type, data, data, 1);
    });
  }

  std::vector<hal::Rig> rigs;
  std::vector<hal::Device*> cards;
  std::vector<Ref<hal::Channel>> ends;

 private:
  void* library_ = nullptr;
};

TEST_F(NcclTest, CollectiveIsOneGroupUnlessNcclLacksItsArithmetic) {
  const int before = groups();
  EXPECT_EQ(all_reduce(hal::Reduction::kSum, ElementType::kBF16), "");
  EXPECT_EQ(groups(), before + 1);
  EXPECT_EQ(all_reduce(hal::Reduction::kSum, ElementType::kI16), "");
  EXPECT_EQ(all_reduce(hal::Reduction::kMax, ElementType::kF32), "");
  EXPECT_EQ(groups(), before + 1);
}

TEST_F(NcclTest, EvenPartsAreScatteredAndGathered) {
  const int64_t counts[] = {2, 2};
  const Ref<hal::Buffer> data[] = {rigs[0].upload({1, 2, 3, 4}), rigs[1].upload({10, 20, 30, 40})};
  const auto own = [&](int64_t i) { return hal::Region(data[i], 8 * i); };
  const auto scatter = [&](const hal::Submission& submission, int i) {
    queue_reduce_scatter(submission, *ends[i], hal::Reduction::kSum, ElementType::kI32, data[i],
                         own(i), counts);
  };
  const auto gather = [&](const hal::Submission& submission, int i) {
    queue_all_gather(submission, *ends[i], ElementType::kI32, own(i), data[i], counts);
  };
  EXPECT_EQ(on_both(scatter), "");
  EXPECT_EQ(on_both(gather), "");
  for (const int i : {0, 1}) EXPECT_EQ(rigs[i].download(*data[i]), (hal::Words{11, 22, 33, 44}));
}

TEST_F(NcclTest, ErrorFailsAllMembersAndLaterCollectives) {
  control<void>("plait_emulated_nccl_fail_next");
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(all_reduce(hal::Reduction::kSum, ElementType::kF32),
              "ncclGroupEnd failed: unhandled cuda error");
  }
}

TEST_F(NcclTest, WhatCannotBeJoinedIsRefused) {
  const std::unique_ptr<hal::Device> cpu = hal::open_one("cpu,threads=0");
  EXPECT_REJECTS(open_channel(cards, "libabsent.so"), "NCCL is not installed");
  cards[1] = cards[0];
  EXPECT_REJECTS(open_channel(cards, PLAIT_EMULATED_NCCL), "cannot join card 0 to itself");
  cards[1] = cpu.get();
  EXPECT_REJECTS(open_channel(cards, PLAIT_EMULATED_NCCL), "which is no CUDA card");
}

}  // namespace
}  // namespace plait::drivers::cuda
