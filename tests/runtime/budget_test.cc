// Calls that together would pass a device's budget.
#include "tests/runtime/example.h"

namespace plait {
namespace {

using namespace std::chrono_literals;

const ContextOptions kOneMebibyte = {{"cpu", "cpu,budget=1MiB"}};

// Each call of "hold" takes more than half of the budget.
class Budget : public testing::Test {
 protected:
  Tensor start_endless() const {
    return bound.start("hold", {none}, {}, {}, {.cancel_token = token});
  }

  const Bound bound{client::holding_module(), kOneMebibyte};
  const Tensor none{Numbers()}, one{Numbers{1}};
  const CancelToken token;
};

TEST_F(Budget, CallsWaitForRoomInsteadOfFailing) {
  const Tensor endless = start_endless();
  std::vector<Tensor> waiting(20);
  for (Tensor& result : waiting) result = bound.start("hold", {one});
  token.cancel();
  EXPECT_EQ(numbers_of(bound.call("hold", {one})), Numbers{1});
  for (const Tensor& result : waiting) EXPECT_EQ(numbers_of(result), Numbers{1});
  EXPECT_LE(plait_context_peak_bytes(bound.context, 1), 1 << 20);
}

TEST_F(Budget, AWaitForRoomCanBeEndedAnywhereInTheLine) {
  const Tensor endless = start_endless();
  const CancelToken early, late;
  const Tensor first = bound.start("hold", {one}, {}, {}, {.cancel_token = early});
  const Tensor second = bound.start("hold", {one}, {}, {}, {.cancel_token = late});
  const Tensor third = bound.start("hold", {one});
  late.cancel();
  EXPECT_FAILS(second.read(), PLAIT_CANCELLED, "waiting for earlier calls to leave room");
  early.cancel();
  EXPECT_FAILS(first.read(), PLAIT_CANCELLED, "waiting for earlier calls to leave room");
  EXPECT_FAILS(bound.call("hold", {one}, {.timeout = 1ms}), PLAIT_DEADLINE_EXCEEDED, "timed out");
  token.cancel();
  EXPECT_EQ(numbers_of(third), Numbers{1});
}

TEST_F(Budget, ACallThatWaitsForAFenceHoldsNobodyUp) {
  const Semaphore go;
  const Tensor later = bound.start("hold", {one}, go.at(1));
  EXPECT_EQ(numbers_of(bound.call("hold", {one})), Numbers{1});
  go.signal(1);
  EXPECT_EQ(numbers_of(later), Numbers{1});
}

TEST_F(Budget, NoCallWaitsForTheApplicationsTensors) {
  Tensor kept = bound.context.allocate(1, PLAIT_U8, {600 << 10});
  EXPECT_FAILS(bound.call("hold", {one}), PLAIT_RESOURCE_EXHAUSTED, "budget");
  kept.reset();
  EXPECT_EQ(numbers_of(bound.call("hold", {one})), Numbers{1});
}

TEST(Budgets, LetStateGrowByLessThanDoubleIfThatIsAllThatFits) {
  const Bound bound(client::stateful_module(), {{"cpu,budget=1MiB", "cpu"}});
  const plait_global_info* const log = global_of(bound.module, "log");
  constexpr int64_t kLength = 50'000;  // Two copies fit in the budget, and three do not.
  bound.context.write_state(log, bound.context.copy_to(0, Tensor(Numbers(kLength, 5))));
  bound.call("append", {Tensor(Numbers{5})});
  EXPECT_EQ(numbers_of(bound.context.read_state(log)), Numbers(kLength + 1, 5));
}

TEST(Budgets, CountTheCopyOfAnInputThatIsConsumed) {
  vm::ModuleImage image = client::holding_module();
  schema::SignatureT& same = client::signature_of(image, "same");
  same.inputs[0]->consumed = true;
  same.symbols[0]->max = INT64_MAX;
  const Bound bound(image, kOneMebibyte);
  const Numbers elements(40'000, 3);
  const Tensor x = bound.context.copy_to(1, Tensor(elements));
  const CancelToken token;
  const Tensor endless = bound.start("hold", {Tensor(Numbers())}, {}, {}, {.cancel_token = token});
  const Tensor copy = bound.start("same", {x});
  token.cancel();
  EXPECT_EQ(numbers_of(copy), elements);
}

TEST(Budgets, CountScratchAndRefuseAtOnceWhatCouldNeverFit) {
  const Bound bound(client::example_module(R"(
    export @scratch(r.fence, r.x) -> rr {
      i.n = call @hal.tensor.dim, r.x, 0
      i.workgroups = select i.n, 1, 9223372036854775807
      r.buffer = call @hal.allocate, 1, 16
      r.code = call @hal.executable.load, 1, 0
      r.commands = call @hal.commands.create, 1
      call @hal.commands.dispatch, r.commands, r.code, "counting", 2, i.workgroups, 614400,  0, 0
      call @hal.commands.finish, r.commands
      r.fence = call @hal.execute, 1, -1, r.fence, r.commands, r.buffer
      return r.fence, r.x
    }
    export @huge(r.fence, r.x) -> rr {
      r.buffer = call @hal.allocate, 1, 2000000
      return r.fence, r.x
    })"),
                    kOneMebibyte);
  const Tensor none{Numbers()}, one{Numbers{1}};
  const CancelToken first, second;
  const Tensor endless = bound.start("scratch", {none}, {}, {}, {.cancel_token = first});
  const Tensor waiting = bound.start("scratch", {one}, {}, {}, {.cancel_token = second});
  EXPECT_FAILS(bound.call("huge", {one}), PLAIT_RESOURCE_EXHAUSTED, "budget");
  second.cancel();
  EXPECT_FAILS(waiting.read(), PLAIT_CANCELLED, "waiting for earlier calls to leave room");
  first.cancel();
  EXPECT_EQ(numbers_of(bound.call("scratch", {one})), Numbers{1});
}

}  // namespace
}  // namespace plait
