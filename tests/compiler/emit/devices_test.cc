// Programs that cross between devices, compiled and run.
#include <gtest/gtest.h>

#include <numeric>

#include "tests/base/rejects.h"
#include "tests/compiler/emit/loaded_program.h"
#include "tests/compiler/random_program.h"
#include "tests/compiler/schedule/programs.h"

namespace plait::compiler {
namespace {

using Results = std::vector<std::vector<double>>;

const Specs kThreeDevices(3, "cpu,threads=1,memory=private");

vm::ModuleImage compile_for_three(const std::string& statements) {
  return compile(program_of(statements), options_for(kThreeDevices));
}

Results all_elements(const std::vector<ir::Tensor>& tensors) {
  Results results;
  for (const ir::Tensor& tensor : tensors) results.push_back(values_of(tensor));
  return results;
}

// With every transfer a copy, with none, and with some.
void expect_results(const vm::ModuleImage& image, const std::vector<ir::Tensor>& inputs,
                    const Results& expected) {
  const char* shared = "cpu,memory=shared";
  for (const Specs& bindings : {Specs(), Specs(3, shared), Specs{"cpu", shared, "cpu,threads=0"}}) {
    EXPECT_EQ(all_elements(LoadedProgram(image, bindings).call(inputs)), expected);
  }
}

int count_steps(const vm::ModuleImage& image, std::string_view kind) {
  return std::ranges::count(image.contents.program->signatures[0]->steps, kind,
                            &schema::StepT::kind);
}

const Results kLadderResults = {{-117, -425, -925, -1617}, {22, 42, 62, 82}};

TEST(Devices, TheCrossedLadderRunsInFourPartitions) {
  for (const char* extent : {"4", "n"}) {
    const vm::ModuleImage image = compile_for_three(crossed_ladder(extent));
    EXPECT_LE(count_steps(image, "execute"), 4);
    expect_results(image, {floats({1, 2, 3, 4}), floats({10, 20, 30, 40})}, kLadderResults);
  }
}

// Of destinations, in the program as it is scheduled.
int count_copies(const std::string& statements, const Options& options) {
  std::vector<std::string> passes;
  for (const PassInfo& pass : list_passes()) passes.emplace_back(pass.name);
  const std::string text = run_passes(program_of(statements), passes, options);
  const std::vector<ir::Op> ops = ir::parse_program(text, "scheduled.pir").functions[0].ops;
  return std::ranges::count_if(ops, [](const ir::Op& op) { return op.name.ends_with(".copy"); });
}

// Each device writes over a value that the other reads.
TEST(Devices, TheCrossedLadderRunsInPlace) {
  const std::string text = R"(
    %x = input f32[n]
    %y = input f32[n]
    %a0 = compute f32[n] (i) 2.0 * %x[i] on 0
    %b0 = compute f32[n] (i) %y[i] + 1.0 on 1
    %a1 = update %a0 parallel(i < n) set [i] = current(i) + %b0[i] on 0
    %b1 = compute f32[n] (i) %a0[i] - %b0[i] on 1
    %a2 = compute f32[n] (i) %a1[i] * %b1[i] on 0
    %b2 = update %b1 parallel(i < n) set [i] = %a1[i] - current(i) on 1
    return %a2, %b2)";
  EXPECT_EQ(count_copies(text, options_for(kThreeDevices)), 0);
  const vm::ModuleImage image = compile_for_three(text);
  EXPECT_LE(count_steps(image, "execute"), 4);
  expect_results(image, {floats({1, 2, 3, 4}), floats({10, 20, 30, 40})}, kLadderResults);
}

TEST(Devices, ACallersInputIsNeverWritten) {
  const ir::Tensor input = floats({1, 2, 3});
  expect_results(compile_for_three("%x = input f32[n] %y = update %x set [0] = 9 return %y"),
                 {input}, {{9, 2, 3}});
  EXPECT_EQ(values_of(input), (std::vector<double>{1, 2, 3}));
}

TEST(Devices, NothingIsReadBeforeTheWaitFenceAndAllIsDoneAtTheSignal) {
  plait_semaphore* semaphore = nullptr;
  tools::check(plait_semaphore_create(0, &semaphore));
  const plait_timepoint before = {semaphore, 1};
  const plait_timepoint after = {semaphore, 2};
  LoadedProgram program(compile_for_three(crossed_ladder("n")));
  const std::vector<ir::Tensor> inputs = {floats({1, 2, 3, 4}), floats({0, 0, 0, 0})};
  program.start(inputs, {1, &before}, {1, &after});
  EXPECT_THROW(tools::check(plait_fence_wait({1, &after}, 20'000'000)), Error);

  overwrite(inputs[1], {10, 20, 30, 40});
  tools::check(plait_semaphore_signal(semaphore, 1));
  tools::check(plait_fence_wait({1, &after}, 60'000'000'000));
  EXPECT_EQ(all_elements(program.finish()), kLadderResults);
  plait_semaphore_release(semaphore);
}

TEST(Devices, ASidePathRejoinsTwice) {
  expect_results(compile_for_three(R"(
    %x = input f32[4]
    %base = compute f32[4] (i) %x[i] + 1.0 on 0
    %mid = compute f32[4] (i) %x[i] * %base[i] on 1
    %join = compute f32[4] (i) %base[i] + %mid[i] on 0
    %u = compute f32[4] (i) %mid[i] - 1.0 on 1
    %t = compute f32[4] (i) 2.0 * %join[i] + %base[i] on 0
    %v = compute f32[4] (i) 3.0 * %u[i] on 1
    %y = compute f32[4] (i) %t[i] + %v[i] on 0
    return %y)"),
                 {floats({1, 2, 3, 4})}, {{13, 36, 69, 112}});
}

TEST(Devices, AValueGoesOutAndStraightBack) {
  std::string text = "%x0 = input f32[n]";
  for (int round = 0; round < 3; ++round) {
    text += fmt::format(R"(
      %once{0} = compute f32[n] (i) %x{0}[i] on 0
      %twice{0} = compute f32[n] (i) %once{0}[i] on 0
      %away{0} = compute f32[n] (i) %x{0}[i] on {2}
      %back{0} = compute f32[n] (i) %away{0}[i] on 0
      %x{1} = compute f32[n] (i) %twice{0}[i] + %back{0}[i]
    )",
                        round, round + 1, 1 + round % 2);
  }
  expect_results(compile_for_three(text + "return %x3"), {floats({1, 2, 3})}, {{8, 16, 24}});
}

TEST(Devices, AResultStaysWhereItWasMade) {
  const vm::ModuleImage image = compile_for_three(R"(
    %x = input f32[2, 2]
    %a = compute f32[2, 2] (i, j) sum(k < 2) %x[i, k] * %x[k, j] on 0
    %b = compute f32[2, 2] (i, j) sum(k < 2) %a[i, k] * %a[k, j] on 1
    return %b)");
  EXPECT_EQ(count_steps(image, "transfer"), 2);
  expect_results(image, {ir::tensor_of(ElementType::kF32, {2, 2}, {1, 2, 3, 4})},
                 {{199, 290, 435, 634}});
}

TEST(Devices, AConstantThatTwoReadIsStoredOnce) {
  const vm::ModuleImage image = compile_for_three(R"(
    %x = input f32[4]
    %k = constant f32[4] [1, 2, 3, 4]
    %a = compute f32[4] (i) %x[i] + %k[i] on 0
    %b = compute f32[4] (i) %a[i] * %k[i] on 1
    %c = compute f32[4] (i) %b[i] + %k[i] on 0
    return %c)");
  EXPECT_EQ(image.contents.segments.size(), 2);  // The other holds the kernels.
  expect_results(image, {floats({1, 1, 1, 1})}, {{3, 8, 15, 24}});
}

TEST(Devices, TwoHundredStagesShareOneConstant) {
  std::string text = "%v0 = input f32[4]\n%k = constant f32[4] [1, 2, 3, 4]\n";
  for (int stage = 0; stage < 200; ++stage) {
    text += fmt::format("%v{} = compute f32[4] (i) %v{}[i] + %k[i] on {}\n", stage + 1, stage,
                        stage % 2);
  }
  const vm::ModuleImage image = compile_for_three(text + "return %v200");
  EXPECT_EQ(image.contents.segments.size(), 2);
  EXPECT_EQ(count_steps(image, "execute"), 200);
  EXPECT_EQ(count_steps(image, "transfer"), 200);  // The input and each result, but never `k`.
  expect_results(image, {floats({1, 1, 1, 1})}, {{201, 401, 601, 801}});
}

// Each tile is a product of two slices, and is written in place.
TEST(Devices, TilesOfOneResultComeFromAnyNumberOfDevices) {
  std::string text = R"(
    %a = input f32[128, 64]
    %b = input f32[64, 128]
    %r0 = compute f32[128, 128] (i, j) -%a[i, 0] on 0)";
  for (int tile = 0; tile < 4; ++tile) {
    text += fmt::format(R"(
      %t{0} = compute f32[64, 64] (i, j) sum(k < 64) %a[{2} + i, k] * %b[k, {3} + j] on {0}
      %r{1} = update %r{0} parallel(i < 64, j < 64) set [{2} + i, {3} + j] = %t{0}[i, j] on {0})",
                        tile, tile + 1, tile / 2 * 64, tile % 2 * 64);
  }
  text += "\nreturn %r4";
  const auto filled = [](int64_t rows, int64_t columns, double value) {
    return ir::tensor_of(ElementType::kF32, {rows, columns}, std::vector(rows * columns, value));
  };
  for (int count = 1; count <= 8; ++count) {
    Options options = options_for(Specs(count, "cpu,threads=1,memory=private"));
    const vm::ModuleImage image = compile(program_of(text), options);
    for (const Specs& bindings : {Specs(), Specs(count, "cpu,threads=1,memory=shared")}) {
      LoadedProgram program(image, bindings);
      EXPECT_EQ(all_elements(program.call({filled(128, 64, 1), filled(64, 128, 1)})),
                all_elements({filled(128, 128, 64)}))
          << count << " devices";
    }
    EXPECT_EQ(count_copies(text, options), 0);
    options.copy_before_write = true;
    EXPECT_EQ(count_copies(text, options), 4);
  }
}

