#include <poll.h>
#include <unistd.h>

#include <filesystem>
#include <future>

#include "tests/runtime/example.h"

namespace plait {
namespace {

bool becomes_readable(int descriptor, int milliseconds) {
  pollfd entry = {descriptor, POLLIN};
  return poll(&entry, 1, milliseconds) == 1;
}

int descriptor_of(const Fence& fence) {
  int descriptor = -1;
  check(plait_fence_descriptor(fence, &descriptor));
  return descriptor;
}

TEST(Notify, ACallbackCanReadTheResultAndReleaseEverything) {
  auto example = std::make_unique<Bound>();
  const Semaphore timeline;
  const Tensor x(Numbers{1, 2});
  Tensor sum = example->start("add", {x, x}, timeline.at(1), timeline.at(2));
  std::promise<Numbers> promise;
  std::future<Numbers> seen = promise.get_future();
  Fence(timeline.at(2))
      .notify([promise = std::move(promise), sum = std::move(sum),
               example = std::move(example)](const plait_error* error) mutable {
        const Numbers numbers = error == nullptr ? numbers_of(sum) : Numbers();
        example.reset();
        promise.set_value(numbers);
      });
  timeline.signal(1);
  EXPECT_EQ(seen.get(), (Numbers{2, 4}));
}

TEST(Notify, ACallbackRunsOnceWhateverHappens) {
  std::vector<plait_code> codes;
  const auto note = [&](const plait_error* error) { codes.push_back(plait_error_code(error)); };
  Semaphore first(1), second;
  Fence().notify(note);
  Fence(first.at(1)).notify(note);
  Fence({first.at(2), second.at(1)}).notify(note);
  first.signal(2);
  EXPECT_EQ(codes.size(), 2);
  second.reset();
  EXPECT_THAT(codes, testing::ElementsAre(PLAIT_OK, PLAIT_OK, PLAIT_CANCELLED));
}

TEST(Notify, ADescriptorBecomesReadableOnSuccessAndOnFailure) {
  const Bound example;
  for (const int64_t number : {1, -1}) {
    const Semaphore timeline;
    const Tensor x(Numbers{number});
    example.start("main", {x, x}, timeline.at(1), timeline.at(2));
    const int descriptor = descriptor_of(timeline.at(2));
    EXPECT_FALSE(becomes_readable(descriptor, 0));
    timeline.signal(1);
    EXPECT_TRUE(becomes_readable(descriptor, 60'000));
    const Handle<plait_error> outcome(plait_fence_wait(Fence(timeline.at(2)), 0));
    EXPECT_EQ(plait_error_code(outcome), number > 0 ? PLAIT_OK : PLAIT_FAILED_CHECK);
    close(descriptor);
  }
}

TEST(Notify, ADescriptorMayBeClosedEarly) {
  const auto open_count = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const Semaphore first, second;
  const auto before = open_count();
  close(descriptor_of(first.at(1)));
  const int reused = descriptor_of(second.at(1));
  first.signal(1);
  EXPECT_FALSE(becomes_readable(reused, 0));
  second.signal(1);
  close(reused);
  EXPECT_LE(open_count(), before);
}

}  // namespace
}  // namespace plait
