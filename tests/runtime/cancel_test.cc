// Calls that are ended early, by a timeout or by a token.
#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "tests/base/rejects.h"
#include "tests/runtime/client.h"
#include "tests/runtime/modules.h"

namespace plait::client {
namespace {

using testing::ElementsAre;

constexpr int64_t kMillisecond = 1'000'000;

// The first element of an input is the number of workgroups in the dispatch "counting".
constexpr std::string_view kEndless = R"(
function @watch_on(i.device, r.wait, r.x) -> r {
  r.buffer, i.offset = call @hal.tensor.buffer, r.x
  i.count = call @hal.load.integer, r.buffer, i.offset, 7
  r.code = call @hal.executable.load, i.device, 0
  r.commands = call @hal.commands.create, i.device
  call @hal.commands.dispatch, r.commands, r.code, "before", 2, 0, 0,  0, 0
  call @hal.commands.dispatch, r.commands, r.code, "counting", 2, i.count, 0,  0, 0
  call @hal.commands.dispatch, r.commands, r.code, "after", 2, 0, 0,  0, 0
  call @hal.commands.finish, r.commands
  r.done = call @hal.execute, i.device, 1, r.wait, r.commands, r.buffer
  return r.done
}

export @one(r.fence, r.x) -> rr {
  r.fence = call @watch_on, 0, r.fence, r.x
  return r.fence, r.x
}

export @both(r.fence, r.x, r.y) -> rr {
  r.left = call @watch_on, 0, r.fence, r.x
  r.right = call @watch_on, 1, r.fence, r.y
  r.fence = call @hal.join, r.left, r.right
  return r.fence, r.x
}

export @stages(r.fence, r.x, r.y) -> rr {
  r.fence = call @watch_on, 0, r.fence, r.x
  r.fence = call @watch_on, 1, r.fence, r.y
  return r.fence, r.x
}

export @spin(r.fence) -> rr {
^top:
  jump ^top
}
)";

// An input of those functions, whose kernel counts the workgroups that have run in the second word.
class Probe {
 public:
  explicit Probe(int64_t workgroups = INT64_MAX) : words_{workgroups, 0} {}

  Tensor input() const { return borrow(words_); }
  int64_t count() { return std::atomic_ref(words_[1]).load(); }
  void await_start() {
    while (count() == 0) std::this_thread::yield();
  }

 private:
  Integers words_;
};

Session endless_session(const char* spec = "cpu") {
  const std::string shared = std::string(spec) + ",memory=shared";
  return Session(tensor_module(kEndless), {shared.c_str(), shared.c_str()});
}

class Cancelling : public testing::TestWithParam<const char*> {
 protected:
  Session plain = endless_session(GetParam());
  Token token = cancel_token();
  Session session = plain.with(0, token);
};
INSTANTIATE_TEST_SUITE_P(Devices, Cancelling,
                         testing::Values("cpu,threads=0", "cpu,threads=1", "cpu,threads=2",
                                         "cpu,shuffle=1"));

TEST_P(Cancelling, StopsAKernelAndNamesIt) {
  for (const bool blocking : {true, false}) {
    session = plain.with(0, cancel_token());
    Probe probe;
    const std::jthread canceller([&] {
      probe.await_start();
      plait_cancel(session.token.get());
    });
    EXPECT_REJECTS(
        read(blocking ? session.call("one", {probe.input()})
                      : session.start("one", {probe.input()})),
        R"([7] the call of "one" was cancelled while left was running dispatch "counting")");
    const int64_t at_the_end = probe.count();
    Probe next(3);
    plain.call("one", {next.input()});
    EXPECT_EQ(next.count(), 3);
    EXPECT_EQ(probe.count(), at_the_end);
  }
}

TEST_P(Cancelling, ATimeoutStopsAKernelOrALoopOfBytecode) {
  const Session hasty = plain.with(2 * kMillisecond);
  Probe probe;
  EXPECT_REJECTS(hasty.call("one", {probe.input()}),
                 R"([6] the call of "one" timed out after 2 ms)");
  EXPECT_REJECTS(read(hasty.start("one", {probe.input()})), "timed out after 2 ms");
  EXPECT_REJECTS(hasty.call("spin", {}), R"([6] the call of "spin" timed out)");
  EXPECT_REJECTS(read(hasty.start("spin", {})), R"([6] the call of "spin" timed out)");
}

TEST_P(Cancelling, EndlessBytecodeHoldsUpNeitherItsCallerNorOtherCalls) {
  const Session other = plain.with(0, cancel_token());
  const Tensor first = session.start("spin", {});
  const Tensor second = other.start("spin", {});
  EXPECT_REJECTS(read(plain.with(kMillisecond).start("spin", {})), "timed out");
  plait_cancel(other.token.get());
  EXPECT_REJECTS(read(second), "was cancelled while the host was running bytecode");
  plait_cancel(token.get());
  EXPECT_REJECTS(read(first), "was cancelled");
}

TEST_P(Cancelling, ATokenThatIsCancelledAlreadyLetsNothingRun) {
  plait_cancel(token.get());
  Probe probe(1);
  const Semaphore done = semaphore();
  EXPECT_REJECTS(session.call("one", {probe.input()}), R"([7] the call of "one" was cancelled)");
  session.start("one", {probe.input()}, {}, {done});
  EXPECT_REJECTS(wait(done, 1), "[7] ");
  EXPECT_EQ(probe.count(), 0);
}

TEST_P(Cancelling, SaysWhatWasAwaitedAndSparesOtherCalls) {
  const Session example(example_module(), {GetParam(), GetParam()});
  const Semaphore go = semaphore();
  const Tensor one = tensor({1});
  const Tensor shaped = example.start("add", {one, one}, {go});
  const Tensor shapeless = example.start("repeat", {one}, {go});
  const Session hasty = example.with(kMillisecond);
  for (const Tensor& input : {shaped, shapeless}) {
    EXPECT_REJECTS(hasty.call("same", {input}), R"(while waiting for input 0 "x", the result of)");
    EXPECT_REJECTS(read(hasty.start("main", {input, input})), R"(waiting for input 0 "x")");
  }
  for (const char* function : {"same", "repeat"}) {
    const Tensor result = example.with(0, token).start(function, {one}, {go});
    plait_cancel(token.get());
    EXPECT_REJECTS(read(example.start("same", {result})), "while waiting for its wait fence");
    token = cancel_token();
  }
  signal(go, 1);
  EXPECT_THAT(read(shaped), ElementsAre(2));
  EXPECT_THAT(read(shapeless), ElementsAre(7, 7));
}

TEST_P(Cancelling, ACallThatRacesItsTimeoutIsRightOrReported) {
  const Session example(example_module(), {GetParam(), GetParam()});
  const auto race = [&](bool blocking) {
    for (int64_t timeout = 1; timeout < 400'000; timeout += 2'000) {
      const Session hasty = example.with(timeout, token);
      const Integers elements = {1, 2};
      const std::vector inputs = {borrow(elements), borrow(elements)};
      try {
        EXPECT_THAT(read(blocking ? hasty.call("main", inputs) : hasty.start("main", inputs)),
                    ElementsAre(3, 6));
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::kDeadlineExceeded) << error.what();
      }
    }
  };
  const std::jthread other(race, true);
  race(false);
}

