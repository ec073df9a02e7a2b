#include "drivers/vulkan/adapter.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "base/text.h"

namespace plait::drivers::vulkan {
namespace {

struct FeatureRow {
  std::string_view name;
  bool required;
  VkBool32& (*flag)(Features&);
};

#define PLAIT_VULKAN_FEATURE(structure, name, required) \
  {#name, required, [](Features& features) -> VkBool32& { return features.structure.name; }}

constexpr FeatureRow kFeatureRows[] = {
    PLAIT_VULKAN_FEATURE(v12, timelineSemaphore, true),
    PLAIT_VULKAN_FEATURE(v12, bufferDeviceAddress, true),
    PLAIT_VULKAN_FEATURE(core.features, shaderInt64, true),
    PLAIT_VULKAN_FEATURE(subgroups, computeFullSubgroups, true),
    PLAIT_VULKAN_FEATURE(core.features, shaderFloat64, false),
    PLAIT_VULKAN_FEATURE(core.features, shaderInt16, false),
    PLAIT_VULKAN_FEATURE(v11, storageBuffer16BitAccess, false),
    PLAIT_VULKAN_FEATURE(v12, shaderFloat16, false),
    PLAIT_VULKAN_FEATURE(v12, shaderInt8, false),
    PLAIT_VULKAN_FEATURE(v12, storageBuffer8BitAccess, false),
    PLAIT_VULKAN_FEATURE(v12, scalarBlockLayout, false),
    PLAIT_VULKAN_FEATURE(v12, shaderSubgroupExtendedTypes, false),
};

// Asks one physical device what it has, and notes what it lacks.
class Survey {
 public:
  Survey(const Ref<Instance>& instance, VkPhysicalDevice handle)
      : api_(*instance), adapter_{.instance = instance, .handle = handle} {
    VkPhysicalDeviceProperties2 core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    api_.vkGetPhysicalDeviceProperties2(handle, &core);
    adapter_.properties = core.properties;
    // An older device must not even be asked about the rest.
    if (!need(core.properties.apiVersion >= VK_API_VERSION_1_2, "Vulkan 1.2")) return;
    if (!read_extensions()) return;
    read_properties();
    read_features();
    read_families();
    api_.vkGetPhysicalDeviceMemoryProperties(handle, &adapter_.memory);
  }

  const Adapter& adapter() const { return adapter_; }
  const std::vector<std::string_view>& lacks() const { return lacks_; }

 private:
  bool need(bool present, std::string_view name) {
    if (!present) lacks_.push_back(name);
    return present;
  }

  bool read_extensions() {
    const auto offered =
        gather<VkExtensionProperties>("list a device's extensions", [&](auto count, auto items) {
          return api_.vkEnumerateDeviceExtensionProperties(adapter_.handle, nullptr, count, items);
        });
    const auto enable = [&](const char* name) {
      const bool present = std::ranges::any_of(offered, [&](const VkExtensionProperties& it) {
        return std::string_view(it.extensionName) == name;
      });
      if (present) adapter_.extensions.push_back(name);
      return present;
    };
    if (enable(VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME)) {
      const auto domains = gather<VkTimeDomainEXT>("list clocks", [&](auto count, auto items) {
        return api_.vkGetPhysicalDeviceCalibrateableTimeDomainsEXT(adapter_.handle, count, items);
      });
      adapter_.calibrates_timestamps =
          std::ranges::count(domains, VK_TIME_DOMAIN_DEVICE_EXT) > 0 &&
          std::ranges::count(domains, VK_TIME_DOMAIN_CLOCK_MONOTONIC_EXT) > 0;
    }
    return need(enable(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME) ||
                    adapter_.properties.apiVersion >= VK_API_VERSION_1_3,
                VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  }

  void read_properties() {
    VkPhysicalDeviceMaintenance4Properties buffers = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES,
        .maxBufferSize = UINT64_MAX};
    VkPhysicalDeviceVulkan12Properties v12 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
        adapter_.properties.apiVersion >= VK_API_VERSION_1_3 ? &buffers : nullptr};
    VkPhysicalDeviceVulkan11Properties v11 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &v12};
    VkPhysicalDeviceProperties2 core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
    api_.vkGetPhysicalDeviceProperties2(adapter_.handle, &core);
    adapter_.largest_allocation = std::min(v11.maxMemoryAllocationSize, buffers.maxBufferSize);
    adapter_.subgroup_size = v11.subgroupSize;
    need(v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT, "subgroup shuffles");
    need(v12.shaderSignedZeroInfNanPreserveFloat32, "shaderSignedZeroInfNanPreserveFloat32");
  }

