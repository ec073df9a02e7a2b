// Which device a spec gets.
#include <cstdio>
#include <cstdlib>

#include "drivers/vulkan/adapter.h"
#include "drivers/vulkan/vulkan_driver.h"
#include "tests/drivers/vulkan/fixture.h"

namespace plait::drivers::vulkan {
namespace {

std::string kind_bound_by(const std::string& text) {
  const DeviceSpec specs[] = {DeviceSpec::parse(text)};
  return open_devices(specs).front()->info().kind;
}

TEST_F(Vulkan, IsListedAndOpenedByTheRegistry) {
  const std::vector<PhysicalDevice> devices = list_devices();
  const auto listed = std::ranges::find(devices, "vulkan", &PhysicalDevice::kind);
  ASSERT_NE(listed, devices.end());
  EXPECT_EQ(listed->description, rig->device->info().description);
  EXPECT_EQ(listed->queues, rig->device->info().queues);
  EXPECT_GT(listed->memory_bytes, 0);
  if (listed->description.starts_with("llvmpipe")) EXPECT_TRUE(listed->software);

  EXPECT_EQ(kind_bound_by("vulkan"), "vulkan");
  EXPECT_EQ(kind_bound_by("vulkan:0"), "vulkan");
  EXPECT_EQ(kind_bound_by("vulkan+cpu"), listed->software ? "cpu" : "vulkan");
  EXPECT_REJECTS(kind_bound_by("vulkan:99"), "there is no vulkan:99, only vulkan:0");
}

// An imaginary machine, whose physical devices are entries here. The first is too old.
constexpr VkPhysicalDeviceType kImaginedTypes[] = {
    VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_CPU,
    VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU};

// Calls `kFunction` of the real instance on its first device, whichever is asked about.
template <auto kFunction>
constexpr auto kOnRealDevice = [](VkPhysicalDevice /*imagined*/, auto... rest) {
  const Instance& real = *interposed_instance(Disguise::kNone);
  uint32_t count = 1;
  VkPhysicalDevice device = VK_NULL_HANDLE;
  real.vkEnumeratePhysicalDevices(real.handle(), &count, &device);
  return (real.*kFunction)(device, rest...);
};

#define REDIRECT(name) imagined->name = kOnRealDevice<&Instance::name>

template <uint32_t kDevices>
std::vector<PhysicalDevice> list_imagined() {
  const Ref<Instance> imagined = make_ref<Instance>(system_entry_point());
  REDIRECT(vkEnumerateDeviceExtensionProperties);
  REDIRECT(vkGetPhysicalDeviceCalibrateableTimeDomainsEXT);
  REDIRECT(vkGetPhysicalDeviceFeatures2);
  REDIRECT(vkGetPhysicalDeviceMemoryProperties);
  REDIRECT(vkGetPhysicalDeviceQueueFamilyProperties);
  imagined->vkEnumeratePhysicalDevices = [](VkInstance, uint32_t* count, VkPhysicalDevice* all) {
    *count = kDevices;
    for (uintptr_t index = 0; all != nullptr && index < kDevices; ++index) {
      all[index] = reinterpret_cast<VkPhysicalDevice>(index);
    }
    return VK_SUCCESS;
  };
  imagined->vkGetPhysicalDeviceProperties2 = [](VkPhysicalDevice device, auto all) {
    kOnRealDevice<&Instance::vkGetPhysicalDeviceProperties2>(device, all);
    const auto index = reinterpret_cast<uintptr_t>(device);
    all->properties.deviceType = kImaginedTypes[index];
    all->properties.apiVersion = index == 0 ? VK_API_VERSION_1_1 : VK_API_VERSION_1_2;
    std::snprintf(all->properties.deviceName, VK_MAX_PHYSICAL_DEVICE_NAME_SIZE, "number %zu",
                  index);
  };
  return list_among(find_adapters(imagined));
}

TEST_F(Vulkan, CardsComeFirstAndUnfitOnesAreLeftOut) {
  using Seen = std::tuple<int, std::string, bool>;
  std::vector<Seen> seen;
  for (const PhysicalDevice& it : list_imagined<4>()) {
    seen.emplace_back(it.index, it.description, it.software);
  }
  EXPECT_THAT(seen, testing::ElementsAre(Seen(0, "number 3, Vulkan 1.2", false),
                                         Seen(1, "number 2, Vulkan 1.2", false),
                                         Seen(2, "number 1, Vulkan 1.2", true)));
  EXPECT_REJECTS(list_imagined<1>(), "number 0 lacks Vulkan 1.2");
  EXPECT_REJECTS(list_imagined<0>(), "no Vulkan driver found a device");
}

TEST_F(VulkanCard, KeepsItsInstanceWhereASoftwareDeviceDoesNot) {
  for (const auto& [disguise, expected] :
       {std::pair(Disguise::kDiscreteCard, 1), {Disguise::kNone, 3}}) {
    InstanceKeeper keeper;
    int made = 0;
    const auto make = [&] { return ++made, interposed_instance(disguise); };
    for (int use = 0; use < 3; ++use) {
      EXPECT_EQ(keeper.adapters(make).front().instance, interposed_instance(disguise));
    }
    EXPECT_EQ(made, expected);
  }
}

// In a new process, as this one may have kept an instance that has a card.
TEST(WithoutVulkanDeathTest, OtherKindsStillBindAndVulkanGivesTheReason) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto try_without_drivers = [] {
    for (const char* name : {"VK_DRIVER_FILES", "VK_ICD_FILENAMES"}) {
      setenv(name, "/dev/null/none.json", 1);
    }
    EXPECT_EQ(std::ranges::count(list_devices(), "vulkan", &PhysicalDevice::kind), 0);
    EXPECT_EQ(kind_bound_by("vulkan+cpu"), "cpu");
    EXPECT_REJECTS(kind_bound_by("vulkan"), "there is no vulkan device (");
    std::_Exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(try_without_drivers(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace plait::drivers::vulkan
