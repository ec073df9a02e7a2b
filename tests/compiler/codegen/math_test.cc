// The expansions of functions and of narrow types, as compiled code, against the interpreter.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <numeric>

#include "compiler/ir/text.h"
#include "tests/compiler/emit/loaded_program.h"

namespace plait::compiler {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

class Math : public OnEachKind {};
PLAIT_TEST_ON_KINDS(Math, "cpu", "aarch64", "vulkan", "cuda");

struct Outcome {
  std::vector<double> expected;
  std::vector<double> actual;
};

Outcome evaluate(const std::string& body, ElementType result, const ir::Tensor& x) {
  const ir::Program program = ir::parse_program(
      fmt::format("function main {{ %x = input {}[n] %y = compute {}[n] (i) {} return %y }}",
                  name_of(x.element), name_of(result), body),
      "math.pir");
  return {values_of(interpret(program.functions[0], {&x, 1})[0]),
          values_of(LoadedProgram(compile(program, options_for({Math::kind()}))).call({x})[0])};
}

// Evenly spread over what matters to each function, over all exponents, and the special values.
std::vector<double> arguments(ElementType type) {
  std::vector<double> values = {0, -0.0, 1, -1, kInfinite, -kInfinite, NAN};
  const int exponents = type == ElementType::kF32 ? 120 : 1000;
  for (int i = -5000; i <= 5000; ++i) {
    const double fraction = i / 5000.0;
    const double power = std::exp2(exponents * fraction);
    values.insert(values.end(), {9 * fraction, 0.8 * exponents * fraction, power, -power});
  }
  // The floats that come nearest to a multiple of π/2, and others whose sine or cosine cancels.
  values.insert(values.end(), {0x1.f37c8ap+95, 0x1.6ac5b262ca1ffp+849, largest_float(type)});
  for (int i = 1; i < 500; ++i) values.push_back(i * i * std::numbers::pi / 2);
  return values;
}

void expect_accurate(const std::string& body, ElementType type, double tolerance) {
  const std::vector<double> values = arguments(type);
  const auto [expected, actual] =
      evaluate(body, type, ir::tensor_of(type, {std::ssize(values)}, values));
  const double least = 2 * (type == ElementType::kF32 ? std::numeric_limits<float>::min()
                                                      : std::numeric_limits<double>::min());
  for (size_t i = 0; i < values.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    ASSERT_LE(std::abs(actual[i] - expected[i]), std::max(tolerance * std::abs(expected[i]), least))
        << body << " in " << name_of(type) << " at " << values[i];
    ASSERT_TRUE(std::isfinite(expected[i])) << body << " at " << values[i];
  }
}

TEST_P(Math, FunctionsAreWithinTheirStatedError) {
  for (const std::string name : {"exp", "log", "tanh", "erf", "sin", "cos", "atan"}) {
    expect_accurate(name + "(%x[i])", ElementType::kF32, 5e-7);
    expect_accurate(name + "(%x[i])", ElementType::kF64, 1e-14);
  }
}

TEST_P(Math, SigmoidsAreRoundedWellNearOne) {
  std::vector<double> values;
  for (int i = 0; i < 4096; ++i) values.push_back((i % 2 == 0 ? 1 : -1) * (2 + i / 512.0));
  const ir::Tensor x = ir::tensor_of(ElementType::kF32, {std::ssize(values)}, values);
  for (const std::string name : {"tanh", "erf"}) {
    const std::vector<double> actual = evaluate(name + "(%x[i])", ElementType::kF32, x).actual;
    for (size_t i = 0; i < values.size(); ++i) {
      const double exact = name == "erf" ? std::erf(values[i]) : std::tanh(values[i]);
      if (std::abs(exact) < 0.999) continue;
      ASSERT_NEAR(actual[i], exact, 4e-8) << name << " at " << values[i];
    }
  }
}

TEST_P(Math, WholePowersAreExact) {
  for (const ElementType type : {ElementType::kF32, ElementType::kF64}) {
    const bool is_single = type == ElementType::kF32;
    const std::vector<double> pairs = {3,   4,
                                       -7,  5,
                                       10,  is_single ? 10.0 : 22.0,
                                       1.5, 15,
                                       -4,  -3,
                                       2,   is_single ? 127.0 : 1023.0,
                                       2,   is_single ? -120.0 : -1000.0};
    const auto [expected, actual] = evaluate("pow(%x[i - i % 2], %x[i])", type,
                                             ir::tensor_of(type, {std::ssize(pairs)}, pairs));
    for (size_t i = 1; i < pairs.size(); i += 2) EXPECT_EQ(actual[i], expected[i]) << pairs[i - 1];
  }
}

TEST_P(Math, PowFollowsC) {
  for (const std::string body :
       {"pow(%x[i], 0.5)", "pow(%x[i], -3.0)", "pow(%x[i], 4.0)", "pow(-1.0, %x[i])",
        "pow(0.0, %x[i])", "pow(%x[i], %x[n - 1 - i])"}) {
    expect_accurate(body, ElementType::kF32, 5e-7);
  }
  expect_accurate("pow(%x[i], 2.3)", ElementType::kF64, 1e-12);
  expect_accurate("pow(%x[i], round(%x[n - 1 - i]))", ElementType::kF64, 1e-12);
}

void expect_identical(const Outcome& outcome) {
  for (size_t i = 0; i < outcome.expected.size(); ++i) {
    const auto [expected, actual] = std::pair(outcome.expected[i], outcome.actual[i]);
    // Kernels flush the denormals of f32, which bf16 shares.
    if (std::abs(expected) < 2 * std::numeric_limits<float>::min() &&
        std::abs(actual) <= std::abs(expected))
      continue;
    ASSERT_TRUE(actual == expected || (std::isnan(actual) && std::isnan(expected)))
        << i << ": " << actual << ", not " << expected;
  }
}

TEST_P(Math, EveryHalfFloatConvertsAndRoundsExactly) {
  std::vector<double> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const ElementType type : {ElementType::kF16, ElementType::kBF16}) {
    ir::Tensor all = ir::tensor_of(ElementType::kU16, {1 << 16}, patterns);
    all.element = type;
    expect_identical(evaluate("f32(%x[i])", ElementType::kF32, all));
    // Three quarters of a value lies halfway between two others for some, and rounds for most.
    expect_identical(evaluate("%x[i] * 0.75 + %x[i] * %x[i]", type, all));
  }
}

TEST_P(Math, EveryStorageTypeConvertsExactly) {
  // Every f16 meets each tie and limit of the narrower floats, and its low byte takes every value.
  std::vector<double> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  ir::Tensor all = ir::tensor_of(ElementType::kU16, {1 << 16}, patterns);
  all.element = ElementType::kF16;
  for (int code = 0; code < 256; ++code) {
    const std::optional<ElementType> type = element_type_from_code(code);
    if (!type || !is_storage_type(*type)) continue;
    SCOPED_TRACE(name_of(*type));
    expect_identical(evaluate(fmt::format("{}(%x[i])", name_of(*type)), *type, all));
    expect_identical(evaluate(
        fmt::format("if(i < 256, f32(bitcast({0}, ui8(i))), f32({0}(i - 999)))", name_of(*type)),
        ElementType::kF32, all));
  }
}

}  // namespace
}  // namespace plait::compiler
