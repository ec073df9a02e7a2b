// Attention in one pass, against the interpreter on the ops as an exporter spells them.
#include <fmt/core.h>

#include "tests/compiler/codegen/kernel_test.h"

namespace plait::compiler {
namespace {

// Expressions in the head h, the query i, the key j, and d along a head. `weight` has p as well.
struct Spelling {
  int heads = 2;
  int shared_heads = heads;
  std::string queries = "s";
  std::string keys = "t";
  int depth = 8;
  int columns = depth;
  std::string key = "%k[g, j, d]";
  std::string value = "%v[g, j, d]";
  std::string score = "acc";
  std::string weight = "p";
};

std::string statements_of(const Spelling& it) {
  return fmt::format(R"(
      %q = input f32[{0}, {2}, {4}] %k = input f32[{1}, {3}, {4}] %v = input f32[{1}, {3}, {5}]
      %noise = input f32[{3}]
      %key = compute f32[{1}, {3}, {4}] (g, j, d) {6}
      %value = compute f32[{1}, {3}, {5}] (g, j, d) {7}
      %s = compute f32[{0}, {2}, {3}] (h, i, j) sum(d < {4}) %q[h, i, d] * %key[h // {10}, j, d]
          then {8}
      %peak = compute f32[{0}, {2}] (h, i) max(j < {3}) %s[h, i, j]
      %e = compute f32[{0}, {2}, {3}] (h, i, j) exp(%s[h, i, j] - %peak[h, i])
      %total = compute f32[{0}, {2}] (h, i) sum(j < {3}) %e[h, i, j]
      %p = compute f32[{0}, {2}, {3}] (h, i, j) let p = %e[h, i, j] / %total[h, i] in {9}
      %y = compute f32[{0}, {2}, {5}] (h, i, d) sum(j < {3}) %p[h, i, j] * %value[h // {10}, j, d])",
                     it.heads, it.shared_heads, it.queries, it.keys, it.depth, it.columns, it.key,
                     it.value, it.score, it.weight, it.heads / it.shared_heads);
}

class OnePass : public KernelTest {
 protected:
  // Each size is a count of queries and one of keys.
  static void expect_attends(const Spelling& spelling,
                             const std::vector<std::pair<int, int>>& sizes = {{0, 0}}) {
    const std::string statements = statements_of(spelling);
    std::vector<Extents> calls;
    for (const auto& [queries, keys] : sizes) calls.push_back({{"s", queries}, {"t", keys}});
    expect_right(statements, calls);
  }
};
PLAIT_TEST_ON_KINDS(OnePass, "cpu", "aarch64", "vulkan", "cuda");

TEST_P(OnePass, AtAnyLength) {
  expect_attends({.depth = 19, .columns = 70, .score = "acc * 3.0"},
                 {{1, 1}, {0, 3}, {7, 0}, {2, 530}, {8, 8}, {33, 300}, {301, 67}});
}

TEST_P(OnePass, AtFixedLengths) {
  expect_attends({.heads = 1, .queries = "68", .keys = "260", .depth = 32, .columns = 16});
  expect_attends({.heads = 40, .queries = "7", .keys = "5", .depth = 3, .columns = 2});
}

TEST_P(OnePass, WithGroupedHeads) {
  expect_attends({.heads = 6, .shared_heads = 2, .score = "select(j <= i + t - s, acc, -inf)"},
                 {{1, 290}, {2, 290}, {23, 150}});
}

// Queries 3 and 40 see no key. With a finite mask they see all alike.
TEST_P(OnePass, AFiniteMaskIsNotMinusInfinity) {
  for (const char* mask : {"-inf", "-3.4028235e38"}) {
    expect_attends(
        {.score = fmt::format("acc + select(j <= 8*i & i != 3 & i != 40, 0.0, {})", mask)},
        {{4, 140}, {41, 400}});
  }
}

TEST_P(OnePass, AGuardZeroesQueriesThatSeeNoKey) {
  expect_attends({.score = "acc + select(7*i - 50 < j & j < 7*i & %noise[j] < 0.9, 0.0, -inf)",
                  .weight = "select(p == p, p, 0.0)"},
                 {{2, 9}, {70, 400}});
}

// So a block that is masked may not be skipped on the strength of its mask alone.
TEST_P(OnePass, WhatIsBehindAMaskStillCounts) {
  expect_attends({.heads = 3,
                  .key = "select(j == 300 & g == 0, 65536.0 * f32(d == 0), %k[g, j, d])",
                  .value = "select(j == 200 & g == 1 & d == 1, inf, %v[g, j, d])",
                  .score = "acc + select(j < 100, 0.0, -10000.0)"},
                 {{36, 330}});
}

TEST_P(OnePass, ScoresMayBeHuge) { expect_attends({.score = "acc * 1.1e30"}, {{33, 270}}); }

TEST_P(OnePass, WeightsThatAreNotASoftmaxAreLeftAlone) {
  expect_attends({.weight = "select(j % 2 == 0, p * p, p)"}, {{9, 21}});
}

}  // namespace
}  // namespace plait::compiler
