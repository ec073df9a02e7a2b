// Narrow weights, bf16 arithmetic and products of bytes, on every device and instruction set.
#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "base/error.h"
#include "compiler/codegen/cpu_target.h"
#include "compiler/ir/text.h"
#include "tests/compiler/emit/loaded_program.h"

namespace plait::compiler {
namespace {

struct Precision {
  ElementType weights = ElementType::kF32;
  ElementType arithmetic = ElementType::kF32;
  // Of the largest result, against f32.
  double error = 0;
};
constexpr Precision kExact = {};
constexpr Precision kHalfWeights = {.weights = ElementType::kF16, .error = 5e-4};
constexpr Precision kByteWeights = {.weights = ElementType::kI8, .error = 1e-2};
constexpr Precision kBrainProducts = {.arithmetic = ElementType::kBF16, .error = 6e-3};

// Floats are in [-1, 1], bytes take all their values, and positions are below 100.
std::vector<ir::Tensor> inputs_of_extent(const ir::Function& function, int64_t dynamic) {
  std::mt19937 engine(1);
  std::vector<ir::Tensor> inputs;
  for (const ir::ValueId input : function.inputs()) {
    const auto& [element, extents] = function.ops[input].type;
    std::vector<int64_t> shape;
    size_t count = 1;
    for (const ir::Expr& extent : extents)
      count *= shape.emplace_back(extent.as_integer().value_or(dynamic));
    std::vector<double> values(count);
    for (double& value : values) {
      value = is_float(element) ? static_cast<double>(engine() % 2001) / 1000 - 1
              : size_of(element) > 1
                  ? static_cast<double>(engine() % 100)
                  : static_cast<double>(engine() % 256) - 128 * is_signed(element);
    }
    inputs.push_back(ir::tensor_of(element, shape, values));
  }
  return inputs;
}

class NarrowNumbers : public OnEachKind {
 protected:
  // `statements` define %y. Compiled code must match the rounded program closely, and that must be
  // near the original, but not the same unless `precision` is exact.
  static void expect_near(const Precision& precision, const std::string& statements,
                          const std::vector<int64_t>& extents = {1}) {
    const ir::Program program =
        ir::parse_program("function main {" + statements + " return %y }", "narrow.pir");
    const auto options_on = [&](const char* device) {
      Options options = options_for({device});
      options.weights = precision.weights;
      options.arithmetic = precision.arithmetic;
      return options;
    };
    const std::string text =
        run_passes(program, std::array<std::string, 1>{"narrow"}, options_on(kind()));
    EXPECT_EQ(text == ir::to_string(program), precision.error == 0) << statements;
    const ir::Program rounded = ir::parse_program(text, "rounded.pir");

    std::vector<std::vector<ir::Tensor>> inputs;
    std::vector<std::vector<ir::Tensor>> expected;
    for (const int64_t extent : extents) {
      inputs.push_back(inputs_of_extent(program.functions[0], extent));
      expected.push_back(interpret(rounded.functions[0], inputs.back()));
      EXPECT_EQ(first_difference(interpret(program.functions[0], inputs.back()), expected.back(),
                                 std::array{precision.error}),
                "");
    }
    Specs devices = {kind()};
    if (GetParam() == "cpu" && CpuTarget::select({}).has("avx2"))
      devices.insert(devices.end(), {"cpu,arch=x86-64-v2", "cpu,arch=x86-64-v3+aarch64"});
    for (const char* device : devices) {
      LoadedProgram loaded(compile(program, options_on(device)));
      for (size_t call = 0; call < extents.size(); ++call) {
        EXPECT_EQ(first_difference(expected[call], loaded.call(inputs[call]), std::array{1e-5}), "")
            << device << " at " << extents[call];
      }
    }
  }
};
PLAIT_TEST_ON_KINDS(NarrowNumbers, "cpu", "aarch64", "vulkan", "cuda");

// A matrix %w, and rows %x to multiply it with.
std::string product_with(int depth, int columns, const std::string& weight) {
  return fmt::format(R"(%x = input f32[m, {0}]
      %w = precomputed f32[{0}, {1}] (k, j) let noise = sin(f32(k * k + 7 * j * k + j)) in {2}
      %y = compute f32[m, {1}] (i, j) sum(k < {0}) %x[i, k] * %w[k, j] then acc + %x[i, 0])",
                     depth, columns, weight);
}

TEST_P(NarrowNumbers, ProductsOfAnyNumberOfRows) {
  for (const Precision& precision : {kHalfWeights, kByteWeights, kBrainProducts})
    expect_near(precision, product_with(802, 71, "noise"), {0, 1, 2, 13, 131});
}

TEST_P(NarrowNumbers, WeightsBeyondTheRangeOfF16) {
  for (const Precision& precision : {kHalfWeights, kByteWeights}) {
    expect_near(precision, product_with(131, 127, "noise * 1e30 * f32(j % 3)"), {5});
    expect_near(precision, R"(%x = input f32[128]
        %w = precomputed f32[128, 128] (j, k) sin(f32(j * k + k)) * 1e-30
        %y = compute f32[128] (j) sum(k < 128) %x[k] * %w[j, k] then acc * 1e30)");
  }
}

TEST_P(NarrowNumbers, WeightsThatAreNotFiniteStayAsTheyAre) {
  expect_near({.weights = ElementType::kI8}, product_with(128, 128, "select(j == k, nan, noise)"));
  expect_near({.weights = ElementType::kF16},
              product_with(128, 128, "select(j + k == 0, -inf, noise)"));
}

TEST_P(NarrowNumbers, PaddedConvolutions) {
  for (const Precision& precision : {kHalfWeights, kByteWeights, kBrainProducts}) {
    expect_near(precision, R"(%x = input f32[110, n]
        %w = precomputed f32[33, 110, 5] (o, c, t) sin(f32(o * c + t * t * c + o))
        %y = compute f32[33, n] (o, i) sum(c < 110, t < 5)
            if(2 <= i + t & i + t < n + 2, %x[c, i + t - 2], 0.0) * %w[o, c, t])",
                {1, 11});
  }
}