TEST(Devices, EmptyTensorsCrossToo) {
  expect_results(compile_for_three(crossed_ladder("n")), {floats({}), floats({})}, {{}, {}});
}

TEST(Devices, ALateReaderStillSeesItsOperand) {
  expect_results(compile_for_three(kDelayedReader), {ir::tensor_of(ElementType::kF32, {}, {1})},
                 {{1024}, {7168}});
}

// Whatever device 1 does is held up, its copy of `ones` included, while device 0 goes on. It is a
// dispatch without inputs that could take the place of `ones`.
TEST(Devices, ADelayedCopyStillSeesItsSource) {
  const vm::ModuleImage image = compile_for_three(R"(
    symbol n in 1..8
    %x = input f32[n]
    %ones = compute f32[1024] (i) %x[0] on 0
    %total = compute f32[] () sum(k < 1024) %ones[k] on 1
    %sevens = compute f32[1024] (i) f32(7 * n) on 0
    %other = compute f32[] () sum(k < 1024) %sevens[k] on 2
    return %total, %other)");
  for (const char* late : {"cpu,shuffle=1", "cpu,shuffle=2,memory=shared"}) {
    LoadedProgram program(image, {"cpu,memory=shared", late, "cpu"});
    for (int call = 0; call < 8; ++call) {
      EXPECT_EQ(all_elements(program.call({floats({1})})), (Results{{1024}, {7168}}));
    }
  }
}

