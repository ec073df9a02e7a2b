// Many threads at once. The `tsan` preset runs these under ThreadSanitizer.
#include <future>
#include <latch>
#include <thread>

#include "tests/runtime/example.h"

namespace plait {
namespace {

constexpr int kThreads = 8;
const ContextOptions kCrowded = {{"cpu,threads=2,queues=2,spin=0", "cpu,threads=2,spin=0"}};

template <typename Body>
void on_each_thread(Body body) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (int64_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(body(thread));
    });
  }
}

// Calls of every kind, whose results tell whose they are. `ones` has four elements.
void exercise(const Bound& example, const Tensor& ones, int64_t thread) {
  const Semaphore timeline;
  for (int64_t round = 0; round < 20; ++round) {
    const int64_t own = 1000 * thread + round;
    const Tensor x(Numbers(4, own)), room(Numbers(4));
    const Tensor first = example.call("main", {x, ones}, {.timeout = std::chrono::minutes(5)});
    const Tensor second = example.start("add", {first, ones}, timeline.at(2 * round + 1),
                                        timeline.at(2 * round + 2), {{room}, {0}});
    std::promise<Numbers> promise;
    std::future<Numbers> seen = promise.get_future();
    Fence(timeline.at(2 * round + 2))
        .notify([&, promise = std::move(promise)](const plait_error*) mutable {
          promise.set_value(numbers_of(second));
        });
    timeline.signal(2 * round + 1);
    EXPECT_EQ(seen.get(), Numbers(4, own + 3));
    EXPECT_EQ(numbers_of(example.context.copy_to(1, room)), Numbers(4, own + 3));
    EXPECT_EQ(numbers_of(ones), Numbers(4, 1));
    EXPECT_FAILS(example.call("add", {ones, Tensor(Numbers(4, -2))}), PLAIT_FAILED_CHECK, "sum");
  }
}

TEST(EightThreads, ShareOneModuleContextAndInput) {
  const Bound example(client::example_module(), kCrowded);
  const Tensor ones = example.context.copy_to(1, Tensor(Numbers(4, 1)));
  on_each_thread([&](int64_t thread) { exercise(example, ones, thread); });
}

TEST(EightThreads, MakeContextsOfOneModule) {
  const Module module = load_image(client::example_module());
  on_each_thread([&](int64_t thread) {
    const Tensor x(Numbers{thread, 1});
    for (int round = 0; round < 4; ++round) {
      const Tensor y =
          std::move(Context(module, kCrowded).invoke_async(module.function(), {x, x})[0]);
      EXPECT_EQ(numbers_of(y), (Numbers{3 * thread, 3}));
    }
  });
}

TEST(EightThreads, HaveWhollySeparateRuntimes) {
  on_each_thread([](int64_t thread) {
    exercise(Bound(client::example_module(), kCrowded), Tensor(Numbers(4, 1)), thread);
  });
}

}  // namespace
}  // namespace plait
