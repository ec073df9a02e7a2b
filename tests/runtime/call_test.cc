// Blocking calls, and the tensors that go in and out.
#include <gmock/gmock.h>

#include <mutex>
#include <thread>

#include "tests/base/rejects.h"
#include "tests/runtime/client.h"
#include "tests/runtime/modules.h"

namespace plait::client {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Call : public testing::Test {
 protected:
  Session session{example_module()};
};

TEST_F(Call, CrossesDevicesAtAnyLength) {
  EXPECT_THAT(read(session.call("main", {tensor({1, 2, 3}), tensor({10, 20, 30})})),
              ElementsAre(21, 42, 63));
  EXPECT_THAT(read(session.call("main", {tensor({}), tensor({})})), IsEmpty());
  const Tensor ones = tensor(Integers(1000, 1));
  EXPECT_EQ(read(session.call("main", {ones, ones})), Integers(1000, 3));
}

TEST_F(Call, RunsOnTheCallingThread) {
  EXPECT_THAT(read(session.call("thread", {})),
              ElementsAre(reinterpret_cast<int64_t>(__builtin_thread_pointer())));
}

TEST_F(Call, WaitsForAValueThatDecidesAShape) {
  EXPECT_THAT(read(session.call("repeat", {tensor({2})})), ElementsAre(7, 7, 7, 7));
}

TEST_F(Call, AFailureDoesNotHarmTheContext) {
  EXPECT_REJECTS(session.call("main", {tensor({-5}), tensor({1})}), "a sum is negative");
  EXPECT_REJECTS(session.call("repeat", {tensor({-5})}), "a sum is negative");
  EXPECT_REJECTS(session.call("repeat", {tensor({51})}), "[8] 102 is too many");
  EXPECT_THAT(read(session.call("main", {tensor({5}), tensor({1})})), ElementsAre(7));
}

TEST_F(Call, BorrowsTheCallersMemoryUntilNothingRefersToIt) {
  const Integers elements = {4, 5};
  int releases = 0;
  Tensor input = borrow(elements, {}, [](void* count) { ++*static_cast<int*>(count); }, &releases);
  const Tensor sum = session.call("main", {input, input});
  Tensor same = session.call("same", {input});
  input.reset();
  EXPECT_EQ(view(same).data, elements.data());
  EXPECT_EQ(releases, 0);
  same.reset();
  EXPECT_EQ(releases, 1);
}

TEST_F(Call, AResultInPrivateMemoryOutlivesItsContextAndFeedsAnother) {
  const Session other(example_module());
  Tensor first = session.call("main", {tensor({1}), tensor({2})});
  const Tensor same = other.call("same", {first});
  session.context.reset();
  session.module.reset();
  first.reset();
  EXPECT_THAT(read(other.call("main", {same, same})), ElementsAre(15));
  EXPECT_THAT(read(same), ElementsAre(5));
  EXPECT_EQ(view(same).data, view(same).data);
}

TEST_F(Call, ThreadsShareAContext) {
  std::vector<std::jthread> threads;
  for (int64_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int64_t i = 0; i < 200; ++i) {
        const std::vector inputs = {tensor(Integers(i % 5, thread)), tensor(Integers(i % 5, i))};
        const Tensor result = i % 2 ? session.call("main", inputs) : session.start("main", inputs);
        ASSERT_EQ(read(result), Integers(i % 5, thread + 2 * i));
      }
    });
  }
}

TEST(Dispatches, AreReportedWithTheirDevice) {
  struct Log {
    std::mutex mutex;
    std::vector<std::string> lines;
  } log;
  const auto record = [](void* user_data, const plait_dispatch_info* dispatch) {
    EXPECT_LE(dispatch->start_ns, dispatch->end_ns);
    Log& log = *static_cast<Log*>(user_data);
    const std::scoped_lock lock(log.mutex);
    log.lines.push_back(fmt::format("{} on {}", dispatch->label, dispatch->device));
  };
  const Session session(example_module(), {}, {.on_dispatch = record, .user_data = &log});
  session.call("main", {tensor({1}), tensor({2})});
  EXPECT_THAT(log.lines, ElementsAre("adding on 0", "adding on 1"));
}

TEST_F(Call, RefusesTheWrongNumberOfInputs) {
  EXPECT_REJECTS(session.call("main", {tensor({1})}),
                 R"([1] function "main": expected 2 inputs ("x", "y"), got 1)");
  EXPECT_REJECTS(session.start("thread", {tensor({1})}), "expected 0 inputs, got 1");
  EXPECT_REJECTS(session.call("main", {tensor({1}), nullptr}), R"(input 1 "y" is NULL)");
}

