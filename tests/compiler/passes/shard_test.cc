#include <gtest/gtest.h>

#include "compiler/ir/interpreter.h"
#include "compiler/ir/verifier.h"
#include "compiler/passes/sharding/shard_program.h"
#include "tests/base/rejects.h"
#include "tests/compiler/ir/programs.h"

namespace plait::compiler {
namespace {

std::string repeated(const std::string& text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST(Shard, CombinesMorePartialResultsThanAnExpressionIsDeep) {
  ir::Program program = {
      {ir::function_of("%x = input i64[] %y = compute i64[] () max(k < 1200) k + %x[] sharded [0:" +
                       repeated(" 1", 1200) + "] on" + repeated(" 0 1", 600) + " return %y")}};
  shard_program(program, 2, {});
  ir::verify(program);
  const ir::Tensor zero = {ElementType::kI64, {}, ir::Data(std::vector<std::byte>(8))};
  const ir::Tensor greatest = ir::interpret(program.functions[0], {&zero, 1})[0];
  EXPECT_EQ(load_integer(ElementType::kI64, greatest.data.bytes().data()), 1199);
}

TEST(Shard, LimitsTheCutsOfAGrid) {
  const auto with_cuts = [](int count) {
    return ir::function_of("%x = input f32[] sharded [" + repeated("copies: 1,", count) +
                           "] on 0 return");
  };
  EXPECT_NO_THROW(with_cuts(64));
  EXPECT_REJECTS(with_cuts(65), "is sharded in more than 64 ways");
}

}  // namespace
}  // namespace plait::compiler