TEST(Cancellation, ReachesEveryDeviceAndWorkThatWaitsForAQueue) {
  const Session plain = endless_session();
  const Session running = plain.with(0, cancel_token()), queued = plain.with(0, cancel_token());
  Probe left, right, behind(1);
  const Tensor first = running.start("both", {left.input(), right.input()});
  left.await_start();
  right.await_start();
  const Tensor second = queued.start("one", {behind.input()});
  plait_cancel(queued.token.get());
  EXPECT_REJECTS(read(second), "while left was busy with other work");
  plait_cancel(running.token.get());
  EXPECT_REJECTS(read(first), R"(left was running dispatch "counting" and right was running)");
  EXPECT_EQ(behind.count(), 0);
}

TEST(Cancellation, ATimeoutMayEndTheLastUseOfAContext) {
  Probe probe;
  const Probe idle(0);
  const Semaphore never = semaphore();
  const Tensor far = endless_session().with(PLAIT_FOREVER).start("one", {idle.input()}, {never});
  const Tensor near = endless_session().with(20 * kMillisecond).start("one", {probe.input()});
  EXPECT_REJECTS(read(near), "[6] ");
  check(plait_semaphore_fail(never.get(), PLAIT_INTERNAL, "its own cause"));
  EXPECT_REJECTS(read(far), "[10] its own cause");
}

TEST(Cancellation, AShortTimeoutOvertakesALongOne) {
  const Session session(example_module());
  const Semaphore go = semaphore();
  const Tensor patient = session.with(3'600'000 * kMillisecond).start("same", {tensor({1})}, {go});
  EXPECT_REJECTS(read(session.with(kMillisecond).start("same", {tensor({1})}, {go})), "[6] ");
  signal(go, 1);
  EXPECT_THAT(read(patient), ElementsAre(1));
}

TEST(Cancellation, StopsTheLoadingOfAContext) {
  const Module module = load(tensor_module("initializer @setup() {\n^top:\njump ^top\n}"));
  const Token token = cancel_token();
  const std::jthread canceller([&] { plait_cancel(token.get()); });
  EXPECT_REJECTS(create_context(module, {}, {.cancel_token = token.get()}),
                 "[7] the loading of the context was cancelled");
}

TEST(Cancellation, RefusesANegativeTimeout) {
  const Session session(example_module());
  plait_tensor* output = nullptr;
  const plait_call call = {sizeof call, find(session.module, "thread"), 0, nullptr, 1, &output, -1};
  EXPECT_REJECTS(check(plait_invoke(session.context.get(), &call)), "[1] the timeout is negative");
  EXPECT_REJECTS(check(plait_invoke_async(session.context.get(), &call, {}, {})), "is negative");
}

// The first request never leaves the second device, so whatever else happens overlaps with it.
TEST(Overlap, TheFirstDeviceTakesLaterRequestsWhileTheSecondWorks) {
  const Session plain = endless_session();
  const Session stuck = plain.with(0, cancel_token());
  Probe early(1), endless;
  const Tensor first = stuck.start("stages", {early.input(), endless.input()});
  endless.await_start();
  Probe lefts[] = {Probe(1), Probe(1)}, rights[] = {Probe(1), Probe(1)};
  const Tensor second = plain.start("stages", {lefts[0].input(), rights[0].input()});
  const Tensor third = plain.start("stages", {lefts[1].input(), rights[1].input()});
  for (Probe& probe : lefts) probe.await_start();
  EXPECT_EQ(rights[0].count() + rights[1].count(), 0);
  plait_cancel(stuck.token.get());
  EXPECT_REJECTS(read(first), R"(while right was running dispatch "counting")");
  read(second);
  read(third);
  EXPECT_EQ(rights[0].count() + rights[1].count(), 2);
}

}  // namespace
}  // namespace plait::client
