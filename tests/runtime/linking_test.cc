// Imports of other modules' functions and of the application's.
#include <stdexcept>

#include "tests/runtime/example.h"

namespace plait {
namespace {

// twice(x) is x + x on the left. stamp(x) consumes x, and makes its first element 7. heavy(x) gives
// x, after work in 4 MiB of the left.
vm::ModuleImage library_image() {
  vm::ModuleImage image = client::example_module(R"(
    export @twice(r.fence, r.x) -> rr {
      r.fence, r.x = call @add, r.fence, r.x, r.x
      return r.fence, r.x
    }
    function @write_seven(r.fence, r.buffer, i.offset) -> r {
      r.commands = call @hal.commands.create, 0
      call @hal.commands.fill, r.commands, 0, i.offset, 8, 7, 8
      call @hal.commands.finish, r.commands
      r.fence = call @hal.execute, 0, -1, r.fence, r.commands, r.buffer
      return r.fence
    }
    export @stamp(r.fence, r.x) -> rr {
      r.buffer, i.offset = call @hal.tensor.buffer, r.x
      r.fence = call @write_seven, r.fence, r.buffer, i.offset
      return r.fence, r.x
    }
    export @heavy(r.fence, r.x) -> rr {
      r.buffer = call @hal.allocate, 0, 4194304
      r.fence = call @write_seven, r.fence, r.buffer, 0
      return r.fence, r.x
    })");
  client::signature_of(image, "stamp").inputs[0]->consumed = true;
  return image;
}

class Linking : public testing::Test {
 protected:
  Bound importing(const char* name, plait_context_options others = {}) const {
    return Bound(client::importing_module(name), {.dependencies = {library}, .others = others});
  }
  static Bound hosting(HostFunction function) {
    return Bound(client::importing_module("f"), {.host_functions = {std::move(function)}});
  }

