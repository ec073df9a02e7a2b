#include "compiler/schedule/memory_plan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/schedule/footprint.h"
#include "compiler/schedule/layout.h"
#include "compiler/schedule/partition.h"
#include "compiler/schedule/verify_schedule.h"
#include "tests/base/rejects.h"
#include "tests/compiler/schedule/programs.h"

namespace plait::compiler {
namespace {

std::string planned(const std::string& statements, int devices = 1) {
  const ir::Function function = function_of(statements);
  const Schedule schedule = partition(function, devices);
  const MemoryPlan plan = plan_memory(function, schedule);
  verify_schedule(function, schedule, plan);
  return "\n" + to_string(function, plan);
}

TEST(MemoryPlan, AChainAlternatesBetweenTwoPlaces) {
  EXPECT_EQ(planned(R"(
    %x = input f32[n, 32]
    %a = compute f32[n, 32] (i, j) -%x[i, j]
    %b = compute f32[n, 32] (i, j) -%a[i, j]
    %c = compute f32[n, 32] (i, j) -%b[i, j]
    %d = compute f32[n, 32] (i, j) -%c[i, j]
    %y = compute f32[n, 32] (i, j) -%d[i, j]
    return %y)"),
            R"(
arena on 0: 256*n bytes
  a at 0
  b at 128*n
  c at 0
  d at 128*n
)");
}

TEST(MemoryPlan, AnOffsetClearsWhicheverNeighbourIsLarger) {
  EXPECT_EQ(planned(R"(
    symbol n typical 8
    %x = input f32[n]
    %square = compute f32[n, n, 16] (i, j, k) %x[i]
    %small = compute f32[3] (i) sum(k < n) %square[k, k, i]
    %fixed = compute f32[512] (i) %small[0]
    %y = compute f32[] () %fixed[0]
    return %y)"),
            R"(
arena on 0: 64*max(n*n + 1, 33) bytes
  square at 0
  small at 64*max(n*n, 32)
  fixed at 0
)");
}

TEST(MemoryPlan, PrefersTheMemoryThatWasFreedLast) {
  const auto block = [](int first, int last) { return Block{64, 64, first, last}; };
  const std::vector<Block> blocks = {block(0, 3), block(1, 9), block(2, 4), block(5, 6)};
  const Layout layout = lay_out_blocks(blocks);
  EXPECT_EQ(layout.offsets[3], layout.offsets[2]);
  EXPECT_EQ(layout.bytes.as_integer(), 192);
}

TEST(MemoryPlan, MemoryThatAnotherDeviceReadsWaitsForThat) {
  EXPECT_EQ(planned(kDelayedReader, 2), R"(
arena on 0: 8192 bytes
  ones at 0
  sevens at 4096
arena on 1: 4096 bytes
  ones at 0
)");
}

TEST(MemoryPlan, ALongExchangeNeedsLittleMemory) {
  std::string text = "%v0 = input f32[n, 16]\n";
  for (int i = 1; i <= 200; ++i) {
    text += fmt::format("%v{} = compute f32[n, 16] (i, j) -%v{}[i, j] on {}\n", i, i - 1, i % 2);
  }
  EXPECT_THAT(planned(text + "return %v200", 2), testing::HasSubstr("arena on 0: 128*n bytes"));
}

TEST(MemoryPlan, ConstantsArePooledByTheirReaders) {
  EXPECT_EQ(planned(R"(
    %second = constant i8[1] [2]
    %first = precomputed i8[100] (i) i8(i)
    %both = constant i8[1] [3]
    %unused = constant i8[1] [4]
    %a = compute i8[] () %first[0] on 0
    %b = compute i8[] () %second[0] + %both[0] on 0
    %c = compute i8[] () %both[0] on 1
    return %a, %b, %c)",
                    2),
            R"(
arena on 0: 0 bytes
arena on 1: 0 bytes
constants on 0: 192 bytes
  first at 0
  second at 128
constants on 0, 1: 64 bytes
  both at 0
)");
}

TEST(MemoryPlan, RefusesSizesThatNoAddressReaches) {
  EXPECT_REJECTS(planned("%a = compute i8[2000000000, 2000000000] (i, j) i8(1) return %a"),
                 "\"a\" is too large");
}

TEST(MemoryPlan, BudgetsHoldAtUpperBounds) {
  const ir::Program program = program_of(R"(
    symbol n in 1..1024 typical 2
    %x = input f32[n]
    %w = precomputed f32[256] (i) f32(i)
    %wide = compute f32[n, 256] (i, j) %x[i] * %w[j]
    %y = compute f32[n] (i) sum(k < 256) %wide[i, k]
    return %y)");
  const Schedule schedule = partition(program.functions[0], 1);
  MemoryPlan plan = plan_memory(program.functions[0], schedule);
  const int64_t needed = 1024 + 1024 * 1024 + 2 * 4096;
  const auto peak = [&] { return peak_memory(program, {&schedule, 1}, {&plan, 1})[0].total(); };
  const auto explained = [&] { return explain_excess(program, {&schedule, 1}, {&plan, 1}, 0, 1); };
  EXPECT_EQ(peak(), needed);
  EXPECT_THAT(explained(), testing::HasSubstr("at n = 1024, but its budget is 1 B"));
  EXPECT_THAT(explained(),
              testing::HasSubstr(R"(the largest: "wide" (f32[n, 256], 1.0 MiB), "x")"));
  plan.scratch = {{64, program.functions[0].ops[0].type.bytes()}};
  EXPECT_EQ(peak(), needed + 4096);
  EXPECT_THAT(explained(), testing::HasSubstr("4.0 KiB of scratch"));
}

}  // namespace
}  // namespace plait::compiler
