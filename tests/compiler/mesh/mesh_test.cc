#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "compiler/ir/interpreter.h"
#include "compiler/ir/text.h"
#include "compiler/ir/verifier.h"
#include "compiler/mesh/call_counts.h"
#include "compiler/mesh/mesh_search.h"
#include "compiler/passes/sharding/shard_program.h"
#include "tests/compiler/random.h"
#include "tests/compiler/random_program.h"
#include "tests/compiler/tensors.h"

namespace plait::compiler {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

// Only arithmetic takes time on these.
Profile devices_of_speeds(const std::vector<double>& speeds, LinkProfile link = {}) {
  Profile profile;
  for (const double speed : speeds) {
    profile.push_back({.product_rate = speed * 1e9,
                       .other_rate = speed * 1e10,
                       .stream_rate = speed * 1e9,
                       .bandwidth = speed * 1e11,
                       .links = std::vector(speeds.size(), link)});
  }
  return profile;
}

Goal latency_on(const Profile& profile) {
  return {.budgets = std::vector<double>(profile.size(), INFINITY)};
}

ir::Program program_of(std::string_view ops) {
  return ir::parse_program(fmt::format("function main {{\n{}\n}}", ops), "test.pir");
}

// Such as "q.1 scores.0", for each.
std::vector<std::string> texts_of(const ir::Function& function, std::span<const Division> list) {
  std::vector<std::string> texts;
  for (const Division& division : list) {
    std::vector<std::string> members;
    for (const Division::Member& it : division.members)
      members.push_back(fmt::format("{}.{}", function.ops[it.value].name, it.axis));
    texts.push_back(fmt::format("{} in {}", fmt::join(members, " "), division.units));
  }
  return texts;
}

// Eight heads of queries share two of keys and values.
constexpr std::string_view kAttention = R"(
  %x = input f32[n, 512]
  %wq = parameter f32[512, 512]
  %wk = parameter f32[512, 128]
  %wo = parameter f32[512, 512]
  %q = compute f32[n, 512] (i, j) sum(k < 512) %x[i, k] * %wq[k, j]
  %k = compute f32[n, 128] (i, j) sum(k < 512) %x[i, k] * %wk[k, j]
  %s = compute f32[8, n, n] (h, i, j) sum(d < 64) %q[i, 64*h + d] * %k[j, 64*(h // 4) + d]
  %a = compute f32[8, n, 64] (h, i, d) sum(j < n) %s[h, i, j] * %k[j, 64*(h // 4) + d]
  %y = compute f32[n, 512] (i, j) sum(k < 512) %a[k // 64, i, k % 64] * %wo[k, j]
  return %y
)";

constexpr std::string_view kFeedForward = R"(
  %x = input f32[1, 512]
  %w = parameter f32[512, 2048]
  %v = parameter f32[2048, 512]
  %up = compute f32[1, 2048] (i, j) sum(k < 512) %x[0, k] * %w[k, j]
  %on = compute f32[1, 2048] (i, j) max(%up[0, j], 0.0)
  %down = compute f32[1, 512] (i, j) sum(k < 2048) %on[0, k] * %v[k, j]
  return %down
)";

TEST(Divisions, HeadsRunFromColumnsToRowsInWholeGroups) {
  const ir::Program program = program_of(kAttention);
  const Divisions divisions{Workload(program.functions[0])};
  EXPECT_THAT(texts_of(program.functions[0], divisions.of_weights),
              Contains("q.1 k.1 s.0 a.0 y.2 in 2"));
}

TEST(Divisions, TokensThatAttendToEachOtherAreNotData) {
  const ir::Program program = program_of(kAttention);
  const Divisions divisions{Workload(program.functions[0])};
  EXPECT_THAT(texts_of(program.functions[0], divisions.of_data), ElementsAre("x.1 q.2 k.2 in 512"));
}

TEST(Divisions, RowsOfAConvolutionAreDataWithAHalo) {
  const ir::Program program = program_of(R"(
    %x = input f32[66]
    %w = parameter f32[3]
    %y = compute f32[64] (i) sum(k < 3) %x[i + k] * %w[k]
    return %y)");
  const Divisions divisions{Workload(program.functions[0])};
  ASSERT_THAT(texts_of(program.functions[0], divisions.of_data), ElementsAre("x.0 y.0 in 66"));
  EXPECT_FALSE(divisions.of_data[0].is_regular);
  EXPECT_TRUE(divisions.of_data[0].members[1].has_halo);
}

TEST(Divisions, AnExtentMayHoldAQuotient) {
  const ir::Program program = program_of(R"(
    symbol n in 0..1000
    %x = input f32[n]
    %y = compute f32[n // 2 + 1] (i) if(0 < i, %x[i + n // 2 - 1], 0.0)
    return %y)");
  const Divisions divisions{Workload(program.functions[0])};
  EXPECT_THAT(texts_of(program.functions[0], divisions.of_data), ElementsAre("x.0 y.0 in 65"));
}

TEST(Divisions, AHeadsOwnAxisIsNotTiedToColumnsWhereBatchAndHeadsAreMerged) {
  const ir::Program program = program_of(R"(
    %x = input f32[3, 512]
    %w = parameter f32[512, 512]
    %q = compute f32[3, 512] (i, j) sum(k < 512) %x[i, k] * %w[k, j]
    %s = compute f32[24] (h) sum(d < 64) exp(%q[h // 8, 64*(h % 8) + d])
    return %s)");
  const Divisions divisions{Workload(program.functions[0])};
  EXPECT_THAT(texts_of(program.functions[0], divisions.of_weights), ElementsAre("q.1 in 512"));
  EXPECT_THAT(texts_of(program.functions[0], divisions.of_data), Contains("x.0 q.0 s.0 in 3"));
}

TEST(CallCounts, FollowLoopsAndBranchesAndEndOnRecursion) {
  const ir::Program program = ir::parse_program(R"(
    function main {
      symbol n
      %x = input f32[n]
      call body() while 0 < n
      call leaf()
      call again(n)
      return %x
    }
    private function body {
      call leaf()
      return 0
    }
    private function leaf { return }
    private function again {
      symbol n
      arguments n
      call again(n) if 0 < n else stop
      return
    }
    private function stop {
      symbol n
      arguments n
      return
    })",
                                                "test.pir");
  EXPECT_THAT(call_counts(program), ElementsAre(1, 32, 33, 32, 32));
}

TEST(Sharing, DevicesFinishTogetherAsNearlyAsUnitsAllow) {
  const auto shares = [](int64_t units, std::vector<double> speeds) {
    return Sharing({.units = units}, speeds).shares;
  };
  EXPECT_THAT(shares(12, {1, 1}), ElementsAre(1, 1));
  EXPECT_THAT(shares(12, {3, 1}), ElementsAre(3, 1));
  EXPECT_THAT(shares(12, {1, 1, 1, 1, 1}), ElementsAre(3, 3, 2, 2, 2));
  EXPECT_THAT(shares(2, {1, 1, 1}), ElementsAre(1, 1, 0));
  EXPECT_THAT(shares(12, {1, 100}), ElementsAre(0, 1));
}

TEST(Meshes, TakeTheFastestDevicesInTheirOwnOrder) {
  std::vector<std::string> texts;
  for (const Mesh& mesh : meshes_over(std::vector{2.0, 1.0, 3.0}))
    texts.push_back(fmt::format("{} on {}", mesh.to_string(), fmt::join(mesh.devices, " ")));
  EXPECT_THAT(texts, ElementsAre("one device on 2", "weights split 2 ways on 0 2",
                                 "data split 2 ways on 0 2", "2 pipeline stages on 0 2",
                                 "weights split 3 ways on 0 1 2", "data split 3 ways on 0 1 2",
                                 "3 pipeline stages on 0 1 2"));
}

TEST(MeshSearch, SplitsColumnsInProportionToSpeedAndLeavesOutASlowDevice) {
  ir::Program program = program_of(kFeedForward);
  const Profile profile = devices_of_speeds({3, 0.001, 1});
  const std::vector<Proposal> proposals = MeshSearch(program, profile).propose(latency_on(profile));
  ASSERT_FALSE(proposals.empty());
  ASSERT_EQ(proposals[0].seeds[0].size(), 1);
  const auto& [value, sharding] = proposals[0].seeds[0][0];
  EXPECT_EQ(program.functions[0].ops[value].name, "up");
  EXPECT_EQ(sharding, (ir::Sharding{{{1, {3, 1}, 64}}, {0, 2}}));
}

TEST(MeshSearch, SplitsNothingOverSlowLinks) {
  const Profile profile = devices_of_speeds({1, 1}, {.latency = 1});
  EXPECT_THAT(MeshSearch(program_of(kFeedForward), profile).propose(latency_on(profile)),
              IsEmpty());
}

TEST(MeshSearch, SplitsOverSlowLinksWhatNoBudgetHolds) {
  const Profile profile = devices_of_speeds({1, 1, 1, 1}, {.latency = 1});
  const Goal goal = {.budgets = std::vector(4, 2.5 * (1 << 20))};
  EXPECT_THAT(MeshSearch(program_of(kFeedForward), profile).propose(goal), testing::Not(IsEmpty()));
}

TEST(MeshSearch, ChoosesForALoopsBodyOverWhatRunsOnce) {
  constexpr std::string_view kProgram = R"(
    function main {{
      %x = input f32[1, 512]
      call step(%x) {}
      %y = result f32[1, 512]
      return %y
    }}
    private function step {{
      %x = input f32[1, 512]
      call layer(%x)
      %y = result f32[1, 512]
      return {} %y
    }}
    function image {{
      %x = input f32[16777216]
      %y = compute f32[16777216] (i) exp(%x[i])
      return %y
    }}
    private function layer {{ {} }})";
  const Profile profile = devices_of_speeds({1, 1});
  const auto best_mesh = [&](std::string_view form, std::string_view goes_on) {
    const ir::Program program =
        ir::parse_program(fmt::format(kProgram, form, goes_on, kFeedForward), "test.pir");
    return MeshSearch(program, profile).propose(latency_on(profile)).at(0).mesh.to_string();
  };
  EXPECT_EQ(best_mesh("", ""), "data split 2 ways");
  EXPECT_EQ(best_mesh("while true", "0,"), "weights split 2 ways");
}

TEST(MeshSearch, LeavesAProgramWithAPinAsItIs) {
  ir::Program program = program_of(kFeedForward);
  program.functions[0].ops.back().device = 1;
  const Profile profile = devices_of_speeds({1, 1});
  EXPECT_THAT(MeshSearch(program, profile).propose(latency_on(profile)), IsEmpty());
}

TEST(MeshSearch, LeavesAProgramWithAShardedGlobalAsItIs) {
  ir::Program program = program_of(kFeedForward);
  const Profile profile = devices_of_speeds({1, 1});
  program.globals.push_back({.name = "cache", .type = {ElementType::kF32, {8}}});
  EXPECT_THAT(MeshSearch(program, profile).propose(latency_on(profile)), testing::Not(IsEmpty()));
  program.globals[0].sharding = {{{0, {1, 1}}}, {0, 1}};
  EXPECT_THAT(MeshSearch(program, profile).propose(latency_on(profile)), IsEmpty());
}

TEST(MeshSearch, RandomProgramsKeepTheirResultsOnEveryMesh) {
  const std::vector<double> speeds = {1, 1, 2, 1, 3, 1, 1, 1};
  const Profile profile = devices_of_speeds(speeds);
  const std::vector<Mesh> meshes = meshes_over(speeds);
  int split = 0;
  for (const int64_t seed : seeds(200)) {
    const ir::RandomProgram made = ir::random_program(seed);
    const ir::Function& whole = made.program.functions[0];
    if (std::ranges::any_of(whole.ops, [](const ir::Op& op) { return op.device.has_value(); }))
      continue;
    const Mesh& mesh = meshes[Random(seed).below(std::ssize(meshes))];
    const Workload workload(whole);
    const Arrangement arrangement =
        arrange(workload, Divisions(workload), mesh, profile, speeds, latency_on(profile));
    if (arrangement.seeds.empty()) continue;
    ++split;
    ir::Program pieces = made.program;
    Proposal{mesh, {arrangement.seeds}}.apply_to(pieces);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, to_string(pieces)));
    ASSERT_NO_THROW(ir::verify(pieces));
    shard_program(pieces, static_cast<int>(speeds.size()), {});
    for (const std::vector<ir::Tensor>& inputs : made.calls) {
      EXPECT_EQ(ir::first_difference(ir::interpret(whole, inputs),
                                     ir::interpret(pieces.functions[0], inputs), made.tolerances),
                "");
    }
  }
  EXPECT_GT(split, 0);
}

}  // namespace
}  // namespace plait::compiler
