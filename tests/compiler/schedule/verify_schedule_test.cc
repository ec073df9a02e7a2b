#include "compiler/schedule/verify_schedule.h"

#include <gtest/gtest.h>

#include "compiler/schedule/memory_plan.h"
#include "compiler/schedule/partition.h"
#include "compiler/schedule/place.h"
#include "compiler/schedule/separate_outputs.h"
#include "tests/base/rejects.h"
#include "tests/compiler/schedule/profiles.h"
#include "tests/compiler/schedule/programs.h"

namespace plait::compiler {
namespace {

struct Scheduled {
  Scheduled(const std::string& statements, int devices, uint64_t seed = 0)
      : function(function_of(statements)) {
    separate_outputs(function);
    place(function, like_cpus(devices), {Placement::Strategy::kRandom, seed}, {});
    schedule = partition(function, devices);
    plan = plan_memory(function, schedule);
  }

  void verify() const { verify_schedule(function, schedule, plan); }
  ir::Expr& offset(int device, std::string_view name) {
    const auto op = std::ranges::find(function.ops, name, &ir::Op::name);
    return plan.arenas[device].offsets.at(op - function.ops.begin());
  }

  ir::Function function;
  Schedule schedule;
  MemoryPlan plan;
};

Scheduled random_schedule(uint64_t seed, bool updates = false) {
  const int devices = static_cast<int>(1 + seed % 8);
  return {random_dataflow(seed, static_cast<int>(5 + seed % 41), devices, updates), devices, seed};
}

bool leads_to(const Schedule& schedule, int earlier, int later) {
  std::vector<bool> reached(later + 1);
  reached[later] = true;
  for (int step = later; step > earlier; --step) {
    for (const int wait : schedule.steps[step].waits)
      reached[wait] = reached[wait] || reached[step];
  }
  return reached[earlier];
}

TEST(VerifySchedule, AcceptsAnyPlacementOfRandomPrograms) {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    EXPECT_NO_THROW(random_schedule(seed, seed % 3 == 0).verify()) << "seed " << seed;
  }
}

TEST(VerifySchedule, NoWaitOfARandomScheduleCanBeDropped) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Scheduled it = random_schedule(seed, seed % 3 != 0);
    for (int step = 0; step < std::ssize(it.schedule.steps); ++step) {
      std::vector<int>& waits = it.schedule.steps[step].waits;
      for (const int wait : std::vector(waits)) {
        std::erase(waits, wait);
        EXPECT_FALSE(leads_to(it.schedule, wait, step)) << "seed " << seed;
        EXPECT_REJECTS(it.verify(), "bad schedule") << "seed " << seed;
        waits.push_back(wait);
      }
    }
  }
}

// Nothing but the update's wait ties `seen` to it.
constexpr const char* kReaderBeforeUpdate = R"(
  %x = input f32[n]
  %a = compute f32[n] (i) -%x[i] on 0
  %seen = compute f32[n] (i) -%a[i] on 1
  %b = update %a parallel(i < n) set [i] = 0 on 0
  %c = compute f32[n] (i) -%b[i] on 0
  %d = compute f32[n] (i) -%c[i] on 0
  %e = compute f32[n] (i) %d[i] + %b[i] on 0
  return %seen, %e)";

TEST(VerifySchedule, AnUpdateMustWaitForReadersOnOtherDevices) {
  Scheduled it(kReaderBeforeUpdate, 2);
  EXPECT_NO_THROW(it.verify());
  ASSERT_EQ(it.schedule.steps.back().waits, std::vector{3});
  it.schedule.steps.back().waits = {1};
  EXPECT_REJECTS(it.verify(), R"(step 4 may write "b" over "a", while step 2 is using that)");
  it.schedule.steps.back().waits = {2};
  EXPECT_REJECTS(it.verify(), R"(step 4 may write "b" over "a", while step 3 is using that)");
}

TEST(VerifySchedule, ADestinationKeepsItsMemoryWhileItsUpdateIsRead) {
  Scheduled it(kReaderBeforeUpdate, 2);
  it.offset(0, "d") = it.offset(0, "a");
  EXPECT_REJECTS(it.verify(), R"(may write "d" over "a")");
}

TEST(VerifySchedule, AChainThatIsReturnedCannotLieInAnArena) {
  Scheduled it(kReaderBeforeUpdate, 2);
  it.function.outputs.push_back({"b", 3});
  EXPECT_REJECTS(it.verify(), R"("a" cannot lie in the arena of device 0)");
}

TEST(VerifySchedule, WritesThatWereNotOrderedGetNoSchedule) {
  EXPECT_REJECTS(Scheduled("%x = input f32[2] %y = update %x set [0] = 0 return %y", 1),
                 R"("y" cannot write over its destination)");
}

