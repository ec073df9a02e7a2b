#include "hal/buffer.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/kernel_abi.h"
#include "base/text.h"
#include "hal/sanitizers.h"

namespace plait::hal {
namespace {

// More than any address space, and small enough that sums of sizes cannot overflow.
constexpr int64_t kLargestBuffer = int64_t{1} << 56;

constexpr size_t kMostIdle = 1024;
constexpr int64_t kOldestIdle = 4096;  // In requests.
// Idle memory may take the pool past its peak use by half of that, or by this much if that is more.
constexpr int64_t kLeastHeadroom = 16 << 20;

int64_t round_up(int64_t bytes, int64_t power_of_two) {
  return (bytes + power_of_two - 1) & -power_of_two;
}

// Eight steps to each doubling, so that a size that creeps up seldom needs new memory.
int64_t size_class_of(int64_t bytes) {
  return round_up(bytes, std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
}

void expose(const Heap& heap, const Allocation& allocation, int64_t bytes) {
  if (heap.kind() == MemoryKind::kDevice) return;
  const auto* memory = reinterpret_cast<const void*>(allocation.address);
  poison(memory, allocation.bytes);
  unpoison(memory, bytes);
}

}  // namespace

Ref<Buffer> Buffer::wrap(std::span<std::byte> bytes, Ref<Object> owner, BlockPool* blocks) {
  const auto size = static_cast<int64_t>(bytes.size());
  Ref<Buffer> buffer(blocks != nullptr ? new (*blocks) Buffer(size, true) : new Buffer(size, true));
  buffer->committed_ = true;
  buffer->host_data_ = bytes.data();
  buffer->allocation_ = {reinterpret_cast<uintptr_t>(bytes.data()), size};
  buffer->owner_ = std::move(owner);
  return buffer;
}

Ref<Buffer> Buffer::wrap_read_only(std::span<const std::byte> bytes, Ref<Object> owner,
                                   BlockPool* blocks) {
  Ref<Buffer> buffer =
      wrap({const_cast<std::byte*>(bytes.data()), bytes.size()}, std::move(owner), blocks);
  buffer->writable_ = false;
  return buffer;
}

Buffer::~Buffer() {
  if (pool_ && !adopted_) BufferPool::decommit(*this);
}

Device* Buffer::home() const {
  if (!pool_ || pool_->process_.is_inherited()) return nullptr;
  return pool_->home_.load(std::memory_order_acquire);
}

const Heap* Buffer::heap() const { return pool_ ? pool_->heap_.get() : nullptr; }

BufferPool::BufferPool(std::string name, Ref<Heap> heap, std::optional<int64_t> budget)
    : name_(std::move(name)), heap_(std::move(heap)), budget_(budget) {
  idle_.reserve(kMostIdle);  // Taking memory back must not fail.
}

Ref<BufferPool> BufferPool::for_host() {
  return make_ref<BufferPool>("the host", make_ref<HostHeap>());
}

BufferPool::~BufferPool() { trim(); }

Ref<Buffer> BufferPool::allocate(int64_t bytes) {
  Ref<Buffer> buffer = declare(bytes);
  commit(*buffer);
  return buffer;
}

Ref<Buffer> BufferPool::adopt(const Allocation& memory, bool writable, Ref<Object> owner) {
  Ref<Buffer> buffer = declare(memory.bytes);
  buffer->writable_ = writable;
  buffer->committed_ = buffer->adopted_ = true;
  buffer->allocation_ = memory;
  buffer->owner_ = std::move(owner);
  return buffer;
}

Ref<Buffer> BufferPool::declare(int64_t bytes) {
  if (bytes < 0) reject("{}: cannot allocate {} bytes", name_, bytes);
  if (bytes > kLargestBuffer) {
    fail(ErrorCode::kResourceExhausted, "{}: cannot allocate {}: no machine has that much", name_,
         format_size(bytes));
  }
  Ref<Buffer> buffer(new (*blocks_) Buffer(bytes, true));
  buffer->memory_kind_ = heap_->kind();
  buffer->pool_ = Ref<BufferPool>(this);
  return buffer;
}

void BufferPool::commit(Buffer& buffer) {
  PLAIT_ASSERT(buffer.pool_ && !buffer.committed_);
  if (buffer.size_ > 0) {
    BufferPool& pool = *buffer.pool_;
    buffer.allocation_ = pool.take(round_up(buffer.size_, kBufferAlignment));
    buffer.host_data_ = pool.heap_->host_address(buffer.allocation_);
    expose(*pool.heap_, buffer.allocation_, buffer.size_);
  }
  buffer.committed_ = true;
}

void BufferPool::decommit(Buffer& buffer) noexcept {
  if (!std::exchange(buffer.committed_, false) || buffer.size_ == 0) return;
  buffer.host_data_ = nullptr;
  buffer.pool_->give_back(std::exchange(buffer.allocation_, {}),
                          round_up(buffer.size_, kBufferAlignment));
}

MemoryUse BufferPool::use() const {
  const std::lock_guard guard(mutex_);
  return use_;
}

template <typename Predicate>
void BufferPool::evict_while(Predicate too_much) noexcept {
  auto kept = idle_.begin();
  for (; kept != idle_.end() && too_much(*kept); ++kept) {
    use_.idle -= kept->allocation.bytes;
    expose(*heap_, kept->allocation, kept->allocation.bytes);
    heap_->free(kept->allocation);
  }
  idle_.erase(idle_.begin(), kept);
}

void BufferPool::trim() noexcept {
  const std::lock_guard guard(mutex_);
  evict_while([](const Idle&) { return true; });
}

Allocation BufferPool::take(int64_t bytes) {
  const std::lock_guard guard(mutex_);
  if (budget_ && use_.in_use + bytes > *budget_) {
    fail(ErrorCode::kResourceExhausted, "{}: cannot allocate {}: {} of its budget of {} is in use",
         name_, format_size(bytes), format_size(use_.in_use), format_size(*budget_));
  }
  ++requests_;
  // Under a budget, sizes are exact, so that what is counted is what is held.
  const int64_t capacity = budget_ ? bytes : size_class_of(bytes);
  const std::optional<Allocation> reused = reuse(capacity);
  const Allocation allocation = reused ? *reused : grow(bytes, capacity);
  use_.in_use += bytes;
  use_.peak = std::max(use_.peak, use_.in_use);
  evict_while([&](const Idle& oldest) { return requests_ - oldest.since > kOldestIdle; });
  return allocation;
}

// The best fit, and of those the newest, which is the likeliest to be in a cache.
std::optional<Allocation> BufferPool::reuse(int64_t capacity) noexcept {
  int64_t too_large = (budget_ ? capacity : 2 * capacity) + 1;
  auto best = idle_.end();
  for (auto idle = idle_.end(); idle != idle_.begin() && too_large > capacity;) {
    const int64_t bytes = (--idle)->allocation.bytes;
    if (bytes < capacity || bytes >= too_large) continue;
    best = idle;
    too_large = bytes;
  }
  if (best == idle_.end()) return std::nullopt;
  const Allocation allocation = best->allocation;
  idle_.erase(best);
  use_.idle -= allocation.bytes;
  return allocation;
}

Allocation BufferPool::grow(int64_t bytes, int64_t capacity) {
  const int64_t in_use = use_.in_use + bytes;
  const int64_t peak = std::max(use_.peak, in_use);
  const int64_t limit = std::min(peak + std::max(kLeastHeadroom, peak / 2),
                                 budget_.value_or(std::numeric_limits<int64_t>::max()));
  evict_while([&](const Idle&) { return in_use + use_.idle > limit; });

  std::optional<Allocation> allocation = heap_->allocate(capacity);
  if (!allocation) {
    evict_while([](const Idle&) { return true; });
    allocation = heap_->allocate(bytes);
  }
  if (!allocation) {
    fail(ErrorCode::kResourceExhausted, "{}: cannot allocate {}: out of memory, with {} in use",
         name_, format_size(bytes), format_size(use_.in_use));
  }
  ++use_.heap_allocations;
  return *allocation;
}

void BufferPool::give_back(const Allocation& allocation, int64_t bytes) noexcept {
  expose(*heap_, allocation, 0);
  const std::lock_guard guard(mutex_);
  if (idle_.size() == kMostIdle) {
    evict_while([&](const Idle& idle) { return &idle < &idle_[kMostIdle / 8]; });
  }
  idle_.push_back({allocation, requests_});
  use_.in_use -= bytes;
  use_.idle += allocation.bytes;
}

}  // namespace plait::hal
