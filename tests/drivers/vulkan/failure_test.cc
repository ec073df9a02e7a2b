// Exhaustion and device loss, by injection.
#include "tests/drivers/vulkan/fixture.h"

namespace plait::drivers::vulkan {
namespace {

using hal::failure_of;
using testing::ElementsAre;
using testing::HasSubstr;

// The second buffer takes two pieces of staging.
void use_everything(hal::Rig& rig) {
  const Ref<hal::Log> log = make_ref<hal::Log>();
  const hal::Words many((1 << 20) + 1, 5);
  EXPECT_TRUE(rig.download(*rig.upload(many)) == many);
  const Ref<hal::Buffer> buffer = rig.upload({1, 2});
  rig.observer = log.get();
  const hal::Timepoint added = rig.add(*buffer, 10);
  rig.observer = nullptr;
  hal::await({added});
  EXPECT_THAT(rig.download(*buffer), ElementsAre(11, 12));
}

TEST_F(VulkanCard, ExhaustionInEachCallInTurnIsAnErrorThatSparesTheDevice) {
  int errors = 0;
  for (int64_t spared = 0;; ++spared) {
    SCOPED_TRACE(spared);
    rig.reset();
    watch->inject("", VK_ERROR_OUT_OF_DEVICE_MEMORY, spared);
    try {
      use_everything(rig.emplace(subject));
    } catch (const Error& error) {
      ++errors;
      EXPECT_EQ(error.code(), ErrorCode::kResourceExhausted) << error.what();
    }
    if (!watch->relent()) break;
    if (rig) use_everything(*rig);
  }
  EXPECT_GT(errors, 30);
}

TEST_F(Vulkan, AllocationSaysWhenMemoryHasRunOut) {
  watch->inject("vkAllocateMemory", VK_ERROR_OUT_OF_DEVICE_MEMORY, 0, INT64_MAX);
  EXPECT_REJECTS(rig->device->allocate(1 << 20), "vulkan: cannot allocate 1.0 MiB: out of memory");
}

TEST_F(Vulkan, BufferBeyondTheLargestAllocationIsNotBlamedOnOtherBuffers) {
  EXPECT_REJECTS(rig->device->allocate(int64_t{1} << 50), "as no buffer can pass");
}

TEST_F(Vulkan, AllocationSettlesForItsOwnSizeIfABlockIsNotToBeHad) {
  watch->inject("vkAllocateMemory", VK_ERROR_OUT_OF_DEVICE_MEMORY);
  const Ref<hal::Buffer> buffer = rig->device->allocate(64);
  EXPECT_TRUE(watch->relent());
  EXPECT_EQ(rig->device->buffers().use().in_use, 64);
}

TEST_F(Vulkan, LossFailsWorkInFlightAndAllThatFollows) {
  // In the last, nothing runs but every call succeeds.
  for (const auto& [function, result] : {std::pair("vkQueueSubmit", VK_ERROR_DEVICE_LOST),
                                         {"vkWaitSemaphores", VK_ERROR_DEVICE_LOST},
                                         {"vkQueueSubmit", VK_SUCCESS}}) {
    SCOPED_TRACE(function);
    rig.emplace(subject);
    const Ref<hal::Buffer> buffer = rig->upload({1});
    watch->inject(function, result);
    const hal::Timepoint last = rig->add(*buffer, 1, {rig->add(*buffer, 1)});
    ASSERT_THAT(failure_of(last), HasSubstr("the device is lost"));
    EXPECT_EQ(last.semaphore->failure()->code(), ErrorCode::kDeviceFailure);
    EXPECT_TRUE(watch->relent());
    EXPECT_THAT(failure_of(rig->add(*buffer, 1)), HasSubstr("the device is lost"));
    EXPECT_REJECTS(rig->download(*buffer), "the device is lost");
  }
}

TEST_F(Vulkan, KernelThatDoesNotCompileIsNamed) {
  const Ref<hal::Buffer> buffer = rig->upload({1});
  watch->inject("vkCreateComputePipelines", VK_ERROR_UNKNOWN);
  EXPECT_THAT(failure_of(rig->add(*buffer, 1)), HasSubstr("kernel \"add\": cannot compile it"));
}

}  // namespace
}  // namespace plait::drivers::vulkan
