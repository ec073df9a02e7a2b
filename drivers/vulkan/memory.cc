#include "drivers/vulkan/memory.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "base/kernel_abi.h"

namespace plait::drivers::vulkan {
namespace {

constexpr int64_t kSmallestBlock = 4 << 20;
constexpr int64_t kLargestSharedBlock = 256 << 20;
// Vulkan does not say how a buffer's address is aligned.
constexpr int64_t kPadding = kBufferAlignment;

// What a block adds to the size of later ones. It is bounded, or one huge buffer would bring on a
// huge shared block, which any small tenant could then keep.
int64_t weight_of(int64_t block_bytes) { return std::min(block_bytes, kLargestSharedBlock / 16); }

constexpr VkMemoryPropertyFlags kCoherent =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

uint64_t aligned_for_buffers(uint64_t bytes) {
  return (bytes + kBufferAlignment - 1) & -kBufferAlignment;
}

// The specification promises that buffers can have both a device-local and a coherent type.
uint32_t choose_type(const Adapter& adapter, uint32_t allowed, MemoryHeap::Use use) {
  constexpr VkMemoryPropertyFlags kOrdinary =
      kCoherent | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  const auto merit = [&](uint32_t type) {
    const VkMemoryPropertyFlags flags = adapter.memory.memoryTypes[type].propertyFlags;
    const bool usable = (allowed >> type & 1) != 0 && (flags & ~kOrdinary) == 0;
    const bool local = flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    const bool coherent = (flags & kCoherent) == kCoherent;
    const bool cached = flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    if (use == MemoryHeap::Use::kStaging) return std::tuple(usable, coherent, cached, !local);
    // What the host can map of a card's own memory may be a window of only 256 MiB.
    const bool unified = adapter.is_software() ||
                         adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    const VkMemoryHeap& heap =
        adapter.memory.memoryHeaps[adapter.memory.memoryTypes[type].heapIndex];
    const bool whole = heap.size == static_cast<VkDeviceSize>(adapter.memory_bytes());
    return std::tuple(usable, local && whole, coherent == unified, cached == unified);
  };
  uint32_t best = 0;
  for (uint32_t type = 1; type < adapter.memory.memoryTypeCount; ++type) {
    if (merit(type) > merit(best)) best = type;
  }
  return best;
}

}  // namespace

struct MemoryHeap::Block {
  struct Gap {
    uint64_t begin;
    uint64_t end;
  };

  // The first fit.
  std::optional<uint64_t> take(uint64_t bytes) {
    const auto fits = [&](const Gap& gap) { return gap.end - gap.begin >= bytes; };
    if (std::ranges::none_of(gaps, fits)) return std::nullopt;
    gaps.reserve(std::bit_ceil(tenants + 2));  // Giving back must not fail.
    const auto gap = std::ranges::find_if(gaps, fits);
    const uint64_t taken = std::exchange(gap->begin, gap->begin + bytes);
    if (gap->begin == gap->end) gaps.erase(gap);
    ++tenants;
    return taken;
  }

  void give_back(Gap freed) noexcept {
    auto next = std::ranges::lower_bound(gaps, freed.end, {}, &Gap::begin);
    if (next != gaps.end() && next->begin == freed.end) {
      freed.end = next->end;
      next = gaps.erase(next);
    }
    if (next != gaps.begin() && next[-1].end == freed.begin) {
      next[-1].end = freed.end;
    } else {
      gaps.insert(next, freed);
    }
    --tenants;
  }

  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
  Place start;
  uint64_t address = 0;  // Of `start`.
  int64_t size = 0;
  std::vector<Gap> gaps;  // Addresses, in order. No two touch.
  size_t tenants = 0;
};

Place Place::of(const hal::Buffer& buffer, int64_t offset) {
  const hal::Allocation& allocation = buffer.allocation();
  const auto& block = *static_cast<const MemoryHeap::Block*>(allocation.handle);
  return block.start + static_cast<int64_t>(allocation.address - block.address + offset);
}

MemoryHeap::MemoryHeap(Ref<LogicalDevice> device, Use use)
    : Heap(hal::MemoryKind::kDevice), device_(std::move(device)), use_(use) {
  // Buffers of one usage are allowed the same types, whatever their size.
  VkMemoryRequirements requirements;
  device_->vkGetBufferMemoryRequirements(device_->handle(), *create_buffer(1), &requirements);
  const Adapter& adapter = device_->adapter();
  type_ = choose_type(adapter, requirements.memoryTypeBits, use);
  const VkMemoryType& type = adapter.memory.memoryTypes[type_];
  flags_ = type.propertyFlags;
  const VkDeviceSize whole_heap = adapter.memory.memoryHeaps[type.heapIndex].size;
  largest_block_ =
      static_cast<int64_t>(std::min(adapter.largest_allocation, whole_heap)) - kPadding;
}

MemoryHeap::~MemoryHeap() = default;

bool MemoryHeap::is_mapped() const { return (flags_ & kCoherent) == kCoherent; }

Owned<VkBuffer> MemoryHeap::create_buffer(int64_t bytes) const {
  VkBufferUsageFlags usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (use_ == Use::kKernels) {
    usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  }
  const std::span<const uint32_t> families = device_->families();
  const VkBufferCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = static_cast<VkDeviceSize>(bytes),
      .usage = usage,
      .sharingMode = families.size() > 1 ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
      .queueFamilyIndexCount = static_cast<uint32_t>(families.size()),
      .pQueueFamilyIndices = families.data()};
  return device_->create(device_->vkCreateBuffer, device_->vkDestroyBuffer, info,
                         "create a buffer");
}