TEST(Devices, AFailureReachesTheCallerThroughAnotherDevice) {
  LoadedProgram program(compile_for_three(R"(
    %x = input f32[n]
    %a = compute f32[n] (i) if(%x[i] < 0.0, fail(f32, "a negative element"), %x[i]) on 0
    %b = compute f32[n] (i) %a[i] + 1.0 on 1
    return %b)"));
  EXPECT_REJECTS(program.call({floats({1, -1})}), "a negative element");
  EXPECT_EQ(all_elements(program.call({floats({1, 2})})), (Results{{2, 3}}));
}

void expect_same_as_the_interpreter(const ir::RandomProgram& random, int count, uint64_t seed) {
  Options options =
      options_for(Specs(count, seed % 3 == 0 ? "cpu,threads=1" : "cpu,threads=1,memory=private"));
  options.placement = {Placement::Strategy::kRandom, seed};
  LoadedProgram program(compile(random.program, options));
  for (const std::vector<ir::Tensor>& inputs : random.calls) {
    const std::vector<ir::Tensor> expected = ir::interpret(random.program.functions[0], inputs);
    EXPECT_EQ(first_difference(expected, program.call(inputs), random.tolerances), "")
        << "seed " << seed << ", call " << &inputs - random.calls.data();
  }
}

TEST(Devices, RandomDataflowMatchesTheInterpreter) {
  const auto counting = [](const std::vector<int64_t>& shape) {
    std::vector<double> values(std::reduce(shape.begin(), shape.end(), 1, std::multiplies()));
    std::iota(values.begin(), values.end(), 1);
    return ir::tensor_of(ElementType::kI32, shape, values);
  };
  for (uint64_t seed = 0; seed < 16; ++seed) {
    const int count = static_cast<int>(1 + seed % 4);
    ir::RandomProgram random = {program_of(random_dataflow(seed, 24, count, seed >= 8))};
    for (const auto& [m, n] : {std::pair(5, 3), {1, 40}, {70, 1}, {0, 2}, {3, 0}}) {
      random.calls.push_back({counting({m, n}), counting({n})});
    }
    random.tolerances.resize(random.program.functions[0].outputs.size());
    expect_same_as_the_interpreter(random, count, seed);
  }
}

TEST(Devices, RandomModelsMatchTheInterpreter) {
  for (uint64_t seed = 0; seed < 16; ++seed) {
    expect_same_as_the_interpreter(ir::random_program(seed), static_cast<int>(2 + seed % 3), seed);
  }
}

}  // namespace
}  // namespace plait::compiler
