// A program of its own, as it counts every call of malloc in the process.
#include "hal/blocking_call.h"
#include "hal/fence.h"
#include "tests/base/allocation_count.h"
#include "tests/hal/rig.h"

namespace plait::hal {
namespace {

TEST(WarmCall, AllocatesNothing) {
  constexpr int64_t kWords = 100;
  auto devices = open_together({"cpu,threads=2", "cpu,threads=1,memory=private"});
  const Rig rigs[] = {Rig(std::move(devices[0])), Rig(std::move(devices[1]))};
  const auto commands = record({rigs[0].dispatch(Kernel::kAdd, kWords, {{0}, {0}, number(1)}, 64)});
  const TimelinePool pool;
  Words words(kWords);

  // As the runtime does: wraps, allocates, and goes to and fro between the devices.
  const auto invoke = [&](bool blocks) {
    BlockingCall call;
    Ref<Fence> last;
    Ref<Fence> before;
    const auto next = [&](Device& device) {
      before = std::exchange(last, pool.one_shot());
      return Submission{
          {&device}, timepoints_of(before.get()), last->timepoints(), blocks ? &call : nullptr};
    };
    const Ref<Buffer> host =
        Buffer::wrap(std::as_writable_bytes(std::span(words)), nullptr, &pool.blocks());
    const Ref<Buffer> own[] = {rigs[0].device->allocate(4 * kWords),
                               rigs[1].device->allocate(4 * kWords)};
    for (int step = 0; step < 6; ++step) {
      Device& device = *rigs[step % 2].device;
      Buffer* const buffers[] = {own[step % 2].get()};
      queue_copy(next(device), *host, 0, *buffers[0], 0, 4 * kWords);
      queue_execute(next(device), *commands, {buffers});
      queue_copy(next(device), *buffers[0], 0, *host, 0, 4 * kWords);
    }
    const Fence* const both[] = {before.get(), last.get()};
    pool.when_resolved(last->timepoints(), [](const Error*) {});
    call.wait(pool.join(both)->timepoints());
  };

  // Threads start when they please, and allocate as they do. So warming up takes no set time.
  const int64_t cold = allocation_count();
  int calls = 0;
  EXPECT_TRUE(eventually([&] {
    const int64_t before = allocation_count();
    for (int call = 0; call < 100; ++call, ++calls) invoke(call % 2 == 0);
    return allocation_count() == before;
  }));
  EXPECT_GT(allocation_count(), cold);
  EXPECT_THAT(words, testing::Each(6 * calls));
}

}  // namespace
}  // namespace plait::hal