TEST(VerifySchedule, NoResultOfARandomScheduleCanLieOnItsOperand) {
  int tried = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Scheduled it = random_schedule(seed);
    for (const ir::Dispatch& dispatch : it.schedule.dispatches) {
      auto& offsets = it.plan.arenas[device_of(it.function.ops[dispatch.ops[0]])].offsets;
      for (const ir::ValueId operand : dispatch.reads) {
        if (!offsets.contains(operand) || !offsets.contains(dispatch.ops[0])) continue;
        const ir::Expr original = std::exchange(offsets[dispatch.ops[0]], offsets[operand]);
        EXPECT_REJECTS(it.verify(), "bad schedule") << "seed " << seed;
        offsets[dispatch.ops[0]] = original;
        ++tried;
      }
    }
  }
  EXPECT_GT(tried, 500);
}

TEST(VerifySchedule, NamesWhatIsWrongWithTheSteps) {
  const auto verify_after = [](const std::function<void(std::vector<Step>&)>& damage) {
    Scheduled ladder(crossed_ladder("n"), 2);
    damage(ladder.schedule.steps);
    ladder.verify();
  };
  EXPECT_REJECTS(verify_after([](auto& steps) { steps.pop_back(); }), "\"b2\" never runs");
  EXPECT_REJECTS(verify_after([](auto& steps) { steps[1].dispatches.push_back(0); }),
                 "\"a0\" runs twice");
  EXPECT_REJECTS(verify_after([](auto& steps) { steps[9].device = 0; }),
                 "step 9 runs \"b2\" on device 0");
  EXPECT_REJECTS(verify_after([](auto& steps) { steps[1].waits = {4}; }), "which is not earlier");
  EXPECT_REJECTS(verify_after([](auto& steps) { steps[6].waits = {}; }),
                 "step 6 may read \"b1\" before step 4 has written it");
  EXPECT_REJECTS(verify_after([](auto& steps) { std::ranges::reverse(steps[4].dispatches); }),
                 "step 4 may read \"b0\" before step 4");
  EXPECT_REJECTS(verify_after([](auto& steps) { steps[2].device = 0; }),
                 "step 4 reads \"y\" on device 1, where it never arrives");
  EXPECT_REJECTS(verify_after([](auto& steps) { steps.push_back(steps[3]); }), "has it already");
}

TEST(VerifySchedule, ListingOrderDoesNotMakeReuseSafe) {
  Scheduled it(kDelayedReader, 2);
  it.offset(0, "sevens") = it.offset(0, "ones");
  EXPECT_REJECTS(it.verify(), "may write \"sevens\" over \"ones\" on device 0");
}

TEST(VerifySchedule, ATransferMayLeaveItsReaderWithTheOriginal) {
  Scheduled it(R"(
    %a = compute f32[16] (i) f32(i) on 0
    %b = compute f32[16] (i) -%a[i] on 1
    %c = compute f32[16] (i) -f32(i) on 2
    %d = compute f32[16] (i) -%c[i] on 0
    %e = compute f32[16] (i) -%d[i] on 0
    return %b, %e)",
               3);
  // Even if `d` waits for the transfer of `a`, it does not wait for `b`.
  it.schedule.steps = {{.device = 0, .dispatches = {0}},
                       {.kind = Step::Kind::kTransfer, .device = 1, .waits = {0}, .value = 0},
                       {.device = 1, .waits = {1}, .dispatches = {1}},
                       {.device = 2, .dispatches = {2}},
                       {.kind = Step::Kind::kTransfer, .device = 0, .waits = {3}, .value = 2},
                       {.device = 0, .waits = {1, 4}, .dispatches = {3, 4}}};
  it.plan = plan_memory(it.function, it.schedule);
  it.verify();
  it.offset(0, "d") = it.offset(0, "a");
  EXPECT_REJECTS(it.verify(), "over \"a\" on device 0, while step 2 is using that");
}

TEST(VerifySchedule, AnOffsetMustBeRightAtEveryShape) {
  Scheduled ladder(crossed_ladder("n"), 2);
  for (auto& [value, offset] : ladder.plan.arenas[0].offsets) offset = ir::typical_value(offset);
  EXPECT_REJECTS(ladder.verify(), "bad schedule");
}

TEST(VerifySchedule, EveryValueNeedsAlignedMemory) {
  Scheduled it(kDelayedReader, 2);
  it.offset(0, "ones") = 4;
  EXPECT_REJECTS(it.verify(), "\"ones\" does not fit at offset 4");
  it.plan.arenas[0].offsets.clear();
  EXPECT_REJECTS(it.verify(), "\"ones\" has no memory on device 0");

  Scheduled constant("%c = constant f32[2] [1, 2] return %c", 1);
  constant.plan.pools[0].devices.clear();
  EXPECT_REJECTS(constant.verify(), "\"c\" is not loaded on device 0");
}

}  // namespace
}  // namespace plait::compiler
