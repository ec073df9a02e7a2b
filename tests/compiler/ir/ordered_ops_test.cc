#include <gtest/gtest.h>

#include <cmath>

#include "compiler/ir/interpreter.h"
#include "tests/base/rejects.h"
#include "tests/compiler/ir/programs.h"
#include "tests/compiler/tensors.h"

namespace plait::ir {
namespace {

using Numbers = std::vector<double>;

// `op` defines %y from %x, which is f32[n].
Numbers after_op(const std::string& op, const Numbers& x = {1, 2, 3, 4}) {
  const Function function = function_of("%x = input f32[n]\n%y = " + op + "\nreturn %y");
  return values_of(interpret(function, {{tensor_of(ElementType::kF32, {std::ssize(x)}, x)}})[0]);
}

TEST(Update, CurrentSeesEarlierWritesAndALoadDoesNot) {
  EXPECT_EQ(after_op("update %x serial(k < n - 1) set [k + 1] = current(k) + %x[k + 1]"),
            (Numbers{1, 3, 6, 10}));
  EXPECT_EQ(after_op("update %x serial(k < n - 1) set [k + 1] = %x[k] + %x[k + 1]"),
            (Numbers{1, 3, 5, 7}));
}

TEST(Update, SerialAxesGoInRowMajorOrder) {
  EXPECT_EQ(after_op("update %x serial(k < 2, l < 2) set [0] = 10.0*current(0) + %x[2*k + l]"),
            (Numbers{11234, 2, 3, 4}));
}

TEST(Update, TheConditionGuardsTheRest) {
  EXPECT_EQ(after_op("update %x parallel(i < n) where %x[i] < 3.0 set [i + 2] = -%x[i + 2]"),
            (Numbers{1, 2, -3, -4}));
}

TEST(Update, TheInterpreterCatchesWhatCompiledCodeTrusts) {
  EXPECT_REJECTS(after_op("update %x set [n] = 0"), "op \"y\" goes out of its bounds [4]: index 4");
  EXPECT_REJECTS(after_op("update %x parallel(i < n) set [i // 2] = 0"), "touches it at another");
  EXPECT_REJECTS(after_op("update %x parallel(i < n) set [i] = current(0)"), "at another");
  EXPECT_REJECTS(after_op("sort i64[5] (i < n) ascending %x[i]"), "takes 5 of 4 keys");
}

TEST(Update, BadOnesAreRefused) {
  EXPECT_REJECTS(after_op("update %x set [0, 0] = 0"), "has no f32 at 2 indices");
  EXPECT_REJECTS(after_op("update %x set [0] = i32(0)"), "the value is i32, not f32");
  EXPECT_REJECTS(after_op("update %x where n set [0] = 0"), "the condition is i64, not i1");
  EXPECT_REJECTS(after_op("update %x set [-1] = 0"), "writes out of bounds: index -1");
  EXPECT_REJECTS(after_op("compute f32[] () current()"), "current can only be in an update");
  EXPECT_REJECTS(after_op("sort f32[n] (i < n) ascending %x[i]"), "a sort gives i64 positions");
  EXPECT_REJECTS(after_op("sort i64[3] (i < 2) ascending %x[i]"), "takes 3 of 2 keys");
}

TEST(Sort, TiesKeepTheirOrderAndNanIsGreatest) {
  const Numbers keys = {0.0, NAN, -0.0, INFINITY, -1, NAN};
  EXPECT_EQ(after_op("sort i64[n] (i < n) ascending %x[i]", keys), (Numbers{4, 0, 2, 3, 1, 5}));
  EXPECT_EQ(after_op("sort i64[4] (i < n) descending %x[i]", keys), (Numbers{1, 5, 3, 0}));
}

TEST(Update, TheTextRoundTrips) {
  const std::string text = R"(private function main {
  symbol r
  %x = input f32[r, 4] consumed
  %y = update %x parallel(i < r) serial(j < 3) where current(i, j) < 1.0 set [i, j + 1] = 2.0 on 1
  %p = sort i64[r, 2] (i, j < 4) descending %y[i, j]
  return %p
}
)";
  EXPECT_EQ(to_string(parse_program(text, "test.pir")), text);
}

}  // namespace
}  // namespace plait::ir
