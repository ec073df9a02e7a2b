// Programs large enough to reach what random ones seldom do: blocked reductions, several
// workgroups, and every kind of edge tile.
#include "tests/compiler/codegen/kernel_test.h"

namespace plait::compiler {
namespace {

class Kernels : public KernelTest {};
PLAIT_TEST_ON_KINDS(Kernels, "cpu", "aarch64", "vulkan", "cuda");

TEST_P(Kernels, MatrixProductAtAnyShape) {
  expect_right(
      "%a = input f32[m, k] %b = input f32[k, n] %y = compute f32[m, n] (i, j) sum(l < k) %a[i, l] "
      "* %b[l, j] then acc + 1.0",
      {{{"m", 1}, {"k", 1}, {"n", 1}},
       {{"m", 7}, {"k", 0}, {"n", 5}},
       {{"m", 0}, {"k", 3}, {"n", 5}},
       {{"m", 11}, {"k", 3200}, {"n", 65}},
       {{"m", 301}, {"k", 17}, {"n", 200}},
       {{"m", 515}, {"k", 9}, {"n", 333}}});
}

TEST_P(Kernels, ANarrowTailLeavesItsNeighbours) {
  for (const auto& [type, wide, count] :
       {std::tuple("i8", "i32", 17), std::tuple("i16", "i32", 17), std::tuple("i32", "i64", 25),
        std::tuple("f16", "f32", 17)}) {
    expect_right(fmt::format(R"(
      %x = input f32[40]
      %wide = compute {1}[40] (i) {1}(%x[39 - i] * 99.0)
      %sevens = compute {0}[40] (i) {0}(%x[i] * 0.0 + 7.0)
      %y = update %sevens parallel(i < {2}) set [i] = {0}(%wide[i] + %wide[i + 1]))",
                             type, wide, count));
  }
}

TEST_P(Kernels, TransposedProductInF64) {
  expect_right(
      "%a = input f64[900, 13] %b = input f64[37, 900] %y = compute f64[37, 13] (j, i) sum(l < "
      "900) %a[l, i] * %b[j, l]");
}

TEST_P(Kernels, PaddedConvolutionInSeveralBlocks) {
  expect_right(R"(%x = input f32[2, 130, h, 7] %w = input f32[70, 130, 3, 3]
      %y = compute f32[2, 70, h, 4] (n, o, r, s) sum(c < 130, p < 3, q < 3)
          if(1 <= r + p & r + p <= h & 2 <= 2*s + 2*q & 2*s + 2*q < 9, %x[n, c, r + p - 1, 2*s + 2*q - 2], 0.0) * %w[o, c, p, q])",
               {{{"h", 1}}, {{"h", 5}}});
}

TEST_P(Kernels, AttentionAtAnyLength) {
  expect_right(R"(%q = input f32[3, s, 24] %k = input f32[3, t, 24] %v = input f32[3, t, 64]
      %e = compute f32[3, s, t] (h, i, j) sum(d < 24) %q[h, i, d] * %k[h, j, d] then exp(acc)
      %z = compute f32[3, s] (h, i) sum(j < t) %e[h, i, j]
      %y = compute f32[3, s, 64] (h, i, d) sum(j < t) %e[h, i, j] * %v[h, j, d] then acc / %z[h, i])",
               {{{"s", 1}, {"t", 1}}, {{"s", 61}, {"t", 67}}, {{"s", 9}, {"t", 700}}});
}

TEST_P(Kernels, AVectorTimesWeightsOfOddWidth) {
  expect_right(R"(%a = input f32[1, 40]
      %b = precomputed f32[40, 131] (l, j) f32((7*l + j) % 13) / 13.0
      %y = compute f32[1, 131] (i, j) sum(l < 40) %a[i, l] * %b[l, j])");
}

TEST_P(Kernels, ProductsOfFixedShape) {
  // With the depth in pieces, with aligned tiles, and with a vector on either side.
  for (const auto [m, k, n] :
       {std::array{100, 520, 52}, {384, 16, 512}, {1, 700, 130}, {130, 700, 1}}) {
    expect_right(
        fmt::format("%a = input f32[{0}, {1}] %b = input f32[{1}, {2}] %c = input f32[{2}] %y = "
                    "compute f32[{0}, {2}] (i, j) "
                    "sum(l < {1}) %a[i, l] * %b[l, j] then max(acc + %c[j], 0.0)",
                    m, k, n));
  }
}

TEST_P(Kernels, Transposes) {
  expect_right("%a = input f32[2, m, n] %y = compute f32[2, n, m] (b, j, i) %a[b, i, j]",
               {{{"m", 1}, {"n", 1}}, {{"m", 33}, {"n", 70}}});
  expect_right(
      "%a = input f16[45, 64] %b = input f16[64, 45] %y = compute f16[64, 45] (j, i) %a[i, j] * "
      "%b[j, i]");
}

