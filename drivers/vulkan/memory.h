// Device and staging memory, cut from a few large allocations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "drivers/vulkan/logical_device.h"
#include "hal/buffer.h"
#include "hal/heap.h"

namespace plait::drivers::vulkan {

// A byte in the memory of a MemoryHeap.
struct Place {
  // `buffer` has memory, from a MemoryHeap.
  static Place of(const hal::Buffer& buffer, int64_t offset = 0);

  Place operator+(int64_t bytes) const {
    return {buffer, serial, offset + bytes, mapped != nullptr ? mapped + bytes : nullptr};
  }

  VkBuffer buffer = VK_NULL_HANDLE;
  uint64_t serial = 0;  // Unlike the handle, it is never given to another buffer of the heap.
  VkDeviceSize offset = 0;
  std::byte* mapped = nullptr;  // Null unless the memory is coherent with the host.
};

// Vulkan promises only 4,096 allocations, and each is slow. So this takes blocks that grow with
// what it holds, each with one VkBuffer across it, and gives a block back when it falls empty.
class MemoryHeap final : public hal::Heap {
 public:
  enum class Use : uint8_t {
    kKernels,  // Device-local, and mapped if the device shares the host's memory.
    kStaging,  // Always mapped, and cached if it can be.
  };

  MemoryHeap(Ref<LogicalDevice> device, Use use);
  ~MemoryHeap() override;

  std::optional<hal::Allocation> allocate(int64_t bytes) override;
  void free(const hal::Allocation& allocation) noexcept override;
  int64_t largest_allocation() const noexcept override { return largest_block_; }
  // Null even if the memory is mapped: a kernel's address is not the host's.
  std::byte* host_address(const hal::Allocation& /*allocation*/) const noexcept override {
    return nullptr;
  }

  bool is_mapped() const;
  // Reading mapped memory that is not cached is many times slower than a copy by the device.
  bool is_cached() const { return is_mapped() && (flags_ & VK_MEMORY_PROPERTY_HOST_CACHED_BIT); }

 private:
  friend struct Place;
  struct Block;

  Owned<VkBuffer> create_buffer(int64_t bytes) const;
  // Null if memory has run out.
  std::unique_ptr<Block> create_block(int64_t bytes);

  const Ref<LogicalDevice> device_;
  const Use use_;
  uint32_t type_ = 0;
  VkMemoryPropertyFlags flags_ = 0;
  int64_t largest_block_ = 0;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Block>> blocks_;
  int64_t weight_ = 0;  // Of the blocks.
  uint64_t serials_ = 0;
};

}  // namespace plait::drivers::vulkan
