// One context on two MPI ranks, which both run each test. Rank 0 has the left device, and rank 1
// the right.
#include <cstdlib>
#include <functional>

#include "tests/base/scratch_folder.h"
#include "tests/runtime/example.h"

namespace plait {
namespace {

using namespace std::chrono_literals;

std::string_view from_launcher(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

class TwoRanks : public testing::Test {
 protected:
  void SetUp() override {
    if (from_launcher("OMPI_COMM_WORLD_SIZE") != "2") GTEST_SKIP() << "it needs mpirun -n 2";
  }

  static Bound join(const vm::ModuleImage& image, ContextOptions options = {}) {
    options.others.ranks = PLAIT_MPI_WORLD;
    options.others.rank_timeout_ns = PLAIT_FOREVER;
    return Bound(image, options);
  }
  // Rank 1 serves until rank 0 has done `lead`.
  static void spread(const vm::ModuleImage& image, const ContextOptions& options,
                     const std::function<void(const Bound&)>& lead) {
    const Bound bound = join(image, options);
    bound.context.rank() == 0 ? lead(bound) : bound.context.serve();
  }

  const bool is_first = from_launcher("OMPI_COMM_WORLD_RANK") == "0";
  const Tensor x{Numbers{1, 2}}, y{Numbers{10, 20}}, none{Numbers()};
};

TEST_F(TwoRanks, ValuesCrossBothWaysAndSteerBytecodeOnBoth) {
  spread(client::example_module(), {}, [&](const Bound& bound) {
    EXPECT_STREQ(plait_context_device(bound.context, 1)->description, "on rank 1");
    EXPECT_EQ(numbers_of(bound.call("main", {x, y})), (Numbers{21, 42}));
    EXPECT_EQ(numbers_of(bound.call("main", {none, none})), Numbers{});
    EXPECT_EQ(numbers_of(bound.start("repeat", {x})), (Numbers{7, 7}));
    const Tensor room(Numbers(2));
    bound.call("main", {x, x}, {{room}});
    EXPECT_EQ(numbers_of(room), (Numbers{3, 6}));
  });
}

TEST_F(TwoRanks, CallsThatOverlapKeepTheirOwnValues) {
  spread(client::example_module(), {}, [&](const Bound& bound) {
    std::vector<Tensor> results(30);
    for (int64_t n = 0; n < 30; ++n) results[n] = bound.start("main", {Tensor(Numbers{n, n}), x});
    for (int64_t n = 0; n < 30; ++n) EXPECT_EQ(numbers_of(results[n]), (Numbers{n + 2, n + 4}));
  });
}

TEST_F(TwoRanks, ACallFailsAloneAndNamesTheRank) {
  spread(client::example_module(), {}, [&](const Bound& bound) {
    const Tensor one(Numbers{1}), three(Numbers{3}), minus_two(Numbers{-2});
    EXPECT_FAILS(bound.call("main", {one, minus_two}), PLAIT_FAILED_CHECK, "rank 0: a sum is");
    EXPECT_FAILS(bound.call("main", {three, minus_two}), PLAIT_FAILED_CHECK, "rank 1: a sum is");
    EXPECT_FAILS(bound.start("main", {three, minus_two}).read(), PLAIT_FAILED_CHECK, "rank 1: ");
    EXPECT_EQ(numbers_of(bound.call("main", {x, y})), (Numbers{21, 42}));
  });
}

TEST_F(TwoRanks, ATimeoutOrATokenStopsTheOtherRanksKernel) {
  spread(client::holding_module(), {}, [&](const Bound& bound) {
    // That is long enough for heartbeats, which say what the other rank is doing.
    EXPECT_FAILS(bound.call("hold", {none}, {.timeout = 300ms}), PLAIT_DEADLINE_EXCEEDED,
                 "timed out");
    const CancelToken token;
    const Tensor endless = bound.start("hold", {none}, {}, {}, {.cancel_token = token});
    token.cancel();
    EXPECT_FAILS(endless.read(), PLAIT_CANCELLED, "rank 1");
    EXPECT_EQ(numbers_of(bound.call("hold", {x})), (Numbers{1, 2}));
  });
}

TEST_F(TwoRanks, EachHasItsOwnPartToPlay) {
  const Bound bound = join(client::stateful_module());
  if (is_first) {
    EXPECT_FAILS(bound.context.serve(), PLAIT_INVALID_ARGUMENT, "only the ranks after the first");
    EXPECT_FAILS(bound.context.allocate(1, PLAIT_F32, {}), PLAIT_INVALID_ARGUMENT, "is on rank 1");
    return;
  }
  EXPECT_FAILS(bound.call("same", {x}), PLAIT_INVALID_ARGUMENT, "only rank 0 makes calls");
  EXPECT_FAILS(bound.context.read_state(global_of(bound.module, "total")), PLAIT_INVALID_ARGUMENT,
               "only rank 0 reaches the state");
  bound.context.serve();
}

TEST_F(TwoRanks, StateStaysOnItsRankAndIsReachedFromTheFirst) {
  spread(client::stateful_module(), {}, [&](const Bound& bound) {
    const plait_global_info* const total = global_of(bound.module, "total");
    bound.call("accumulate", {x});
    bound.start("accumulate", {x});
    EXPECT_EQ(numbers_of(bound.context.read_state(total)), (Numbers{12, 24}));
    bound.context.write_state(total, x);
    EXPECT_EQ(numbers_of(bound.call("accumulate", {x})), (Numbers{2, 4}));
    EXPECT_FAILS(bound.call("accumulate", {Tensor(Numbers{-9, 0})}), PLAIT_FAILED_CHECK, "rank 1");
    EXPECT_FAILS(bound.call("peek", {x}), PLAIT_DATA_LOSS, "the state must be reset");
    bound.context.reset_state();
    EXPECT_EQ(numbers_of(bound.call("peek", {x})), (Numbers{11, 22}));
  });
}

TEST_F(TwoRanks, AHostFunctionRunsOnTheFirst) {
  HostFunction function = negation("f");
  if (!is_first) function.body = [](const HostCall&) { ADD_FAILURE() << "it ran on rank 1"; };
  spread(client::importing_module("f"), {.host_functions = {function}}, [&](const Bound& bound) {
    EXPECT_EQ(numbers_of(bound.call("from_right", {x})), (Numbers{-1, -2}));
    EXPECT_EQ(numbers_of(bound.start("series", {x})), (Numbers{1, 2}));
  });
}

TEST_F(TwoRanks, CollectivesSpanThem) {
  spread(client::collective_module(), {}, [&](const Bound& bound) {
    EXPECT_EQ(numbers_of(bound.call("all_reduce", {x, y})), (Numbers{11, 22}));
    EXPECT_EQ(numbers_of(bound.start("all_to_all", {x, y})), (Numbers{2, 20}));
    EXPECT_EQ(numbers_of(bound.call("broadcast", {x, y})), (Numbers{1, 2}));
  });
}

TEST_F(TwoRanks, BothDrawFromTheSeedOfTheFirst) {
  const vm::ModuleImage image = client::tensor_module(R"(
    export @draw(r.fence) -> rr {
      i.seed, i.count = call @hal.draw
      i.value = add i.seed, i.count
      r.buffer = call @hal.allocate, 1, 8
      r.commands = call @hal.commands.create, 1
      call @hal.commands.fill, r.commands, 0, 0, 8, i.value, 8
      call @hal.commands.finish, r.commands
      r.fence = call @hal.execute, 1, -1, r.fence, r.commands, r.buffer
      r.result = call @hal.tensor.create, r.buffer, 0, 7, 1
      return r.fence, r.result
    })");
  spread(image, {.others = {.seed = is_first ? 100U : 5U}}, [&](const Bound& bound) {
    for (const int64_t value : {100, 101})
      EXPECT_EQ(numbers_of(bound.call("draw", {})), Numbers{value});
  });
}

TEST_F(TwoRanks, TheFirstHearsOfTheWorkOfBoth) {
  const ScratchFolder folder;
  spread(client::example_module(), {.others = {.trace_limit = is_first ? 100 : 0}},
         [&](const Bound& bound) {
           bound.call("main", {x, y});
           check(plait_context_write_trace(bound.context, folder.path("trace").c_str()));
           for (const char* text : {"\"adding\"[^\n]*\"pid\":1,", "\"adding\"[^\n]*\"pid\":2,",
                                    R"("from":"right")", "from other ranks", R"("cat":"wait")"}) {
             EXPECT_THAT(folder.read("trace"), testing::ContainsRegex(text));
           }
         });
}

TEST_F(TwoRanks, EachReadsTheParametersOfItsDevicesFromFilesThatMustAgree) {
  const ScratchFolder folder;
  const ParameterFile same(folder.write("same", safetensors_with("bias", {10, 20})));
  spread(client::parameter_module(), {.parameters = {same}}, [&](const Bound& bound) {
    EXPECT_EQ(numbers_of(bound.call("biased", {x})), (Numbers{11, 22}));
    EXPECT_EQ(numbers_of(bound.call("bias", {none})), (Numbers{10, 20}));
  });
  const ParameterFile own(folder.write("own", safetensors_with("bias", {10, is_first ? 20 : 21})));
  EXPECT_FAILS(join(client::parameter_module(), {.parameters = {own}}), PLAIT_INVALID_ARGUMENT,
               R"(rank 1: the parameter "bias" in )");
}

TEST_F(TwoRanks, WhatGoesWrongOnOneWhileLoadingIsAnErrorOnBoth) {
  EXPECT_FAILS(join(is_first ? client::example_module() : client::holding_module()),
               PLAIT_INVALID_ARGUMENT, R"(rank 1: the module "test.plait" differs from rank 0's)");
  const Module extra = load_image(client::holding_module());
  EXPECT_FAILS(join(client::example_module(),
                    is_first ? ContextOptions() : ContextOptions{.dependencies = {extra}}),
               PLAIT_INVALID_ARGUMENT,
               "rank 1: its modules number 2, but those of rank 0 number 1");
  EXPECT_FAILS(join(client::example_module(), {{"cpu", "cpu:7"}}), PLAIT_NOT_FOUND, "rank 1: ");
  vm::ModuleImage odd = client::example_module();
  client::append(odd.contents.program->devices).spec = "third=cpu";
  EXPECT_FAILS(join(odd), PLAIT_INVALID_ARGUMENT, "3 logical devices cannot be dealt equally to 2");
}

TEST_F(TwoRanks, NothingCrossesThemWhileLoading) {
  const auto loading = [](const std::string& lines) {
    return client::tensor_module("initializer @setup() {\n" + lines + "\nreturn\n}");
  };
  EXPECT_FAILS(join(loading("r0 = call @hal.allocate, 0, 8\n"
                            "r0, i0, r1 = call @hal.transfer, 1, -1, null, r0, 0, null, 0, 8")),
               PLAIT_UNSUPPORTED, "moves values between ranks while it is loading");
  EXPECT_FAILS(join(loading("r0 = call @hal.channel, 0, 1\n"
                            "r0 = call @hal.collective, r0, null, 0, 0, 7, 0, "
                            "null, 0, null, 0, 1, 1, null, 0, null, 0, 1, 1")),
               PLAIT_UNSUPPORTED, "does a collective while it is loading");
}

TEST_F(TwoRanks, ARankThatLeavesEndsTheJob) {
  const Bound bound = join(client::example_module());
  if (!is_first) return;
  for (int call = 0; call < 2; ++call) {
    EXPECT_FAILS(bound.call("main", {x, y}), PLAIT_CANCELLED, "rank 1 has left the job");
  }
}

TEST(Ranks, BadOptionsAreRefusedBeforeMpiIsStarted) {
  const vm::ModuleImage image = client::example_module();
  EXPECT_FAILS(Bound(image, {.others = {.ranks = 3}}), PLAIT_INVALID_ARGUMENT, "no plait_ranks");
  EXPECT_FAILS(Bound(image, {.others = {.ranks = PLAIT_MPI_WORLD, .rank_timeout_ns = -1}}),
               PLAIT_INVALID_ARGUMENT, "rank_timeout_ns is negative");
  EXPECT_FAILS(Bound().context.serve(), PLAIT_INVALID_ARGUMENT, "only the ranks after the first");
}

}  // namespace
}  // namespace plait