  const Module library = load_image(library_image());
  const Tensor x{Numbers{1, 2}};
};

TEST_F(Linking, AModuleCallsAnotherOnTheDevicesThatTheyShare) {
  const Bound bound = importing("twice");
  EXPECT_EQ(numbers_of(bound.call("forward", {x})), (Numbers{2, 4}));
  EXPECT_EQ(numbers_of(bound.start("from_right", {x})), (Numbers{2, 4}));
  EXPECT_EQ(numbers_of(bound.context.invoke(library.function("twice"), {x})[0]), (Numbers{2, 4}));
  EXPECT_EQ(plait_context_device(bound.context, 2), nullptr);
  EXPECT_STREQ(bound.module.info().imports[0]->name, "twice");
}

TEST_F(Linking, ADependencysOtherDevicesFollowTheModulesOwn) {
  vm::ModuleImage image = library_image();
  image.contents.program->devices[0]->spec = "own=cpu,threads=0";
  const Bound bound(client::importing_module("twice"), {.dependencies = {load_image(image)}});
  EXPECT_STREQ(plait_context_device(bound.context, 2)->name, "own");
  EXPECT_EQ(numbers_of(bound.call("forward", {x})), (Numbers{2, 4}));
}

TEST_F(Linking, APinnedImportRunsOnTheCallersDeviceWithAllThatItCalls) {
  std::vector<size_t> devices;
  const auto note = [](void* seen, const plait_dispatch_info* dispatch) {
    static_cast<std::vector<size_t>*>(seen)->push_back(dispatch->device);
  };
  const Module middle = load_image(client::importing_module("twice"));
  const Bound bound(
      client::importing_module("forward"),
      {.dependencies = {library, middle}, .others = {.on_dispatch = note, .user_data = &devices}});
  EXPECT_EQ(numbers_of(bound.call("forward", {x})), (Numbers{2, 4}));
  EXPECT_EQ(numbers_of(bound.call("pinned", {x})), (Numbers{2, 4}));
  EXPECT_THAT(devices, testing::ElementsAre(0, 1));
}

TEST_F(Linking, ANumberChoosesAmongNamesakes) {
  const ContextOptions both = {.dependencies = {library}, .host_functions = {negation("twice")}};
  const auto forward = [&](const char* name) {
    return numbers_of(Bound(client::importing_module(name), both).call("forward", {x}));
  };
  EXPECT_EQ(forward("twice@1"), (Numbers{-1, -2}));
  EXPECT_EQ(forward("twice@2"), (Numbers{2, 4}));
  EXPECT_FAILS(forward("twice@3"), PLAIT_NOT_FOUND, R"(imports "twice@3")");
  EXPECT_FAILS(forward("twice"), PLAIT_INVALID_ARGUMENT, "both the application and test.plait");
}

TEST_F(Linking, SaysWhatDoesNotFit) {
  EXPECT_FAILS(importing("twine"), PLAIT_NOT_FOUND,
               R"(as (?xi64) -> (?xi64), which no host function or earlier module provides (did)");
  EXPECT_FAILS(importing("add"), PLAIT_INVALID_ARGUMENT,
               "provides it as (?xi64, ?xi64) -> (?xi64)");
  EXPECT_FAILS(Context(library, {.dependencies = {library}}), PLAIT_INVALID_ARGUMENT,
               "given twice");

  vm::ModuleImage picky = library_image();
  client::signature_of(picky, "twice").symbols[0]->max = 1;
  const Bound bound(client::importing_module("twice"), {.dependencies = {load_image(picky)}});
  EXPECT_FAILS(bound.call("forward", {x}), PLAIT_FAILED_CHECK,
               R"(function "twice": input 0 "x": expected ?xi64 with n from 0 to 1, got 2xi64)");
}

TEST_F(Linking, ADeclarationOfAnImportThatDoesNotExistIsDamage) {
  vm::ModuleImage image = client::importing_module("f");
  image.contents.program->pinned_imports[0]->device = 2;
  EXPECT_FAILS(load_image(image), PLAIT_DATA_LOSS, "import 0 on device 2 does not exist");
  client::signature_of(image, "forward").imports = {1};
  EXPECT_FAILS(load_image(image), PLAIT_DATA_LOSS, "import 1 does not exist");
}

TEST_F(Linking, AnImportConsumesOnlyACopy) {
  EXPECT_EQ(numbers_of(importing("stamp").call("forward", {x})), (Numbers{7, 2}));
  EXPECT_EQ(numbers_of(x), (Numbers{1, 2}));
}

TEST_F(Linking, ALongSeriesOfCallsIsNotAllSubmittedAtOnce) {
  const Bound bound = importing("heavy");
  const Semaphore go;
  const Tensor result = bound.start("series", {x}, go.at(1));
  go.signal(1);
  EXPECT_EQ(numbers_of(result), (Numbers{1, 2}));
  EXPECT_LE(plait_context_peak_bytes(bound.context, 0), 64 << 20);
}

TEST_F(Linking, ACallHoldsTheStateOfWhatItImports) {
  const Module stateful = load_image(client::stateful_module());
  const Bound bound(client::importing_module("accumulate"), {.dependencies = {stateful}});
  bound.start("forward", {x});
  EXPECT_EQ(numbers_of(bound.call("pinned", {x})), (Numbers{12, 24}));
  EXPECT_FAILS(bound.call("pinned", {Tensor(Numbers{-999, 0})}), PLAIT_FAILED_CHECK, "negative");
  EXPECT_FAILS(bound.call("forward", {x}), PLAIT_DATA_LOSS, "the state must be reset");
}

TEST_F(Linking, AConsumedInputIsWrittenOnlyIfItIsGivenUpAndFree) {
  std::vector<std::string> log;
  const Bound bound(library_image(), {.others = logging_to(log)});
  const auto reason_for_copying = [&](const Tensor& input, std::vector<size_t> donated) {
    log.clear();
    const void* const memory = input.read().data;
    const Tensor result = bound.call("stamp", {input}, {.donated = std::move(donated)});
    EXPECT_EQ(numbers_of(result), (Numbers{7, 2}));
    EXPECT_EQ(result.read().data == memory, log.empty());
    return log.empty() ? "" : log[0].substr(log[0].find("as it"));
  };
  const Numbers fixed = {1, 2};
  EXPECT_EQ(reason_for_copying(Tensor(fixed), {0}), "");
  EXPECT_EQ(reason_for_copying(x, {}), "as it is not donated");
  EXPECT_EQ(reason_for_copying(Tensor::wrap(fixed.data(), 2, {2}), {0}), "as it is read-only");
  const Semaphore go;
  const Tensor reader = bound.start("twice", {x}, go.at(1));
  EXPECT_EQ(reason_for_copying(x, {0}), "as it is still in use");
  go.signal(1);
  EXPECT_EQ(numbers_of(reader), (Numbers{2, 4}));
}

TEST_F(Linking, AHostFunctionGetsItsInputsFromAnyDevice) {
  const Bound bound = hosting(negation("f"));
  for (const char* function : {"forward", "pinned", "from_right"}) {
    EXPECT_EQ(numbers_of(bound.call(function, {x})), (Numbers{-1, -2}));
    EXPECT_EQ(numbers_of(bound.start(function, {x})), (Numbers{-1, -2}));
  }
}

TEST_F(Linking, AHostFunctionsSignatureMustBeWellFormed) {
  const std::pair<const char*, const char*> cases[] = {
      {"?xi64 -> ?xi64", R"(host function "f": signature "?xi64 -> ?xi64": expected one such as)"},
      {"(?xint) -> ()", R"("int" is no element type)"},
      {"() -> (nxi64)", R"("n" is no extent)"},
      {"(?xf32) -> (?xi64)", "but the application provides it as (?xf32) -> (?xi64)"},
  };
  for (const auto& [signature, message] : cases) {
    EXPECT_FAILS(hosting({"f", signature}), PLAIT_INVALID_ARGUMENT, message);
  }
}

TEST_F(Linking, WhatAHostFunctionGetsWrongFailsTheCall) {
  using Body = void (*)(const HostCall&);
  static constexpr int64_t kThree[] = {3};
  const std::tuple<Body, plait_code, const char*> cases[] = {
      {[](const HostCall&) {}, PLAIT_INVALID_ARGUMENT, R"(host function "f": gave no result 0)"},
      {[](const HostCall& it) { it.result<int64_t>(1, kThree); }, PLAIT_INVALID_ARGUMENT,
       "there is no result 1 among 1"},
      {[](const HostCall& it) { it.result<int64_t>(0, nullptr); }, PLAIT_INVALID_ARGUMENT,
       "shape is NULL"},
      {[](const HostCall& it) { it.result<int64_t>(0, kThree); }, PLAIT_INVALID_ARGUMENT,
       "result 0 must be 2xi64, not 3xi64"},
      {[](const HostCall&) { throw std::runtime_error("no luck"); }, PLAIT_FAILED_CHECK, "no luck"},
  };
  for (const auto& [body, code, message] : cases) {
    EXPECT_FAILS(hosting({"f", "(?xi64) -> (2xi64)", body}).call("forward", {x}), code, message);
  }
}

TEST_F(Linking, AHostFunctionLearnsThatItsCallIsCancelled) {
  const CancelToken token;
  const Bound bound = hosting({"f", "(?xi64) -> (?xi64)", [&](const HostCall& call) {
                                 call.poll();
                                 token.cancel();
                                 call.poll();
                                 ADD_FAILURE() << "the second poll returned";
                               }});
  EXPECT_FAILS(bound.start("forward", {x}, {}, {}, {.cancel_token = token}).read(), PLAIT_CANCELLED,
               "while host was working on the host");
}

}  // namespace
}  // namespace plait
