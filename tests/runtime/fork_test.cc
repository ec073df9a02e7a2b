// A program of its own, so that it knows which libraries the parent has started.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "tests/runtime/example.h"

namespace plait {
namespace {

const ContextOptions kThreaded = {{"cpu,threads=2,spin=0", "cpu,threads=2,spin=0"}};

// The child ends as programs do, with its exit handlers.
template <typename Body>
void in_child(Body body) {
  std::fflush(nullptr);
  const bool had_failed = testing::Test::HasFailure();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    EXPECT_NO_THROW(body());
    std::exit(testing::Test::HasFailure() && !had_failed ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  ASSERT_EQ(status, 0);
}

Numbers tripled(const Module& module, const Tensor& x) {
  return numbers_of(Context(module, kThreaded).invoke(module.function(), {x, x})[0]);
}

TEST(Fork, InheritedHandlesWorkOrSayWhyNot) {
  Bound parent(client::example_module(), kThreaded);
  Semaphore timeline;
  CancelToken token;
  const Tensor x(Numbers{1, 2, 3});
  Tensor finished = parent.start("add", {x, x});
  Tensor on_device = parent.call("main", {x, x});
  Tensor pending = parent.start("add", {x, x}, timeline.at(1), {},
                                {.timeout = std::chrono::hours(1), .cancel_token = token});
  finished.read();
  in_child([&] {
    EXPECT_FAILS(parent.call("add", {x, x}), PLAIT_UNSUPPORTED, "context was made before");
    EXPECT_FAILS(timeline.signal(1), PLAIT_UNSUPPORTED, "semaphore was made before");
    EXPECT_FAILS(Fence(timeline.at(1)).wait(), PLAIT_UNSUPPORTED, "semaphore was made before");
    EXPECT_FAILS(pending.read(), PLAIT_UNSUPPORTED, "unfinished");
    EXPECT_FAILS(on_device.read(), PLAIT_UNSUPPORTED, "a device's own memory");
    token.cancel();
    EXPECT_EQ(tripled(parent.module, finished), (Numbers{6, 12, 18}));
    EXPECT_THAT(plait_context_device(Context(parent.module, kThreaded), 0)->description,
                testing::HasSubstr("as the process was forked"));
    in_child([&] { EXPECT_EQ(tripled(parent.module, x), (Numbers{3, 6, 9})); });
    for (Tensor* tensor : {&finished, &on_device, &pending}) tensor->reset();
    parent.context.reset();
    parent.module.reset();
    timeline.reset();
    token.reset();
  });
  timeline.signal(1);
  EXPECT_EQ(numbers_of(pending), (Numbers{2, 4, 6}));
}

TEST(Fork, AChildWorksWhateverOtherThreadsWereDoing) {
  const Module module = load_image(client::example_module());
  const Tensor x(Numbers{1, 2, 3});
  std::atomic<bool> stop = false;
  std::thread busy([&] {
    while (!stop) tripled(module, x);
  });
  for (int round = 0; round < 30; ++round) {
    tripled(module, x);  // So this thread too has been in oneTBB.
    in_child([&] { EXPECT_EQ(tripled(module, x), (Numbers{3, 6, 9})); });
  }
  stop = true;
  busy.join();
}

TEST(Fork, GpusThatTheParentStartedAreUnavailable) {
  const auto machine = [] { return create<const plait_machine_info>(plait_machine_query); };
  vm::ModuleImage image = client::tensor_module("");
  for (const auto& device : image.contents.program->devices) device->executables.clear();
  const Module module = load_image(image);
  std::vector<Context> contexts;
  const auto present = machine();
  for (const plait_driver_info* driver : std::span(present->drivers, present->driver_count)) {
    if (driver->device_count == 0) continue;
    contexts.emplace_back(module, ContextOptions{{"cpu", driver->kind}});
    contexts.back().copy_to(1, Tensor(Numbers{1}));
  }
  in_child([&] {
    contexts.clear();
    const auto seen = machine();
    for (const plait_driver_info* driver : std::span(seen->drivers, seen->driver_count)) {
      if (driver->kind == std::string("cpu")) continue;
      EXPECT_THAT(driver->unavailable, testing::HasSubstr("before this process was forked"));
    }
  });
}

}  // namespace
}  // namespace plait
