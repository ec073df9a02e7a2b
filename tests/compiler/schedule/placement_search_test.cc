#include "compiler/schedule/placement_search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/schedule/cost_model.h"
#include "compiler/schedule/partition.h"
#include "tests/compiler/schedule/profiles.h"
#include "tests/compiler/schedule/programs.h"

namespace plait::compiler {
namespace {

// %NAME1 to %NAMEcount, each the product of the one before and a weight of its own, from %x.
std::string layers(const std::string& name, int count, int width, const std::string& first = "") {
  std::string text;
  for (int layer = 1; layer <= count; ++layer) {
    text += fmt::format(
        "%w{0}{1} = parameter f32[{2}, {2}]\n"
        "%{0}{1} = compute f32[{2}, {2}] (i, j) sum(k < {2}) %{3}[i, k] * %w{0}{1}[k, j] {4}\n",
        name, layer, width, layer == 1 ? "x" : name + std::to_string(layer - 1),
        layer == 1 ? first : "");
  }
  return text;
}

std::string tower(int count, int width, const std::string& first = "") {
  return fmt::format("%x = input f32[{0}, {0}]\n{1}return %a{2}", width,
                     layers("a", count, width, first), count);
}

std::string two_towers(int width, const std::string& first = "") {
  return fmt::format("%x = input f32[{0}, {0}]\n{1}{2}return %a3, %b3", width,
                     layers("a", 3, width, first), layers("b", 3, width));
}

struct Outcome {
  std::string digits;
  std::vector<Reason> reasons;
  Prediction prediction;
};

Outcome outcome_of(ir::Function function, const Profile& profile, const Goal& goal = {},
                   std::string_view how = "auto") {
  Outcome outcome = {.reasons = place(function, profile, Placement::parse(how), goal)};
  for (const ir::Op& op : function.ops) {
    if (op.runs_on_device()) outcome.digits += std::to_string(op.device.value());
  }
  outcome.prediction =
      predict(function, partition(function, static_cast<int>(profile.size())), profile);
  return outcome;
}

std::string chosen(const std::string& text, const std::vector<std::string>& specs,
                   const Goal& goal = {}) {
  return outcome_of(function_of(text), guessed(specs, 4), goal).digits;
}

TEST(BuiltInProfile, CpuDevicesShareTheCoresThatNoneNames) {
  const double core = guessed({"cpu"}, 1)[0].product_rate;
  const auto cores_of_first = [&](const std::vector<std::string>& specs) {
    return guessed(specs, 8)[0].product_rate / core;
  };
  EXPECT_DOUBLE_EQ(cores_of_first({"cpu", "cuda+cpu"}), 8);
  EXPECT_DOUBLE_EQ(cores_of_first({"cpu", "cpu+cuda"}), 4);
  EXPECT_DOUBLE_EQ(cores_of_first({"cpu", "cpu,cores=0-1"}), 6);
  EXPECT_DOUBLE_EQ(cores_of_first({"cpu,threads=3"}), 3);
  EXPECT_DOUBLE_EQ(cores_of_first({"cpu,threads=0"}), 1);
  EXPECT_DOUBLE_EQ(cores_of_first({"cpu,slow=4"}), 2);
  EXPECT_DOUBLE_EQ(cores_of_first({"cpu,cores=0-3", "cpu,cores=2-3"}), 3);
}

TEST(BuiltInProfile, SeesSoftwareDevicesOnlyForAModuleThatIsTiedToThisMachine) {
  const auto second_of = [](const char* first, const char* second) {
    const DeviceSpec devices[] = {DeviceSpec::parse(first), DeviceSpec::parse(second)};
    return built_in_profile(devices, [](const DeviceSpec&) { return true; })[1];
  };
  const double card = guessed({"vulkan"})[0].product_rate;
  EXPECT_LT(second_of("cpu", "vulkan").product_rate, card);
  EXPECT_FALSE(second_of("cpu", "vulkan+cpu").is_gpu);
  EXPECT_EQ(second_of("cpu,arch=x86-64-v3", "vulkan").product_rate, card);
  EXPECT_EQ(second_of("cuda", "vulkan").product_rate, card);
}

TEST(CostModel, AProductIsPaddedToTilesOrStreamedAsItsRowsDecide) {
  const auto demand_at = [](int rows) {
    const ir::Function function = function_of(fmt::format(R"(
      %x = input f32[{0}, 512]
      %w = parameter f32[512, 512]
      %y = compute f32[{0}, 512] (i, j) sum(k < 512) %x[i, k] * %w[k, j]
      return %y)",
                                                          rows));
    Sizes sizes = Sizes::typical();
    const Demand it(function, ir::dispatches_of(function)[0], sizes);
    constexpr double kRow = 2 * 512 * 512;
    return std::vector{it.products / kRow, it.large_tiles / kRow, it.small_tiles / kRow,
                       it.streamed};
  };
  EXPECT_EQ(demand_at(197), (std::vector<double>{197, 256, 0, 0}));
  EXPECT_EQ(demand_at(49), (std::vector<double>{49, 0, 64, 0}));
  EXPECT_EQ(demand_at(1), (std::vector<double>{1, 0, 0, 1 << 20}));
}

TEST(CostModel, AddsUpLaunchesComputeAndCopies) {
  DeviceProfile device = {.product_rate = 2000, .other_rate = 1e30, .bandwidth = 1e30};
  device.launch = 10;
  device.submit = 2;
  device.links.assign(2, {.latency = 1000, .bandwidth = 100});
  const ir::Function split = function_of(tower(2, 10, "on 1"));
  const Prediction crossing = predict(split, partition(split, 2), {device, device});
  EXPECT_EQ(crossing.dispatch_seconds, std::vector(2, 10.0 + 1));
  EXPECT_DOUBLE_EQ(crossing.latency, 13 + 1000 + 4 + 13);
  EXPECT_DOUBLE_EQ(crossing.seconds_per_request, 4 + 13);
}

TEST(CostModel, AGatherReadsOnlyItsRows) {
  const ir::Function function = function_of(R"(
    %table = parameter f32[100000, 8]
    %row = compute f32[8] (i) %table[5, i]
    return %row)");
  Sizes sizes = Sizes::typical();
  EXPECT_EQ(Demand(function, ir::dispatches_of(function)[0], sizes).bytes, 2 * 32);
}

TEST(AutoPlacement, KeepsToOneDeviceWhenThatIsFastest) {
  const Outcome chain = outcome_of(function_of(tower(4, 256)), guessed({"cpu", "cpu"}));
  EXPECT_EQ(chain.digits, "0000");
  EXPECT_EQ(chain.reasons, std::vector(4, Reason::kOneDevice));
  EXPECT_EQ(chosen(two_towers(4), {"cpu", "cpu"}), "000000");
  EXPECT_EQ(chosen(tower(4, 4), {"cpu", "cpu"}, {Objective::kThroughput}), "0000");
  EXPECT_EQ(chosen(tower(4, 64), {"cuda", "cpu", "vulkan"}), "1111");
  EXPECT_EQ(chosen(tower(4, 2048), {"cpu", "cuda+cpu"}), "1111");
}

TEST(AutoPlacement, BranchesRunSideBySide) {
  const ir::Function function = function_of(two_towers(256));
  const double alone = outcome_of(function, guessed({"cpu"}, 1)).prediction.latency;
  const Outcome spread = outcome_of(function, guessed({"cpu", "cpu,memory=private"}));
  EXPECT_TRUE(spread.digits == "000111" || spread.digits == "111000") << spread.digits;
  EXPECT_GT(alone / spread.prediction.latency, 1.8);
}

TEST(AutoPlacement, AFewMicrosecondsAreNotWorthASecondDevice) {
  const Profile profile = like_cpus(2);
  ir::Function function = function_of(two_towers(48));
  const Outcome outcome = outcome_of(function, profile);
  EXPECT_EQ(outcome.digits, "000000");
  assign(function, ir::dispatches_of(function), {0, 0, 0, 1, 1, 1});
  EXPECT_LT(predict(function, partition(function, 2), profile).latency,
            0.9 * outcome.prediction.latency);
}

TEST(AutoPlacement, StagesFollowTheDevicesSpeeds) {
  const std::vector<std::string> unlike = {"cpu,cores=0-2", "cpu,cores=3"};
  EXPECT_EQ(std::ranges::count(chosen(tower(8, 256), unlike, {Objective::kThroughput}), '0'), 6);
  EXPECT_EQ(chosen(tower(6, 256), {"cpu", "cpu"}, {Objective::kThroughput}), "000111");
  EXPECT_EQ(outcome_of(function_of(tower(8, 256)), guessed(unlike), {}, "pipeline").digits,
            "00001111");
}

TEST(AutoPlacement, PinsHoldAndTheRestIsStillPlacedWell) {
  const Outcome outcome = outcome_of(function_of(two_towers(256, "on 3")), guessed({"cpu", "cpu"}));
  EXPECT_EQ(outcome.digits, "111000");
  EXPECT_EQ(outcome.reasons[0], Reason::kPinned);
  EXPECT_EQ(chosen(tower(4, 2048, "on 0"), {"cpu", "cuda"}), "0111");
}

TEST(AutoPlacement, FillsTheFastDeviceUpToItsBudget) {
  constexpr double kWeight = 4 << 20;
  const Goal goal = {.budgets = {std::numeric_limits<double>::infinity(), 12 * kWeight}};
  const Outcome outcome = outcome_of(function_of(tower(16, 1024)), guessed({"cpu", "cuda"}), goal);
  const auto on_card = std::ranges::count(outcome.digits, '1');
  EXPECT_GE(on_card, 5);
  EXPECT_LE(on_card, 9);
  EXPECT_EQ(outcome.reasons[outcome.digits.find('0')], Reason::kBudget);
}

TEST(AutoPlacement, AFunctionsConstantsComeOutOfTheBudget) {
  const ir::Function function = function_of(tower(3, 16, "on 1"));
  Goal goal = {.budgets = {10000, 10000}};
  deduct_constants(function, guessed({"cpu", "cpu"}), goal);
  EXPECT_EQ(goal.budgets, (std::vector<double>{10000 - 2048, 10000 - 1024}));
}

// Products and elementwise work of many sizes, each reading one or two earlier values.
ir::Function random_graph(std::mt19937_64& random, int count) {
  std::string text = "%v0 = input f32[4096]\n";
  std::vector<bool> read(count + 1);
  for (int op = 1; op <= count; ++op) {
    const uint64_t a = random() % op;
    const uint64_t b = random() % 2 == 0 ? a : random() % op;
    read[a] = read[b] = true;
    const int extent = 4096 << random() % 6;
    const int depth = 16 << random() % 5;
    text += fmt::format("%v{} = compute f32[{}] (i) sum(k < {}) %v{}[k] {} %v{}[(i + k) % 4096]\n",
                        op, extent, depth, a, random() % 2 == 0 ? '*' : '-', b);
  }
  text += fmt::format("return %v{}", count);
  for (int op = 1; op < count; ++op) text += read[op] ? "" : fmt::format(", %v{}", op);
  return function_of(text);
}

Profile random_profile(std::mt19937_64& random, int device_count) {
  const auto between = [&](double least, double most) {
    return least * std::pow(most / least, static_cast<double>(random() % 1000) / 1000);
  };
  const auto link = [&] { return LinkProfile{between(1e-6, 5e-5), between(1e9, 3e10)}; };
  Profile profile(device_count);
  for (DeviceProfile& device : profile) {
    device = {.product_rate = between(2e10, 2e11),
              .other_rate = between(5e10, 5e11),
              .bandwidth = between(1e10, 1e11),
              .launch = between(1e-7, 1e-5),
              .submit = between(1e-6, 3e-5),
              .host = link()};
    device.stream_rate = device.bandwidth;
    for (int from = 0; from < device_count; ++from) device.links.push_back(link());
  }
  return profile;
}

// The least latency and the least time per request, of all placements.
Prediction exhaustive_optimum(ir::Function function, const Profile& profile) {
  const std::vector<ir::Dispatch> dispatches = ir::dispatches_of(function);
  const auto device_count = static_cast<int>(profile.size());
  Prediction best = {.latency = 1e30, .seconds_per_request = 1e30};
  for (Assignment devices(dispatches.size());;) {
    assign(function, dispatches, devices);
    const Prediction it = predict(function, partition(function, device_count), profile);
    best.latency = std::min(best.latency, it.latency);
    best.seconds_per_request = std::min(best.seconds_per_request, it.seconds_per_request);
    auto digit = devices.begin();
    for (; digit != devices.end() && ++*digit == device_count; ++digit) *digit = 0;
    if (digit == devices.end()) return best;
  }
}

TEST(AutoPlacement, IsWithinFivePercentOfTheOptimumOnAverage) {
  constexpr int kGraphs = 200;
  double latency = 0;
  double seconds_per_request = 0;
  for (int seed = 0; seed < kGraphs; ++seed) {
    std::mt19937_64 random(seed);
    const int device_count = 2 + seed % 2;
    const ir::Function function = random_graph(random, device_count == 2 ? 8 : 6);
    const Profile profile = random_profile(random, device_count);
    const Prediction best = exhaustive_optimum(function, profile);
    latency += outcome_of(function, profile).prediction.latency / best.latency;
    seconds_per_request +=
        outcome_of(function, profile, {Objective::kThroughput}).prediction.seconds_per_request /
        best.seconds_per_request;
  }
  RecordProperty("latency", std::to_string(latency / kGraphs));
  RecordProperty("seconds_per_request", std::to_string(seconds_per_request / kGraphs));
  EXPECT_LT(latency / kGraphs, 1.05);
  EXPECT_LT(seconds_per_request / kGraphs, 1.05);
}

TEST(AutoPlacement, BalancesAGraphTooLargeToRefine) {
  const Prediction prediction =
      outcome_of(function_of(tower(4000, 64)), guessed({"cpu", "cpu", "cpu", "cpu"}, 4),
                 {Objective::kThroughput})
          .prediction;
  EXPECT_GT(prediction.latency / prediction.seconds_per_request, 3.9);
}

}  // namespace
}  // namespace plait::compiler
