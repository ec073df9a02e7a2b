// Small tensors, treated as if no cache could hold them.
#include <fmt/core.h>

#include "compiler/codegen/choices.h"
#include "tests/compiler/codegen/kernel_test.h"

namespace plait::compiler {
namespace {

TEST(Streaming, RowsOfAnyLengthAndAlignmentMatch) {
  bool was_asked = false;
  Options options;
  options.chooser = [&](const Site&) {
    return [&](const Choice& choice) {
      was_asked |= choice.name == "stream_from_bits";
      return choice.name == "stream_from_bits" ? 0 : choice.usual;
    };
  };
  for (const std::string length : {"16", "17", "47", "256", "1001", "n"}) {
    const std::string text = fmt::format(R"(
      function main {{
        %x = input f32[19, {0}]
        %peak = compute f32[19] (i) max(k < {0}) %x[i, k]
        %terms = compute f32[19, {0}] (i, j) exp(%x[i, j] - %peak[i])
        %total = compute f32[19] (i) sum(k < {0}) %terms[i, k]
        %y = compute f32[19, {0}] (i, j) %terms[i, j] / %total[i]
        %bytes = compute i8[19, {0}] (i, j) i8(%x[18 - i, j] * 100.0)
        return %y, %bytes
      }})",
                                         length);
    const ir::Program program = ir::parse_program(text, "rows.pir");
    LoadedProgram loaded(compile(program, options));
    for (const int64_t n : {0, 64, 333}) {
      const std::vector<ir::Tensor> inputs = noise_for(program.functions[0], {{"n", n}});
      EXPECT_EQ(first_difference(interpret(program.functions[0], inputs), loaded.call(inputs),
                                 std::array{1e-5, 0.0}),
                "")
          << "rows of " << length << ", n = " << n;
    }
  }
  EXPECT_TRUE(was_asked);
}

}  // namespace
}  // namespace plait::compiler