  void read_features() {
    Features offered;
    api_.vkGetPhysicalDeviceFeatures2(adapter_.handle, offered.chain());
    for (const FeatureRow& row : kFeatureRows) {
      if (row.required) need(row.flag(offered), row.name);
      if (!row.flag(offered)) continue;
      row.flag(adapter_.features) = VK_TRUE;
      adapter_.feature_names.emplace_back(row.name);
    }
  }

  void read_families() {
    const auto families =
        gather<VkQueueFamilyProperties>("list queues", [&](auto count, auto items) {
          api_.vkGetPhysicalDeviceQueueFamilyProperties(adapter_.handle, count, items);
          return VK_SUCCESS;
        });
    constexpr VkQueueFlags kOfCopiers =
        VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT;
    bool computes = false;
    for (uint32_t index = 0; index < families.size(); ++index) {
      const VkQueueFlags flags = families[index].queueFlags;
      if ((flags & VK_QUEUE_COMPUTE_BIT) != 0 && !std::exchange(computes, true)) {
        adapter_.compute_family = index;
        adapter_.timestamp_bits = families[index].timestampValidBits;
      }
      // The engines for video and optical flow can copy too.
      const bool only_copies = (flags & VK_QUEUE_TRANSFER_BIT) != 0 && (flags & ~kOfCopiers) == 0;
      if (only_copies && !adapter_.transfer_family) adapter_.transfer_family = index;
    }
    need(computes, "a compute queue");
  }

  const Instance& api_;
  Adapter adapter_;
  std::vector<std::string_view> lacks_;
};

}  // namespace

VkPhysicalDeviceFeatures2* Features::chain() {
  core.pNext = &v11;
  v11.pNext = &v12;
  v12.pNext = &subgroups;
  return &core;
}

int64_t Adapter::memory_bytes() const {
  VkDeviceSize most = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) most = std::max(most, heap.size);
  }
  return static_cast<int64_t>(most);
}

std::vector<Adapter> find_adapters(const Ref<Instance>& instance) {
  const auto handles = gather<VkPhysicalDevice>("list Vulkan devices", [&](auto count, auto items) {
    const VkResult result = instance->vkEnumeratePhysicalDevices(instance->handle(), count, items);
    if (result != VK_ERROR_INITIALIZATION_FAILED) return result;
    *count = 0;  // That is how the loader says that no driver found its hardware.
    return VK_SUCCESS;
  });
  std::vector<Adapter> usable;
  std::vector<std::string> reasons;
  for (VkPhysicalDevice handle : handles) {
    const Survey survey(instance, handle);
    if (survey.lacks().empty()) {
      usable.push_back(survey.adapter());
    } else {
      reasons.push_back(fmt::format("{} lacks {}",
                                    printable(survey.adapter().properties.deviceName),
                                    fmt::join(survey.lacks(), ", ")));
    }
  }
  if (handles.empty()) fail(ErrorCode::kNotFound, "no Vulkan driver found a device");
  if (usable.empty()) fail(ErrorCode::kNotFound, "{}", fmt::join(reasons, "; "));

  std::vector<Adapter> ordered;
  for (const VkPhysicalDeviceType type :
       {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER,
        VK_PHYSICAL_DEVICE_TYPE_CPU}) {
    std::ranges::copy_if(usable, std::back_inserter(ordered),
                         [&](const Adapter& it) { return it.properties.deviceType == type; });
  }
  return ordered;
}

std::vector<Adapter> InstanceKeeper::adapters(const std::function<Ref<Instance>()>& make_instance) {
  const std::lock_guard guard(mutex_);
  Ref<Instance> instance = kept_ != nullptr ? Ref(kept_) : make_instance();
  std::vector<Adapter> found = find_adapters(instance);
  if (kept_ == nullptr && !found.front().is_software()) kept_ = instance.leak();
  return found;
}

}  // namespace plait::drivers::vulkan