std::unique_ptr<MemoryHeap::Block> MemoryHeap::create_block(int64_t bytes) try {
  if (bytes > largest_block_) return nullptr;
  const LogicalDevice& device = *device_;
  device.require_alive("allocate memory");
  auto block = std::make_unique<Block>();
  block->buffer = create_buffer(bytes + kPadding);
  VkMemoryRequirements requirements;
  device.vkGetBufferMemoryRequirements(device.handle(), *block->buffer, &requirements);
  const VkMemoryAllocateFlagsInfo addressable = {
      .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
      .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     .pNext = use_ == Use::kKernels ? &addressable : nullptr,
                                     .allocationSize = requirements.size,
                                     .memoryTypeIndex = type_};
  block->memory =
      device.create(device.vkAllocateMemory, device.vkFreeMemory, info, "allocate memory");
  device.require(device.vkBindBufferMemory(device.handle(), *block->buffer, *block->memory, 0),
                 "bind memory");
  void* mapped = nullptr;
  if (is_mapped()) {
    device.require(
        device.vkMapMemory(device.handle(), *block->memory, 0, VK_WHOLE_SIZE, 0, &mapped),
        "map memory");
  }
  if (use_ == Use::kKernels) {
    const VkBufferDeviceAddressInfo which = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                             .buffer = *block->buffer};
    block->address = device.vkGetBufferDeviceAddress(device.handle(), &which);
  }
  block->start = {*block->buffer, ++serials_, 0, static_cast<std::byte*>(mapped)};
  block->size = bytes;
  const uint64_t first = aligned_for_buffers(block->address);
  block->gaps = {{first, first + bytes}};
  return block;
} catch (const Error& error) {
  if (error.code() != ErrorCode::kResourceExhausted) throw;
  return nullptr;
}

std::optional<hal::Allocation> MemoryHeap::allocate(int64_t bytes) {
  const auto rounded = static_cast<int64_t>(aligned_for_buffers(bytes));
  const std::lock_guard guard(mutex_);
  for (const std::unique_ptr<Block>& block : blocks_) {
    if (const auto address = block->take(rounded)) return {{*address, bytes, block.get()}};
  }
  // Whatever would take much of a block gets its own. Blocks shrink as memory runs out.
  std::unique_ptr<Block> block;
  for (int64_t size = std::clamp(weight_, kSmallestBlock, kLargestSharedBlock);
       !block && size >= std::max(kSmallestBlock, 4 * rounded); size /= 4) {
    block = create_block(static_cast<int64_t>(aligned_for_buffers(size)));
  }
  if (!block) block = create_block(rounded);
  if (!block) return std::nullopt;
  const hal::Allocation allocation = {*block->take(rounded), bytes, block.get()};
  weight_ += weight_of(blocks_.emplace_back(std::move(block))->size);
  return allocation;
}

void MemoryHeap::free(const hal::Allocation& allocation) noexcept {
  auto* block = static_cast<Block*>(allocation.handle);
  const std::lock_guard guard(mutex_);
  block->give_back(
      {allocation.address, allocation.address + aligned_for_buffers(allocation.bytes)});
  if (block->tenants > 0) return;
  weight_ -= weight_of(block->size);
  std::erase_if(blocks_, [&](const std::unique_ptr<Block>& it) { return it.get() == block; });
}

}  // namespace plait::drivers::vulkan
