// The nests that a CPU does in blocks or tiles: sliding windows, transposes and short strides.
#include "tests/compiler/codegen/kernel_test.h"

namespace plait::compiler {
namespace {

class NestForms : public KernelTest {};
PLAIT_TEST_ON_KINDS(NestForms, "cpu", "aarch64", "vulkan", "cuda");

// A window of `taps` squared over %x[h, w, channels], which is `fill` outside.
std::string padded_window(int taps, int stride, int dilation, std::string_view fill) {
  const int margin = taps / 2 * dilation;
  return fmt::format(
      "(p < {0}, q < {0}) let r = {1}*i + {2}*p - {3} in let s = {1}*j + {2}*q - {3} in "
      "if(0 <= r & r < h & 0 <= s & s < w, %x[r, s, c], {4})",
      taps, stride, dilation, margin, fill);
}

TEST_P(NestForms, DepthwiseConvolutionsAtAnySize) {
  for (const auto [taps, stride, dilation] : {std::array{3, 1, 1}, {5, 2, 1}, {3, 1, 4}}) {
    expect_right(fmt::format(R"(%x = input f32[h, w, 21] %k = input f32[{0}, {0}, 21]
        %y = compute f32[(h + {1} - 1) // {1}, (w + {1} - 1) // {1}, 21] (i, j, c)
            sum{2} * %k[p, q, c] then acc / (1.0 + exp(-acc)) + %x[i, j, c])",
                             taps, stride, padded_window(taps, stride, dilation, "0.0")),
                 {{{"h", 3}, {"w", 37}}, {{"h", 1}, {"w", 1}}, {{"h", 2}, {"w", 0}}});
  }
}

TEST_P(NestForms, RowsThatShareWhatTheyLoad) {
  expect_right(R"(%x = input f32[m, 1100] %w = input f32[1100, 37]
      %y = compute f32[m, 37] (i, j) sum(k < 1100) abs(%x[i, k] - %w[k, j] * %w[k, j])
          then acc + %x[i, j])",
               {{{"m", 0}}, {{"m", 1}}, {{"m", 8}}, {{"m", 23}}});
  expect_right(R"(%x = input f32[5, 20] %w = input f32[20, 64]
      %y = compute f32[5, 64] (i, j) min(k < 20) %x[i, k] + %w[k, j])");
}

TEST_P(NestForms, PoolsOfFixedSize) {
  // One block, whole blocks in several workgroups, and blocks with some left over.
  for (const auto [width, channels] : {std::array{7, 40}, {56, 400}, {19, 16}}) {
    expect_right(fmt::format(R"(symbol h in 2..2 symbol w in {0}..{0} %x = input f32[2, {0}, {1}]
        %y = compute f32[2, {0}, {1}] (i, j, c) max{2})",
                             width, channels, padded_window(3, 1, 1, "-inf")));
  }
}

TEST_P(NestForms, AWindowAndANormShareADispatch) {
  expect_right(R"(%x = input f32[n, 48] %k = input f32[31, 48]
      %a = compute f32[n, 48] (t, c) sum(p < 31) if(30 <= t + p, %x[t + p - 30, c], 0.0) * %k[p, c]
      %mean = compute f32[n] (t) sum(c < 48) %a[t, c] then acc / 48.0
      %y = compute f32[n, 48] (t, c) %a[t, c] - %mean[t])",
               {{{"n", 203}}, {{"n", 1}}});
}

TEST_P(NestForms, ConvolutionsWithFewOutputs) {
  expect_right(R"(%x = input f32[h, w, 37] %k = input f32[3, 3, 3, 37]
      %y = compute f32[3, h, w] (o, i, j) sum(c < 37, p < 3, q < 3)
          if(1 <= i + p & i + p <= h & 1 <= j + q & j + q <= w, %x[i + p - 1, j + q - 1, c], 0.0)
          * %k[o, p, q, c] then tanh(acc))",
               {{{"h", 2}, {"w", 23}}, {{"h", 1}, {"w", 1}}});
  // Two for each channel.
  expect_right(R"(%x = input f32[29, 35] %k = input f32[5, 70]
      %y = compute f32[25, 70] (t, o) sum(p < 5) %x[t + p, o // 2] * %k[p, o])");
}

TEST_P(NestForms, PoolsChannelsFirst) {
  expect_right(R"(%x = input f32[2, h, w]
      %y = compute f32[2, (h + 1) // 2, (w + 1) // 2] (c, i, j) max(p < 3, q < 3)
          let r = 2*i + p - 1 in let s = 2*j + q - 1 in
          if(0 <= r & r < h & 0 <= s & s < w, %x[c, r, s], -inf))",
               {{{"h", 19}, {"w", 67}}, {{"h", 1}, {"w", 1}}});
}

TEST_P(NestForms, TransposesOfEachWidth) {
  for (const std::string type : {"f32", "f64", "i16", "ui8"}) {
    expect_right(fmt::format(R"(%x = input f32[m, n]
        %a = compute {0}[m, n] (i, j) {0}(abs(%x[i, j]) * 99.0 + sin(%x[i, 0]))
        %y = compute {0}[n, m] (j, i) %a[i, j] + %a[m - 1 - i, j])",
                             type),
                 {{{"m", 147}, {"n", 131}}, {{"m", 1}, {"n", 1}}, {{"m", 0}, {"n", 5}}});
  }
}

TEST_P(NestForms, TransposesAmongOtherOperands) {
  expect_right(R"(%a = input f32[2, 45, 70] %b = input f32[2, 70, 45] %c = input f32[45, 67]
      %y = compute f32[2, 70, 45] (n, j, i) tanh(%a[n, i, j]) * %b[n, j, i]
          + if(j < 3, %b[0, j, i], %c[i, j - 3]) + select(%a[1 - n, i, j] < 0.0, %b[1, j, i], 2.0))");
}

TEST_P(NestForms, ShortStridesReadNothingPastTheEnd) {
  for (const int stride : {2, 3, 4}) {
    expect_right(fmt::format(R"(%x = input f32[n]
        %y = compute f32[(n + {0} - 1) // {0}] (i) %x[{0}*i] + if(0 < i, %x[{0}*i - 1], 0.0))",
                             stride),
                 {{{"n", 31 * stride + 1}}, {{"n", 1}}, {{"n", 203}}});
  }
}

}  // namespace
}  // namespace plait::compiler