TEST_P(Kernels, NormalisationOfShortAndLongRows) {
  expect_right(R"(%x = input f32[m, n]
      %mean = compute f32[m] (i) sum(j < n) %x[i, j] then acc / f32(n)
      %centred = compute f32[m, n] (i, j) %x[i, j] - %mean[i]
      %spread = compute f32[m] (i) sum(j < n) %centred[i, j] * %centred[i, j] then sqrt(acc + 1.0)
      %y = compute f32[m, n] (i, j) %centred[i, j] / %spread[i])",
               {{{"m", 7}, {"n", 1}},
                {{"m", 9}, {"n", 1024}},
                {{"m", 2}, {"n", 1025}},
                {{"m", 1}, {"n", 1'000'000}}});
}

TEST_P(Kernels, SumsDownColumns) {
  expect_right("%x = input f32[m, 68] %y = compute f32[68] (j) sum(i < m) abs(%x[i, j])",
               {{{"m", 0}}, {{"m", 65}}, {{"m", 3001}}});
}

TEST_P(Kernels, NarrowIntegersCompareRightOnceWidened) {
  for (const std::string type : {"i8", "ui8", "i16", "ui16", "i32", "ui32"}) {
    expect_right(
        fmt::format("%x = input f32[99] %narrow = compute {0}[99] (i) {0}(i64(%x[i] * 9.0)) on 0 "
                    "%y = compute i64[99] (i) "
                    "let a = i64(%narrow[i]) in let b = i32(%narrow[i]) in i64(a < 0) + 2*i64(a < "
                    "5) + 4*i64(3 <= b) + "
                    "8*i64(ui64(a) < 4) + 16*i64(a == -2) + 32*i64(a < i64(%narrow[98 - i]))",
                    type));
  }
}

TEST_P(Kernels, LongSumKeepsItsPrecision) {
  expect_right("%x = input f32[n] %y = compute f32[] () sum(k < n) abs(%x[k]) + 2.7",
               {{{"n", 0}}, {{"n", 1}}, {{"n", 16385}}, {{"n", 2'000'003}}});
}

TEST_P(Kernels, ReductionsThatAreCutAlongSeveralAxes) {
  expect_right(
      "%x = input f32[n, 2, m, p] %y = compute f32[2] (c) sum(i < n, j < m, k < p) "
      "abs(%x[i, c, m - 1 - j, k])",
      {{{"n", 0}, {"m", 3}, {"p", 2}},
       {{"n", 3}, {"m", 2}, {"p", 0}},
       {{"n", 3001}, {"m", 3}, {"p", 2}},
       {{"n", 2}, {"m", 131}, {"p", 130}},
       {{"n", 1}, {"m", 2}, {"p", 16385}}});
  expect_right(
      "%x = input f32[n] %y = compute f32[] () max(i < n, j < n, k < n) %x[i] * %x[j] - %x[k]",
      {{{"n", 1}}, {{"n", 37}}});
}

TEST_P(Kernels, BroadcastIsDecidedAtRunTime) {
  expect_right(
      "%a = input f32[n] %b = input f32[m] %y = compute f32[broadcast(m, n)] (i) %a[i * i64(n != "
      "1)] - %b[i * i64(m != 1)]",
      {{{"n", 1}, {"m", 37}}, {{"n", 37}, {"m", 37}}, {{"n", 0}, {"m", 1}}});
}

TEST_P(Kernels, UpdatesOfManyWorkgroups) {
  expect_right(R"(
    %x = input f32[m, n]
    %slice = update %x parallel(i < m // 2, j < n - 1) set [2*i + 1, j + 1] = -current(2*i + 1, j + 1)
    %y = update %slice parallel(j < n) serial(i < m - 1)
        set [i + 1, j] = max(current(i, j), current(i + 1, j)))",
               {{{"m", 301}, {"n", 203}}, {{"m", 1}, {"n", 1}}});
}

// Only in the second row do indices repeat, and there the order of the steps shows.
TEST_P(Kernels, LongScatters) {
  expect_right(R"(
    %x = input f32[m, n]
    %v = input f32[n]
    %at = compute i64[m, n] (i, j) select(i == 1, j // 3, n - 1 - j)
    %y = update %x parallel(i < m) serial(j < n) where %v[j] < 0.9
        set [i, %at[i, j]] = %v[j] - current(i, %at[i, j]))",
               {{{"m", 3}, {"n", 1000}}, {{"m", 1}, {"n", 70'000}}, {{"m", 2}, {"n", 9}}});
}

// Keys repeat, and some are NaN, infinite or a zero of either sign.
TEST_P(Kernels, SortsOfSeveralRounds) {
  expect_right(R"(
    %x = input f32[m, n]
    %k = input f32[k]
    %keys = compute f32[m, n] (i, j) round(9.0 * %x[i, j]) / round(2.0 * %x[i, n - 1 - j])
    %y = sort i64[m, k] (i, j < n) descending %keys[i, j])",
               {{{"m", 2}, {"n", 4200}, {"k", 70}},
                {{"m", 3}, {"n", 130}, {"k", 130}},
                {{"m", 5}, {"n", 64}, {"k", 1}},
                {{"m", 2}, {"n", 3}, {"k", 0}}});
}

}  // namespace
}  // namespace plait::compiler
