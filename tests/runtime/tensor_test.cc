#include <array>

#include "tests/base/scratch_folder.h"
#include "tests/runtime/example.h"

namespace plait {
namespace {

constexpr int64_t kPrivateDevice = 1;

TEST(Tensors, AreCopiedToAnyDeviceAndOutliveItsContext) {
  Tensor there, back;
  {
    const Bound example;
    there = example.context.copy_to(kPrivateDevice, Tensor(Numbers{1, 2, 3}));
    EXPECT_GT(plait_context_peak_bytes(example.context, kPrivateDevice), 0);
    EXPECT_EQ(plait_context_peak_bytes(example.context, 0), 0);
    back = example.context.copy_to(PLAIT_HOST, example.start("main", {there, there}));
    EXPECT_EQ(numbers_of(example.context.copy_to(kPrivateDevice, Tensor(Numbers{}))), Numbers{});
  }
  EXPECT_EQ(numbers_of(there), (Numbers{1, 2, 3}));
  EXPECT_EQ(numbers_of(Bound().call("add", {there, back})), (Numbers{4, 8, 12}));
}

TEST(Tensors, BadRequestsAreRefused) {
  const Bound example(client::example_module(), {{"cpu", "cpu,budget=1MiB"}});
  const Context& context = example.context;
  EXPECT_FAILS(context.allocate(2, PLAIT_F32, {}), PLAIT_INVALID_ARGUMENT, "no device 2");
  EXPECT_FAILS(context.allocate(0, PLAIT_F32, {-1}), PLAIT_INVALID_ARGUMENT, "negative extent");
  EXPECT_FAILS(context.allocate(1, PLAIT_F32, {1 << 20}), PLAIT_RESOURCE_EXHAUSTED, "budget");
  const Tensor negative(Numbers{-1});
  EXPECT_FAILS(context.copy_to(0, example.start("add", {negative, negative})), PLAIT_FAILED_CHECK,
               "a sum is negative");
  EXPECT_FAILS(negative.to_vector<float>(), PLAIT_INVALID_ARGUMENT, "element type 7, not 1");
}

TEST(Destinations, GetResultsWhoseSizeDependsOnData) {
  const Bound example;
  std::array<int64_t, 5> memory = {};
  const Tensor room = Tensor::wrap(memory.data(), 5, {5});
  const Tensor sevens = example.start("repeat", {Tensor(Numbers{2})}, {}, {}, {{room}});
  EXPECT_EQ(sevens.shape(), Extents{4});
  EXPECT_EQ(sevens.read().data, memory.data());
  EXPECT_THAT(memory, testing::ElementsAre(7, 7, 7, 7, 0));
  EXPECT_FAILS(example.call("repeat", {Tensor(Numbers{3})}, {{room}}), PLAIT_INVALID_ARGUMENT,
               R"(output 0 "result": the destination is 5xi64, but the result is 6xi64)");
  EXPECT_FAILS(example.start("repeat", {Tensor(Numbers{3})}, {}, {}, {{room}}).read(),
               PLAIT_INVALID_ARGUMENT, "the result is 6xi64");
}

TEST(Destinations, OnAPrivateDeviceAreReadAfresh) {
  const Bound example;
  const Tensor room = example.context.allocate(kPrivateDevice, PLAIT_I64, {1});
  for (const int64_t n : {1, 2}) {
    const Tensor x(Numbers{n});
    example.call("add", {x, x}, {{room}});
    EXPECT_EQ(numbers_of(room), Numbers{2 * n});
  }
}

TEST(Destinations, ThatDoNotFitAreRefused) {
  const Bound example;
  const Tensor x(Numbers{1, 2});
  const auto add_into = [&](const Tensor& room) { example.call("add", {x, x}, {{room}}); };
  const Numbers fixed(2);
  EXPECT_FAILS(add_into(Tensor::wrap(fixed.data(), 2, {2})), PLAIT_INVALID_ARGUMENT, "read-only");
  EXPECT_FAILS(add_into(Tensor(std::vector<double>(2))), PLAIT_INVALID_ARGUMENT, "f64, not of i64");
  EXPECT_FAILS(add_into(Tensor(Numbers(2), {2, 1})), PLAIT_INVALID_ARGUMENT, "is 2x1xi64, but");
  EXPECT_FAILS(example.call("add", {x, x}, {{x}, {0}}), PLAIT_INVALID_ARGUMENT,
               "overlaps the donated input 0");
}

TEST(Destinations, MayBeResultsThatHaveNoShapeYet) {
  const Bound example;
  const Semaphore go;
  const Tensor x(Numbers{1, 2});
  const Tensor room = example.start("repeat", {x}, go.at(1));
  const Tensor sum = example.start("add", {x, x}, {}, {}, {{room}});
  go.signal(1);
  EXPECT_EQ(numbers_of(sum), (Numbers{2, 4}));
  EXPECT_EQ(sum.read().data, room.read().data);
}

TEST(Destinations, MustNotOverlapEachOtherOrAResultThatIsAnInput) {
  vm::ModuleImage image = client::tensor_module(R"(
    export @pair(r.fence, r.x) -> rrr {
      return r.fence, r.x, r.x
    })");
  auto& outputs = client::signature_of(image, "pair").outputs;
  outputs.push_back(std::make_unique<schema::TensorInfoT>(*outputs[0]));
  const Bound bound(image);
  std::array<int64_t, 3> memory = {};
  const Tensor front = Tensor::wrap(&memory[0], 2, {2}), back = Tensor::wrap(&memory[1], 2, {2});
  EXPECT_FAILS(bound.call("pair", {Tensor(Numbers(2))}, {.destinations = {front, back}}),
               PLAIT_INVALID_ARGUMENT, "overlaps that of output 0");
  EXPECT_FAILS(bound.call("pair", {front}, {.destinations = {back, nullptr}}),
               PLAIT_INVALID_ARGUMENT, "overlaps the result, which is an input");
}

TEST(Donation, EndsTheHandleUnlessTheInputsAreRefused) {
  const Bound example;
  const Tensor x(Numbers{1, 2}), y(Numbers{3, 4});
  EXPECT_FAILS(example.call("add", {x, Tensor(Numbers{1})}, {.donated = {0}}),
               PLAIT_INVALID_ARGUMENT, "expected");
  EXPECT_EQ(numbers_of(example.start("add", {x, y}, {}, {}, {.donated = {0}})), (Numbers{4, 6}));
  EXPECT_FAILS(x.read(), PLAIT_INVALID_ARGUMENT, "has been donated");
  EXPECT_FAILS(example.call("add", {y, x}), PLAIT_INVALID_ARGUMENT,
               R"(input 1 "y": the tensor has been donated)");
  EXPECT_FAILS(example.call("add", {y, y}, {{x}}), PLAIT_INVALID_ARGUMENT,
               "the destination of output 0: the tensor has been donated");
}

TEST(Trace, HoldsWhatRanSinceTheLastOne) {
  const ScratchFolder folder;
  const Bound example(client::example_module(), {.others = {.trace_limit = 100}});
  const auto trace = [&] {
    check(plait_context_write_trace(example.context, folder.path("trace.json").c_str()));
    return folder.read("trace.json");
  };
  const Tensor x(Numbers{1});
  example.call("thread", {});
  check(plait_context_write_trace(example.context, nullptr));
  example.call("main", {x, x});
  EXPECT_NE(Handle<plait_error>(
                plait_context_write_trace(example.context, folder.path("no/folder").c_str()))
                .get(),
            nullptr);
  using testing::HasSubstr;
  EXPECT_THAT(trace(), AllOf(HasSubstr(R"("name":"adding")"), HasSubstr(R"("to":"right")"),
                             Not(HasSubstr("identifying"))));
  EXPECT_THAT(trace(), Not(HasSubstr("adding")));
  EXPECT_FAILS(check(plait_context_write_trace(Bound().context, nullptr)), PLAIT_INVALID_ARGUMENT,
               "no trace_limit");
}

TEST(Log, TellsOfBindingsCopiesAndFailures) {
  std::vector<std::string> lines;
  const Bound example(client::example_module(), {.others = logging_to(lines)});
  const Tensor negative(Numbers{-1}), one(Numbers{1}), room(Numbers(1));
  example.call("main", {one, one}, {{room}});
  EXPECT_FAILS(example.start("add", {negative, negative}).read(), PLAIT_FAILED_CHECK, "");
  EXPECT_THAT(lines, testing::ElementsAre(testing::StartsWith(R"(3 bound "left" to cpu:0)"),
                                          testing::StartsWith(R"(3 bound "right" to cpu:0)"),
                                          "2 main: output 0 is copied to its destination",
                                          "1 add: a sum is negative"));
}

}  // namespace
}  // namespace plait
