// The imports that the example module does not reach, and bytecode that misuses them.
#include <gmock/gmock.h>

#include "tests/base/rejects.h"
#include "tests/runtime/client.h"
#include "tests/runtime/modules.h"

namespace plait::client {
namespace {

using testing::ElementsAre;

// Runs `body` on x = [1, 2, 3], which lies in r.input. #constant holds 2.5 as an f64, and then -2.
Integers run(std::string_view body, bool blocking = true) {
  const Session session(tensor_module(fmt::format(R"(
    segment #constant 16 "0000000000000440feffffffffffffff"
    export @main(r.fence, r.x) -> rr {{
      r.input, i.offset = call @hal.tensor.buffer, r.x
      {}
      return r.fence, r.x
    }})",
                                                  body)));
  const Tensor x = tensor({1, 2, 3});
  return read(blocking ? session.call("main", {x}) : session.start("main", {x}));
}

TEST(HalImports, ConstantsReachEveryKindOfMemory) {
  for (const int device : {-1, 0, 1}) {
    const std::string body = fmt::format(R"(
      r.constant = call @hal.constant, {}, #constant
      r.x = call @hal.tensor.create, r.constant, 8, 7, 1)",
                                         device);
    EXPECT_THAT(run(body), ElementsAre(-2));
    EXPECT_THAT(run(body, false), ElementsAre(-2));
  }
}

TEST(HalImports, LoadsConvertByElementType) {
  EXPECT_REJECTS(run(R"(
    r.constant = call @hal.constant, -1, #constant
    f0 = call @hal.load.float, r.constant, 0, 11
    f0 = mul f0, 10.0
    i0 = convert f0
    i.signed = call @hal.load.integer, r.constant, 8, 3
    i.unsigned = call @hal.load.integer, r.constant, 8, 2
    fail "{} {} {}", i0, i.signed, i.unsigned)"),
                 "25 -2 254");
}

TEST(HalImports, ATransferFillsItsTargetForCommandsToUse) {
  EXPECT_THAT(run(R"(
    r.arena = call @hal.allocate, 1, 40
    r.there, i.there, r.fence = call @hal.transfer, 1, -1, r.fence, r.input, 8, r.arena, 24, 16
    r.commands = call @hal.commands.create, 1
    call @hal.commands.fill, r.commands, 0, 16, 8, 9, 8
    call @hal.commands.copy, r.commands, 0, -1, 0, 8, 8
    call @hal.commands.finish, r.commands
    r.fence = call @hal.execute, 1, 1, r.fence, r.commands, r.there, null, i.there
    r.x = call @hal.tensor.create, r.arena, 8, 7, 4)"),
              ElementsAre(2, 9, 2, 3));
}

TEST(HalImports, APartOfATransferGoesToItsOwnPlace) {
  EXPECT_THAT(run(R"(
    r.there, i0, r.fence = call @hal.transfer.part, 1, -1, r.fence, r.input, 0, null, 0, 24, 16, 8
    r.x = call @hal.tensor.create, r.there, 16, 7, 1)"),
              ElementsAre(3));
}

TEST(HalImports, ATransferOfNoBytesGivesABufferThatTheDeviceReaches) {
  EXPECT_THAT(run(R"(
    r.there, i.there, r.fence = call @hal.transfer, 1, -1, r.fence, r.input, 8, null, 0, 0
    r.commands = call @hal.commands.create, 1
    call @hal.commands.fill, r.commands, 0, -1, 0, 9, 8
    call @hal.commands.finish, r.commands
    r.fence = call @hal.execute, 1, 1, r.fence, r.commands, r.there, i.there)"),
              ElementsAre(1, 2, 3));
}

TEST(HalImports, BindingChoosesTheFirstExecutableThatRuns) {
  vm::ModuleImage image = tensor_module(R"(
    initializer @setup() {
      i0 = call @hal.executable.chosen, 0
      fail "chose {}", i0
    })");
  auto& executables = image.contents.program->executables;
  for (int copy = 0; copy < 3; ++copy) {
    executables.push_back(std::make_unique<schema::ExecutableT>(*executables[0]));
  }
  executables[1]->format = "cuda-ptx";
  executables[2]->features = {"avx512f", "sve2"};
  image.contents.program->devices[0]->executables = {1, 2, 3, 0};
  EXPECT_REJECTS(create_context(load(image)), "chose 3");
}

TEST(HalImports, MisuseIsAnErrorAndNotACrash) {
  const std::pair<const char*, const char*> cases[] = {
      {"i0 = call @hal.tensor.dim, r.x, 1", "a tensor of rank 1 has no axis 1"},
      {"i0 = call @hal.tensor.dim, r.input, 0", "hal.tensor.dim: expected a tensor, got another"},
      {"r0 = call @hal.tensor.create, r.input, 8, 7, 3", "does not fit in a buffer of 24 bytes"},
      {"r0 = call @hal.tensor.create, r.input, 0, 99", "unknown element type 99"},
      {"r0 = call @hal.allocate, 2, 8", "the module uses device 2, but declares 2"},
      {"r0 = call @hal.allocate, 0, -8", "-8"},
      {"r0 = call @hal.executable.load, 0, 1", "executable 1 does not exist"},
      {"i0 = call @hal.executable.chosen, -1", "declares no executable for device -1"},
      {"r0 = call @hal.parameter, 0, 0", "parameter 0 does not exist"},
      {"r0 = call @hal.commands.create, -1", "gives code to the host"},
      {"r0 = call @hal.execute, 0, -1, null, null", "expected a command buffer, got null"},
      {"r0 = call @hal.join, null, r.x", "expected a fence"},
      {"i0 = call @hal.load.integer, r.input, 17, 7", "at offset 17 of a buffer of 24 bytes"},
      {"f0 = call @hal.load.float, r.input, 0, 7", "cannot load i64 as a float"},
      {"r0 = call @hal.allocate, 1, 8\ni0 = call @hal.load.integer, r0, 0, 7", "does not reach"},
      {"call @hal.enter.part, 0", "part 0 does not exist"},
      {"call @hal.import.call, 0, null", "import 0 does not exist"},
      {"r0 = call @hal.import.result, 0", "the import has no result 0"},
      {"r0, i0, r1 = call @hal.transfer.part, 1, -1, null, r.input, 0, null, 0, 24, 16, 9",
       "a transfer of 24 bytes has no part of 9 from byte 16"},
      {"r0, i0, r1 = call @hal.transfer.part, 1, -1, null, r.input, 9223372036854775807, null, 0, "
       "8, 1, 1",
       "a transfer's size overflows"},
      {"r.fence = move r.x", R"(function "main" returned no fence)"},
      {"r.x = call @hal.tensor.create, r.input, 0, 7", "output 0 that does not fit its signature"},
  };
  for (const auto& [body, message] : cases) {
    EXPECT_REJECTS(run(body), message);
    EXPECT_REJECTS(run(body, false), message);
  }
}

TEST(HalImports, AFailedInitializerFailsTheContext) {
  const vm::ModuleImage image = tensor_module(R"(
    segment #weights 4096
    initializer @setup() {
      r0 = call @hal.constant, 1, #weights
      return
    })");
  EXPECT_REJECTS(Session(image, {"cpu", "cpu,budget=1KiB"}), "[5] ");
}

}  // namespace
}  // namespace plait::client
