#include "compiler/schedule/place.h"

#include <gtest/gtest.h>

#include "compiler/schedule/separate_outputs.h"
#include "tests/base/rejects.h"
#include "tests/compiler/schedule/profiles.h"
#include "tests/compiler/schedule/programs.h"

namespace plait::compiler {
namespace {

// A digit for each op that runs on a device.
std::string placed(const std::string& statements, int devices, std::string_view how = "pipeline") {
  ir::Function function = function_of(statements);
  place(function, like_cpus(devices), Placement::parse(how), {});
  std::string digits;
  for (const ir::Op& op : function.ops) {
    if (op.runs_on_device()) digits += std::to_string(op.device.value());
  }
  return digits;
}

// Each op has so many elements, and reads the one before.
std::string chain_of(const std::vector<int>& extents) {
  std::string text = "%v0 = input f32[1]\n";
  for (size_t i = 0; i < extents.size(); ++i) {
    text += fmt::format("%v{} = compute f32[{}] (i) %v{}[0] + 1.0\n", i + 1, extents[i], i);
  }
  return text + fmt::format("return %v{}", extents.size());
}

TEST(Place, StagesAreContiguousAndEqualInWork) {
  EXPECT_EQ(placed(chain_of({64, 64, 64, 64, 64, 64}), 1), "000000");
  EXPECT_EQ(placed(chain_of({64, 64, 64, 64, 64, 64}), 3), "001122");
  EXPECT_EQ(placed(chain_of({256, 64, 64, 64, 64}), 2), "01111");
  EXPECT_EQ(placed(chain_of({64, 64, 64, 64, 256}), 2), "00001");
}

TEST(Place, NoStageIsEmptyUnlessDispatchesRunOut) {
  EXPECT_EQ(placed(chain_of({1, 1, 100000}), 3), "012");
  EXPECT_EQ(placed(chain_of({100000, 1, 1}), 3), "012");
  EXPECT_EQ(placed(chain_of({8, 8}), 5), "01");
  EXPECT_EQ(placed(chain_of({}), 2), "");
}

TEST(Place, GivesUpALittleBalanceToMoveFewerBytes) {
  EXPECT_EQ(placed(chain_of({1000, 1000, 10, 1000, 990}), 2), "00011");
}

TEST(Place, KeepsADispatchWhole) {
  EXPECT_EQ(placed(R"(
    %x = input f32[8, 8]
    dispatch {
      %a = compute f32[8] (i) max(k < 8) %x[i, k]
      %b = compute f32[8] (i) sum(k < 8) %x[i, k] - %a[i]
      %c = compute f32[8, 8] (i, j) %x[i, j] / %b[i]
    }
    %d = compute f32[] () %c[0, 0]
    return %d)",
                   2),
            "0001");
}

constexpr const char* kPartlyPinned = R"(
    %x = input f32[8]
    %before = compute f32[8] (i) %x[i] + 1.0
    %first = compute f32[8] (i) %before[i] + 1.0 on 4
    %small = compute f32[] () %first[0] on 2
    %after = compute f32[8] (i) %first[i] + %small[]
    %apart = compute f32[8] (i) -%x[i]
    return %after, %apart)";

TEST(Place, OthersFollowTheirPinnedNeighbours) {
  EXPECT_EQ(placed(kPartlyPinned, 5), "44240");
  EXPECT_EQ(placed(kPartlyPinned, 3), "11210");
}

TEST(Place, PinsHoldAtRandomToo) {
  for (int seed = 0; seed < 10; ++seed) {
    EXPECT_EQ(placed(kPartlyPinned, 3, fmt::format("random:{}", seed)).substr(1, 2), "12");
  }
}

TEST(Place, ASeedAlwaysGivesTheSamePlacement) {
  const std::string chain = chain_of(std::vector(12, 4));
  EXPECT_EQ(placed(chain, 3, "random:1"), "200000202122");
  EXPECT_NE(placed(chain, 3, "random:2"), placed(chain, 3, "random:1"));
}

TEST(Place, ReadsItsFlag) {
  EXPECT_EQ(Placement::parse("random:18446744073709551615").to_string(),
            "random:18446744073709551615");
  for (const char* text : {"", "random", "random:", "random:-1", "random:1.5", "pipelined"}) {
    EXPECT_REJECTS(Placement::parse(text), "expected auto, pipeline or random:SEED");
  }
}

TEST(SeparateOutputs, CopiesInputsConstantsAndRepeats) {
  const std::string values = R"(
    %x = input f32[n]
    %c = constant f32[2] [1, 2]
    %y = compute f32[n] (i) -%x[i] on 1
  )";
  ir::Program program = program_of(values + R"(return %x as "p", %c as "q", %y, %y as "r")");
  separate_outputs(program.functions[0]);
  EXPECT_EQ(ir::to_string(program), ir::to_string(program_of(values + R"(
    %p = compute f32[n] (i) %x[i]
    %q = compute f32[2] (i) %c[i]
    %r = compute f32[n] (i) %y[i] on 1
    return %p, %q, %y, %r)")));
}

}  // namespace
}  // namespace plait::compiler
