// Loading and describing modules, and binding their devices.
#include <gmock/gmock.h>

#include <functional>

#include "tests/base/rejects.h"
#include "tests/base/scratch_folder.h"
#include "tests/runtime/client.h"
#include "tests/runtime/modules.h"

namespace plait::client {
namespace {

using testing::ElementsAre;

vm::ModuleImage example_with(const std::function<void(schema::ProgramT&)>& change) {
  vm::ModuleImage image = example_module();
  change(*image.contents.program);
  return image;
}

TEST(Modules, DescribeTheirFunctionsAndDevices) {
  const Module module = load(example_module());
  const plait_module_info& info = *plait_module_describe(module.get());
  EXPECT_EQ(info.function_count, 5);
  ASSERT_EQ(info.device_count, 2);
  EXPECT_STREQ(info.device_specs[0], "left=cpu,threads=1");

  const plait_function_info& function = *find(module, nullptr);
  EXPECT_STREQ(function.name, "main");
  ASSERT_EQ(function.input_count, 2);
  const plait_tensor_info& input = *function.inputs[1];
  EXPECT_STREQ(input.name, "y");
  EXPECT_EQ(input.element_type, PLAIT_I64);
  ASSERT_EQ(input.rank, 1);
  EXPECT_EQ(input.dimensions[0]->extent, -1);
  EXPECT_EQ(input.dimensions[0]->symbol, function.symbols[0]);
  EXPECT_EQ(function.symbols[0]->max, 1000);
  EXPECT_EQ(function.outputs[0]->dimensions[0]->symbol, nullptr);
}

TEST(Modules, ListTheirFunctionsWhenOneIsMissing) {
  EXPECT_REJECTS(find(load(example_module()), "sum"),
                 R"([2] test.plait: has no function "sum"; it has "add", "main", "repeat")");
  const Module single = load(example_with([](auto& program) { program.signatures.resize(1); }));
  EXPECT_STREQ(find(single, nullptr)->name, "add");
}

TEST(Modules, GiveACodeForEachBadFile) {
  const ScratchFolder folder;
  vm::write_module(example_module(), folder.path("whole"));
  EXPECT_NE(load(folder.path("whole")), nullptr);
  EXPECT_REJECTS(load(folder.path("absent")), "[2] ");
  EXPECT_REJECTS(load(folder.write("text", "hello")), "[1] ");
  EXPECT_REJECTS(load(folder.write("half", folder.read("whole").substr(0, 999))), "[4] ");
}

TEST(Modules, AreRefusedIfTheirProgramContradictsThem) {
  const std::function<void(schema::ProgramT&)> changes[] = {
      [](auto& program) { program.signatures[0]->name = "absent"; },
      [](auto& program) { program.signatures[0]->inputs.pop_back(); },
      [](auto& program) { program.signatures[0]->inputs[0]->element_type = 200; },
      [](auto& program) { program.signatures[0]->inputs[0]->shape[0]->symbol = 1; },
      [](auto& program) { program.executables[0]->segment = 1; },
      [](auto& program) { program.devices[0]->executables = {1}; },
      [](auto& program) { program.devices[0]->spec = "abacus"; },
  };
  for (const auto& change : changes) {
    EXPECT_REJECTS(load(example_with(change)), "[4] test.plait: the module is damaged: ");
  }
}

TEST(Modules, TakeALargerStructOnlyIfItsNewFieldsAreZero) {
  struct {
    plait_module_options options;
    size_t newer;
  } grown = {{.struct_size = sizeof grown}, 0};
  plait_module* module = nullptr;
  EXPECT_REJECTS(check(plait_module_load(&grown.options, &module)), "neither a path nor data");
  grown.newer = 1;
  EXPECT_REJECTS(check(plait_module_load(&grown.options, &module)), "[3] options: sets fields");
}

TEST(Structs, AreRefusedIfNoReleaseHasTheirSize) {
  const Module module = load(example_module());
  constexpr size_t kRight = sizeof(plait_context_options);
  for (const size_t size : {size_t{0}, sizeof(void*), kRight + 1, size_t{1} << 40}) {
    const plait_context_options options = {.struct_size = size};
    plait_context* context = nullptr;
    EXPECT_REJECTS(check(plait_context_create(module.get(), &options, &context)),
                   fmt::format("[1] options: struct_size is {}; set it to", size));
  }
}

TEST(Binding, GivenKeysOverrideStoredOnes) {
  const Session session(example_module(), {"cpu", "right=cpu,threads=0,queues=2"});
  const plait_context* context = session.context.get();
  EXPECT_STREQ(plait_context_device(context, 0)->spec, "cpu:0,threads=1");
  EXPECT_STREQ(plait_context_device(context, 1)->name, "right");
  EXPECT_STREQ(plait_context_device(context, 1)->spec, "cpu:0,threads=0,queues=2,memory=private");
  EXPECT_EQ(plait_context_device(context, 2), nullptr);
  EXPECT_THAT(read(session.call("main", {tensor({1}), tensor({2})})), ElementsAre(5));
}

TEST(Binding, TransfersAreElidedWhereMemoryIsShared) {
  const Session session(example_module(), {"cpu", "cpu,memory=shared,budget=8000"});
  const Tensor ones = tensor(Integers(1000, 1));
  EXPECT_EQ(read(session.call("main", {ones, ones})), Integers(1000, 3));
  const Session copying(example_module(), {"cpu", "cpu,budget=8000"});
  EXPECT_REJECTS(copying.call("main", {ones, ones}), "[5] ");
}

TEST(Binding, RefusesSpecsThatDoNotFit) {
  const Module module = load(example_module());
  EXPECT_REJECTS(create_context(module, {"cpu"}),
                 R"([1] test.plait: expected 2 devices ("left=cpu,)");
  EXPECT_REJECTS(create_context(module, {"cpu", "cpu,thread=1"}), R"(did you mean "threads"?)");
  EXPECT_REJECTS(create_context(module, {"right=cpu", "left=cpu"}),
                 R"(device 0 is "left", not "right")");
  EXPECT_REJECTS(create_context(module, {"cpu", "cpu,arch=host"}), "arch is chosen when compiling");
  EXPECT_REJECTS(create_context(module, {"cpu", nullptr}), "a device spec is NULL");
}

TEST(Binding, RefusesAnAbsentDevice) {
  const Module module = load(example_module());
  EXPECT_REJECTS(create_context(module, {"cpu", "cpu:7"}), "[2] ");
  EXPECT_REJECTS(create_context(module, {"cpu", "cuda+cpu:7"}), "there is no cpu:7");
  const Module for_cuda =
      load(example_with([](auto& program) { program.executables[0]->format = "cuda-ptx"; }));
  EXPECT_REJECTS(create_context(for_cuda, {"cuda:1000", "cuda"}),
                 R"([2] device "left=cuda:1000": )");
}

TEST(Binding, RefusesACpuThatLacksTheModulesInstructions) {
  // No processor has both of these.
  const Module module = load(
      example_with([](auto& program) { program.executables[0]->features = {"avx512f", "sve2"}; }));
  EXPECT_REJECTS(create_context(module), "[3] test.plait: ");
  EXPECT_REJECTS(create_context(module),
                 std::string(PLAIT_TEST_ARCHITECTURE) == "x86_64" ? "sve2" : "avx512f");
}

TEST(Binding, RefusesCodeForAnotherKindOfDevice) {
  EXPECT_REJECTS(Session(example_with([](auto& p) { p.executables[0]->format = "cuda-ptx"; })),
                 R"([3] test.plait: device "left" has no code for cpu, only for cuda)");
  EXPECT_REJECTS(Session(example_module(), {"cpu", "cuda+vulkan"}),
                 R"(device "right" has no code for cuda+vulkan, only for cpu; compile with)");
}

TEST(Library, HasTheProjectsVersion) { EXPECT_STREQ(plait_version(), PLAIT_VERSION); }

TEST(Machine, HasACpu) {
  const plait_machine_info* machine = nullptr;
  check(plait_machine_query(&machine));
  const plait_driver_info& driver = *machine->drivers[0];
  EXPECT_STREQ(driver.kind, "cpu");
  EXPECT_STREQ(driver.unavailable, "");
  EXPECT_STREQ(driver.devices[0]->spec, "cpu:0");
  plait_machine_release(machine);
}

}  // namespace
}  // namespace plait::client
