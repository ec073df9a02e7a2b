// hal.collective among the devices of one process.
#include <optional>

#include "tests/base/scratch_folder.h"
#include "tests/runtime/example.h"

namespace plait {
namespace {

TEST(Collectives, EachKindGivesEachMemberItsPart) {
  const Tensor x(Numbers{1, 2, 3, 4}), y(Numbers{10, 20, 30, 40}), none{Numbers()};
  for (const char* spec : {"cpu", "cpu,threads=0"}) {
    const Bound bound(client::collective_module(), {{spec, spec}});
    EXPECT_EQ(numbers_of(bound.call("all_reduce", {x, y})), (Numbers{11, 22, 33, 44}));
    EXPECT_EQ(numbers_of(bound.start("all_gather", {x, y})), (Numbers{1, 2, 3, 4, 10, 20, 30, 40}));
    EXPECT_EQ(numbers_of(bound.call("reduce_scatter", {x, y})), (Numbers{33, 44}));
    EXPECT_EQ(numbers_of(bound.start("all_to_all", {x, y})), (Numbers{3, 4, 30, 40}));
    EXPECT_EQ(numbers_of(bound.call("broadcast", {x, y})), (Numbers{1, 2, 3, 4}));
    EXPECT_EQ(numbers_of(bound.call("all_reduce", {none, none})), Numbers{});
  }
}

TEST(Collectives, ACallbackOfOneMayStartAnother) {
  struct Scene {
    std::optional<Bound> bound;
    Tensor x{Numbers{1, 2}}, inner;
    bool has_started = false;
  } scene;
  const auto start_another = [](void* user_data, const plait_operation_info* operation) {
    Scene& scene = *static_cast<Scene*>(user_data);
    if (operation->queue != PLAIT_COLLECTIVE_QUEUE || std::exchange(scene.has_started, true))
      return;
    scene.inner = scene.bound->start("all_reduce", {scene.x, scene.x});
  };
  scene.bound.emplace(
      client::collective_module(),
      ContextOptions{.devices = {"cpu,threads=0", "cpu,threads=0"},
                     .others = {.user_data = &scene, .on_operation = start_another}});
  EXPECT_EQ(numbers_of(scene.bound->start("broadcast", {scene.x, scene.x})), (Numbers{1, 2}));
  EXPECT_EQ(numbers_of(scene.inner), (Numbers{2, 4}));
}

TEST(Collectives, ShowInATraceUnderTheirStep) {
  vm::ModuleImage image = client::collective_module();
  auto& steps = client::signature_of(image, "all_gather").steps;
  for (const char* input : {"x", "y"}) {
    schema::StepT& step = client::append(steps);
    step.kind = "transfer";
    step.labels = {input};
  }
  schema::StepT& step = client::append(steps);
  step.kind = "all-gather";
  step.labels = {"both"};
  step.predicted_seconds = {0.25};
  step.members = {0, 1};

  const ScratchFolder folder;
  const Bound bound(image, {.others = {.trace_limit = 100}});
  const Tensor x(Numbers{1, 2});
  bound.call("all_gather", {x, x});
  check(plait_context_write_trace(bound.context, folder.path("trace").c_str()));
  using testing::HasSubstr;
  EXPECT_THAT(
      folder.read("trace"),
      AllOf(HasSubstr(R"("name":"copy y")"), HasSubstr(R"("name":"all-gather both")"),
            HasSubstr(R"("step":2,"bytes":32)"), HasSubstr(R"("predicted_us":250000.000)")));
}

TEST(Collectives, MisuseIsAnError) {
  const std::pair<std::string, const char*> cases[] = {
      {"r1 = call @hal.channel", "a channel that has no members"},
      {"r1 = call @hal.channel, 0, -1", "the host cannot be a member"},
      {"r1 = call @hal.collective, r0, null, 5, 0, 7, 0", "unknown collective 5"},
      {"r1 = call @hal.collective, r0, null, 0, 4, 7, 0", "unknown reduction 4"},
      {"r1 = call @hal.collective, r0, null, 0, 0, 7, 0", "does not fit its channel of 1"},
      {"r1 = call @hal.collective, r0, null, 4, 0, 7, 0,  null, 0, null, 0, 1, 1",
       "lacks a buffer"},
      {"r1 = call @hal.collective, r0, null, 0, 0, 7, 0,  null, 0, null, 0, 1, 1", "no buffer"},
      {"r1 = call @hal.collective, r0, null, 0, 0, 7, 0,  null, 0, null, 0, 9223372036854775807, 2",
       "its size overflows"},
  };
  for (const auto& [line, message] : cases) {
    const Bound bound(
        client::tensor_module("export @main(r.fence) -> rr {\nr0 = call @hal.channel, 0\n" + line +
                              "\nreturn null, null\n}"));
    EXPECT_FAILS(bound.call("main", {}), PLAIT_INVALID_ARGUMENT, message);
  }
}

}  // namespace
}  // namespace plait
