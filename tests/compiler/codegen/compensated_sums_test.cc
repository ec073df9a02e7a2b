// Sums of equal terms, whose rounding errors all have one sign, far above their typical length.
#include <limits>

#include "tests/compiler/codegen/kernel_test.h"

namespace plait::compiler {
namespace {

class LongSums : public OnEachKind {
 protected:
  // `statements` make %y of %x. Its first element is expected to be `terms` times that of %x.
  static void expect_sum(const std::string& statements, const std::vector<int64_t>& shape,
                         int64_t terms, double tolerance = 1e-5) {
    const ir::Program program =
        ir::parse_program("function main {" + statements + " return %y }", "sum.pir");
    LoadedProgram loaded(compile(program, options_for({kind()})));
    size_t count = 1;
    for (const int64_t extent : shape) count *= extent;
    std::vector<double> values(count, 0.1F);
    const auto sum = [&] {
      return ir::values_of(loaded.call({ir::tensor_of(ElementType::kF32, shape, values)})[0])[0];
    };
    EXPECT_NEAR(sum() / (values[0] * static_cast<double>(terms)), 1, tolerance) << statements;
    values[0] = std::numeric_limits<double>::infinity();
    EXPECT_EQ(sum(), values[0]) << statements;
  }
};
PLAIT_TEST_ON_KINDS(LongSums, "cpu", "vulkan");

TEST_P(LongSums, OverSeveralAxesOfWhichTheLastIsShort) {
  const std::string sum =
      "%x = input f32[n, m, p] %s = compute f32[m] (j) sum(i < n, k < p) %x[i, j, k] ";
  expect_sum(sum + "%y = compute f32[m] (j) %s[j]", {100'003, 2, 3}, 300'009);
  // A sum that is spread over its input again is not split.
  expect_sum(sum + "%y = compute f32[n, m, p] (i, j, k) max(%s[j], %x[i, j, k])", {100'003, 2, 3},
             300'009);
}

TEST_P(LongSums, AlongARowOrDownAColumnThatIsReadAgain) {
  expect_sum(R"(%x = input f32[m, n] %s = compute f32[m] (i) sum(j < n) %x[i, j]
      %y = compute f32[m, n] (i, j) max(%s[i], %x[i, j]))",
             {1, 3'000'001}, 3'000'001);
  expect_sum(R"(%x = input f32[n, m] %s = compute f32[m] (j) sum(i < n) %x[i, j]
      %y = compute f32[n, m] (i, j) max(%s[j], %x[i, j]))",
             {1'500'001, 2}, 1'500'001);
}

// A block of the depth is some thousands of terms, and the error is that of one block.
TEST_P(LongSums, InAMatrixProduct) {
  expect_sum(R"(%x = input f32[n, 7]
      %y = compute f32[7, 5] (i, j) sum(k < n) %x[k, i] * %x[k, j] then acc / 0.1)",
             {500'001, 7}, 500'001, 5e-5);
}

TEST(LongProducts, AreRightAtDepthsAroundASettling) {
  Options options;
  options.chooser = [](const Site&) {
    return [](const Choice& choice) { return choice.name == "block_depth" ? 1 : choice.usual; };
  };
  const ir::Program program = ir::parse_program(R"(function main {
      %a = input f32[m, k] %b = input f32[k, n]
      %y = compute f32[m, n] (i, j) sum(l < k) %a[i, l] * %b[l, j] return %y })",
                                                "product.pir");
  LoadedProgram loaded(compile(program, options));
  for (const int64_t depth : {63, 64, 65, 128, 150}) {
    const std::vector<ir::Tensor> inputs =
        noise_for(program.functions[0], {{"m", 13}, {"k", depth}, {"n", 70}});
    EXPECT_EQ(first_difference(interpret(program.functions[0], inputs), loaded.call(inputs),
                               std::array{1e-5}),
              "")
        << depth;
  }
}

}  // namespace
}  // namespace plait::compiler
