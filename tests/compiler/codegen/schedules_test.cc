// Random kernels under random legal schedules, against the interpreter. For a long sweep, set
// PLAIT_SEEDS=0:10000.
#include <gmock/gmock.h>

#include <set>

#include "compiler/codegen/cpu_target.h"
#include "compiler/ir/text.h"
#include "tests/compiler/codegen/random_kernel.h"
#include "tests/compiler/emit/loaded_program.h"
#include "tests/compiler/random.h"

namespace plait::compiler {
namespace {

// Changes two choices in three, and notes those in `log`. In a range, small values are the likely
// ones, since they make the most blocks and tails.
Chooser random_chooser(Random& random, std::string& log) {
  return [&](const Site& site) -> Policy {
    log += fmt::format("\n{} {}:", site.step, site.label);
    return [&](const Choice& choice) {
      if (random.one_in(3)) return choice.usual;
      int64_t value = random.pick(choice.legal);
      if (choice.is_range && !random.one_in(4)) {
        const int64_t least = choice.legal.front();
        value = random.between(least, std::min(choice.legal.back(), least << random.between(1, 8)));
      }
      log += fmt::format(" {}={}", choice.name, value);
      return value;
    };
  };
}

// On a CPU, seeds take turns at the instruction sets that this machine runs.
std::string device_for(const std::string& kind, Random& random) {
  const CpuTarget host = CpuTarget::select({});
  if (kind != "cpu" || host.architecture != "x86_64") return kind;
  if (random.one_in(3)) return kind;
  const std::string arch = random.pick<std::string>({"x86-64-v2", "x86-64-v3"});
  return "cpu,arch=" + std::min(arch, host.name);
}

class Schedules : public OnEachKind {};
PLAIT_TEST_ON_KINDS(Schedules, "cpu", "aarch64", "vulkan", "cuda");

TEST_P(Schedules, RandomOnesMatchTheInterpreter) {
  for (const int64_t seed : seeds(GetParam() == "cpu" ? 44 : 11)) {
    const ir::RandomProgram made = ir::random_kernel(seed);
    Random random(~seed);
    const std::string device = device_for(kind(), random);
    std::string log;
    Options options = options_for({device.c_str()});
    options.chooser = random_chooser(random, log);
    const auto check = [&] {
      LoadedProgram loaded(compile(made.program, options));
      for (const std::vector<ir::Tensor>& inputs : made.calls) {
        const std::string difference = first_difference(
            interpret(made.program.functions[0], inputs), loaded.call(inputs), made.tolerances);
        if (!difference.empty())
          reject("with the first input {}: {}", testing::PrintToString(inputs[0].shape),
                 difference);
      }
    };
    EXPECT_NO_THROW(check()) << "seed " << seed << ", " << device << log << "\n"
                             << to_string(made.program);
  }
}

// The keys of the sites that `statements` have.
std::set<std::string> keys_of(const std::string& statements) {
  std::set<std::string> keys;
  Options options;
  options.chooser = [&](const Site& site) {
    keys.insert(site.key());
    return Policy();
  };
  compile(ir::parse_program("function main {" + statements + " return %y }", "keys.pir"), options);
  return keys;
}

TEST(Sites, KeysFollowWhatIsComputedAndNotNames) {
  const auto keys = keys_of("%a = input f32[m, 9] %y = compute f32[m] (i) max(k < 9) %a[i, k]");
  EXPECT_EQ(keys, keys_of("%unused = input i8[3] %b = input f32[rows, 9] "
                          "%y = compute f32[rows] (r) max(c < 9) %b[r, c] from \"node\""));
  for (const char* other :
       {"%a = input f32[m, 9] %y = compute f32[m] (i) min(k < 9) %a[i, k]",
        "%a = input f64[m, 9] %y = compute f64[m] (i) max(k < 9) %a[i, k]",
        "%a = input f32[9, m] %y = compute f32[m] (i) max(k < 9) %a[k, i]",
        "%a = input f32[m, 10] %y = compute f32[m] (i) max(k < 10) %a[i, k]",
        "symbol m typical 2 %a = input f32[m, 9] %y = compute f32[m] (i) max(k < 9) %a[i, k]"}) {
    EXPECT_NE(keys, keys_of(other)) << other;
  }
}

TEST(Choices, TakeLegalAnswersAndNumberRepeatedNames) {
  const ir::Function function;
  const Chooser always_four = [](const Site&) { return [](const Choice&) { return 4; }; };
  Choices choices(always_four, {.function = function});
  EXPECT_EQ(choices.among("unroll", 1, {1, 2, 4}), 4);
  EXPECT_EQ(choices.among("unroll", 1, {}), 1);
  EXPECT_EQ(choices.among("unroll", 2, {1, 8}), 2);
  EXPECT_EQ(choices.within("share", 9, 1, 6), 4);
  EXPECT_THAT(choices.describe(),
              testing::ElementsAre("unroll=4 of 1, 2, 4; usually 1", "unroll.3=2 of 1, 2, 8",
                                   "share=4 of 1..9; usually 9"));
}

}  // namespace
}  // namespace plait::compiler