TEST_F(Call, RefusesShapesThatDoNotFit) {
  EXPECT_REJECTS(session.call("main", {tensor({1, 2}), tensor({1})}),
                 R"([1] input 1 "y": expected ?xi64 with n = 2 (from "x"), got 1xi64)");
  EXPECT_REJECTS(session.call("same", {tensor({1, 2}, {1, 2})}),
                 R"(input 0 "x": expected ?xi64, got 1x2xi64)");
  EXPECT_REJECTS(session.call("same", {tensor(Integers(1001))}),
                 "expected ?xi64 with n from 0 to 1000, got 1001xi64");
}

TEST(Signatures, FixTypesExtentsAndLowerBounds) {
  vm::ModuleImage image = example_module();
  const auto& signatures = image.contents.program->signatures;
  signatures[0]->inputs[1]->element_type = PLAIT_F32;
  signatures[1]->inputs[0]->shape[0]->extent = 3;
  signatures[2]->symbols[0]->min = 2;
  signatures[2]->symbols[0]->max = INT64_MAX;
  const Session session(image);
  const Tensor one = tensor({1});
  EXPECT_REJECTS(session.call("add", {one, one}), R"(input 1 "y": expected ?xf32, got 1xi64)");
  EXPECT_REJECTS(session.call("main", {one, one}), R"(input 0 "x": expected 3xi64, got 1xi64)");
  EXPECT_REJECTS(session.call("repeat", {one}), "expected ?xi64 with n at least 2, got 1xi64");
}

TEST_F(Call, RefusesAMalformedRequestAndLeavesTheOutputsAlone) {
  plait_tensor* output = nullptr;
  const plait_call good = {sizeof good, find(session.module, "thread"), 0, nullptr, 1, &output};
  const auto attempt = [&](auto member, auto value) {
    plait_call call = good;
    call.*member = value;
    check(plait_invoke(session.context.get(), &call));
  };
  EXPECT_REJECTS(check(plait_invoke(nullptr, &good)), "context is NULL");
  EXPECT_REJECTS(attempt(&plait_call::struct_size, 0), "call: struct_size is 0");
  EXPECT_REJECTS(attempt(&plait_call::output_count, 2), R"(expected 1 output ("result"), got 2)");
  EXPECT_REJECTS(attempt(&plait_call::outputs, nullptr), "outputs is NULL");
  EXPECT_REJECTS(attempt(&plait_call::function, find(load(example_module()), "thread")),
                 "the function is not one of those of test.plait");
  EXPECT_REJECTS(attempt(&plait_call::function, nullptr), "function is NULL");
  EXPECT_EQ(output, nullptr);
}

TEST(Wrap, RefusesMemoryThatDoesNotFitAndThenDoesNotReleaseIt) {
  const auto wrap = [](plait_element_type type, Integers shape, const void* data, size_t size) {
    const plait_tensor_view view = {sizeof view, type, shape.size(), shape.data(), data, size};
    plait_tensor* tensor = nullptr;
    check(plait_tensor_wrap(&view, [](void*) { ADD_FAILURE(); }, nullptr, &tensor));
  };
  alignas(8) const char bytes[16] = {};
  EXPECT_REJECTS(wrap(PLAIT_F32, {2, 3}, bytes, 16), "2x3xf32 takes 24 bytes, but the size is 16");
  EXPECT_REJECTS(wrap(PLAIT_F32, {}, bytes + 2, 4), "f32 data must be aligned to 4 bytes");
  EXPECT_REJECTS(wrap(PLAIT_F32, {}, nullptr, 4), "data is NULL");
  EXPECT_REJECTS(wrap(PLAIT_F32, {-2, -2}, bytes, 16), "the shape [-2, -2] has a negative extent");
  EXPECT_REJECTS(wrap(PLAIT_F32, {INT64_MAX, 2}, bytes, 0), "is too large to address");
  EXPECT_REJECTS(wrap(static_cast<plait_element_type>(8), {}, bytes, 1), "unknown element type 8");
  EXPECT_REJECTS(wrap(PLAIT_F32, Integers(25, 1), bytes, 4),
                 "[5] shape: 25 axes are more than the limit of 24");
}

}  // namespace
}  // namespace plait::client
