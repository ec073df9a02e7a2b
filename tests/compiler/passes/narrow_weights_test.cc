#include "compiler/passes/narrow_weights.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/ir/verifier.h"
#include "tests/compiler/ir/programs.h"

namespace plait::compiler {
namespace {

// The element type of %a, which a product with weights reads, once that multiplies in bf16.
ElementType type_of_rows(const std::string& more_statements) {
  ir::Function function = ir::function_of(R"(
    %x = input f32[64, 128]
    %w = parameter f32[128, 256]
    %a = compute f32[64, 128] (i, j) exp(%x[i, j]) on 0
    %y = compute f32[64, 256] (i, j) sum(k < 128) %a[i, k] * %w[k, j] on 0
    )" + more_statements);
  multiply_in_bf16(function, [](const ir::Op&) { return false; });
  ir::verify({{function}});
  return std::ranges::find(function.ops, "a", &ir::Op::name)->type.element;
}

TEST(MultiplyInBf16, RoundsRowsInPlaceOnlyIfNothingElseNeedsThem) {
  EXPECT_EQ(type_of_rows("return %y"), ElementType::kBF16);
  EXPECT_EQ(type_of_rows("return %y, %a"), ElementType::kF32);
  EXPECT_EQ(type_of_rows(R"(
    %c = collective "broadcast" [%a]
    %a0 = member f32[64, 128] 0 of %c on 0
    %a1 = member f32[64, 128] 1 of %c on 1
    return %y, %a1)"),
            ElementType::kF32);
}

}  // namespace
}  // namespace plait::compiler
