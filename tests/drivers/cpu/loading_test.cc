// Opening devices, and loading code on them.
#include <filesystem>

#include "drivers/cpu/instruction_set.h"
#include "drivers/registry.h"
#include "tests/hal/rig.h"

namespace plait::hal {
namespace {

using drivers::cpu::InstructionSet;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Registry, ListsTheCpu) {
  EXPECT_THAT(drivers::list_drivers(), Contains("cpu"));
  const drivers::PhysicalDevice cpu = drivers::list_devices().at(0);
  EXPECT_EQ(cpu.kind, "cpu");
  EXPECT_THAT(cpu.description, HasSubstr(" on core"));
  EXPECT_GT(cpu.memory_bytes, 0);
}

TEST(Registry, OpensWhatEachSpecAsksForInOrder) {
  const auto devices = open_together(
      {"left=cpu:0,queues=3,spin=7us", "cpu+cuda,threads=1,memory=private,budget=1KiB"});
  const DeviceInfo& left = devices[0]->info();
  const DeviceInfo& right = devices[1]->info();
  EXPECT_EQ(std::tie(left.name, left.kind, left.ordinal, left.queues),
            std::tuple("left", "cpu", 0, 3));
  EXPECT_EQ(left.spin, std::chrono::microseconds(7));
  EXPECT_EQ(std::tie(right.name, right.ordinal, right.budget), std::tuple("cpu#1", 1, 1024));
  EXPECT_THAT(right.description, testing::ContainsRegex("1 thread on .*, private memory"));
  EXPECT_EQ(devices[1]->allocate(1024)->host_data(), nullptr);
  EXPECT_REJECTS(devices[1]->allocate(1025), "cpu#1: cannot allocate");
}

TEST(Registry, SaysWhyADeviceIsAbsent) {
  EXPECT_REJECTS(open_one("cpu:1"), "device \"cpu:1\": there is no cpu:1, only cpu:0");
  EXPECT_REJECTS(open_one("cuda+vulkan:1023"), "cuda");
  EXPECT_REJECTS(open_one("cpu,cores=4095"), "may not use core 4095");
  EXPECT_REJECTS(drivers::open_devices(std::vector<DeviceSpec>(1)), "needs a kind");
}

TEST(InstructionSet, ListsAllThatIsMissing) {
  const InstructionSet old = {"x86_64", {"sse2", "avx"}};
  EXPECT_FALSE(old.check({.architecture = "x86_64", .features = {"avx"}}));
  EXPECT_STREQ(old.check({.architecture = "x86_64", .features = {"avx2", "avx", "fma"}})->what(),
               "this CPU lacks avx2, fma, which the code needs");
  EXPECT_STREQ(old.check({.architecture = "aarch64"})->what(),
               "the code is for aarch64, and this CPU is x86_64");
}

#if defined(__x86_64__)
TEST(InstructionSet, AgreesWithTheCompilersRuntime) {
  const std::vector<std::string> features = InstructionSet::of_host().features;
#define AGREES(name) EXPECT_EQ(std::ranges::count(features, name), !!__builtin_cpu_supports(name))
  AGREES("sse2");
  AGREES("sse4.2");
  AGREES("popcnt");
  AGREES("avx");
  AGREES("avx2");
  AGREES("fma");
  AGREES("fma4");
  AGREES("bmi2");
  AGREES("avx512f");
  AGREES("avx512vl");
  AGREES("avx512vnni");
  AGREES("avx512bf16");
}
#endif

TEST(Loading, ChecksFeaturesBeforeItLooksAtTheCode) {
  ExecutableSource source = test_kernels();
  source.target.features = {"avx9000"};
  source.image = {};
  EXPECT_REJECTS(open_one("cpu")->load(source), "cpu#0: this CPU lacks avx9000");
}

int64_t open_files() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
}

TEST(Loading, RefusesDamagedCodeAndLeavesNoFileOpen) {
  const std::unique_ptr<Device> device = open_one("cpu,threads=0");
  const auto load = [&](std::span<const std::byte> image, const std::string& kernel = "add") {
    return device->load({test_kernels().target, image, {kernel}});
  };
  const std::span<const std::byte> image = test_kernels().image;
  std::vector<std::byte> other_machine(image.begin(), image.end());
  other_machine[18] = std::byte{2};
  const int64_t before = open_files();
  EXPECT_REJECTS(load({}), "not an ELF image");
  EXPECT_REJECTS(load(image.subspan(1)), "not an ELF image");
  for (const size_t bytes : {10, 100, 1000}) EXPECT_REJECTS(load(image.first(bytes)), "cut short");
  EXPECT_REJECTS(load(other_machine), "cannot load");
  EXPECT_REJECTS(load(image, "subtract"), "no kernel \"subtract\"");
  EXPECT_EQ(load(image)->kernel_count(), 1);
  EXPECT_EQ(open_files(), before);
}

TEST(Loading, NeverMistakesNewCodeForCodeThatIsLoaded) {
  const Rig rig("cpu,threads=0");
  ExecutableSource source = test_kernels();
  std::string renamed(reinterpret_cast<const char*>(source.image.data()), source.image.size());
  for (size_t at = 0; (at = renamed.find("mirror", at)) != renamed.npos;) renamed[at] = 'n';
  source.image = std::as_bytes(std::span(renamed));
  EXPECT_REJECTS(rig.device->load(source), "no kernel \"mirror\"");
}

TEST(Loading, CodeOutlivesItsDeviceAndRunsOnAnother) {
  Rig rig("cpu,threads=0");
  rig.executable = Rig("cpu,memory=private").executable;
  const Ref<Buffer> buffer = rig.upload({1});
  await({rig.add(*buffer, 1)});
  EXPECT_THAT(rig.download(*buffer), ElementsAre(2));
}

TEST(Loading, AnotherDriversCodeIsRefused) {
  struct Foreign final : Executable {
    Foreign() : Executable(test_kernels()) {}
  };
  Rig rig("cpu,threads=0");
  rig.executable = make_ref<Foreign>();
  EXPECT_REJECTS(rig.add(*rig.upload({1}), 1), "another driver loaded");
}

}  // namespace
}  // namespace plait::hal