// As in GPT-2: without balancing, the first feature would make the error ten times as large.
TEST_P(NarrowNumbers, ATiedVocabularyWithAnOutlyingFeature) {
  for (const Precision& precision : {kHalfWeights, kByteWeights}) {
    expect_near(precision, R"(%tokens = input i64[n]
        %w = precomputed f32[8195, 16] (j, k) let noise = sin(f32(j * k + j + k)) in
            select(k == 0, 0.002 + noise / 1000.0, noise)
        %h = compute f32[n, 16] (i, k) %w[%tokens[i], k] + select(k == 0, 300.0, 0.0)
        %y = compute f32[n, 8195] (i, j) sum(k < 16) %h[i, k] * %w[j, k])",
                {1, 5});
  }
}

TEST_P(NarrowNumbers, ProductsOfBytesWithPadding) {
  expect_near(kExact, R"(%x = input ui8[n, 37] %w = input i8[3, 37, 70]
      %y = compute i32[n, 70] (i, j) sum(t < 3, c < 37)
          i32(if(1 <= i + t & i + t <= n, %x[i + t - 1, c], 255)) * i32(%w[t, c, j]))",
              {0, 1, 2, 23});
}

TEST_P(NarrowNumbers, VectorsOfFloatsSaturate) {
  for (const char* type : {"ui8", "i8", "ui16", "i16", "i32"}) {
    expect_near(kExact,
                fmt::format(R"(%x = input f32[n]
        %y = compute {0}[n] (i) {0}(select(i % 7 == 0, nan, %x[i] * f32(shl(1, i % 35)))))",
                            type),
                {300});
  }
}

}  // namespace
}  // namespace plait::compiler
