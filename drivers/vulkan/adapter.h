// What a physical device offers.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "drivers/vulkan/instance.h"

namespace plait::drivers::vulkan {

// The structures that features are asked for and enabled with.
struct Features {
  // Links them, and returns the first. A copy has to be linked again.
  VkPhysicalDeviceFeatures2* chain();

  VkPhysicalDeviceFeatures2 core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
};

// A physical device that can run Plait's kernels.
struct Adapter {
  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  // Of its largest device-local heap.
  int64_t memory_bytes() const;

  Ref<Instance> instance;
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties = {};
  VkPhysicalDeviceMemoryProperties memory = {};
  uint64_t largest_allocation = 0;
  uint32_t subgroup_size = 0;

  // What is to be enabled: all that the driver or a kernel may use.
  Features features;
  std::vector<std::string> feature_names;
  std::vector<const char*> extensions;

  uint32_t compute_family = 0;
  std::optional<uint32_t> transfer_family;  // One that only copies: a card's DMA engine.
  uint32_t timestamp_bits = 0;              // Of the compute family. Zero if it has no timestamps.
  bool calibrates_timestamps = false;       // Against CLOCK_MONOTONIC.
};

// Discrete cards first and software last, and otherwise in the loader's order. If there is none,
// throws kNotFound, with what each physical device lacks.
std::vector<Adapter> find_adapters(const Ref<Instance>& instance);

// Keeps the first instance that has a card for as long as the process lives. NVIDIA's driver is
// reported to fail, or to number the lanes of a subgroup wrongly, after some ten instances have
// come and gone. A software device has its driver unloaded when it is closed. Thread-safe.
class InstanceKeeper {
 public:
  // As find_adapters, of that instance or else of a new one.
  std::vector<Adapter> adapters(const std::function<Ref<Instance>()>& make_instance);

 private:
  std::mutex mutex_;
  Instance* kept_ = nullptr;
};

}  // namespace plait::drivers::vulkan
