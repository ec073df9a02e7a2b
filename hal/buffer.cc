#include "hal/buffer.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/kernel_abi.h"
#include "base/text.h"
#include "hal/sanitizers.h"
#include "hal/sweeper.h"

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
  Ref<Buffer> buffer(blocks != nullptr ? new (*blocks) Buffer(size) : new Buffer(size));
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
    : name_(std::move(name)),
      heap_(std::move(heap)),
      largest_(heap_->largest_allocation() & -kBufferAlignment),
      budget_(budget) {
  idle_.reserve(kMostIdle);  // Taking memory back must not fail.
}

Ref<BufferPool> BufferPool::for_host() {
  return make_ref<BufferPool>("the host", make_ref<HostHeap>());
}

BufferPool::~BufferPool() {
  sweeper_.reset();
  trim();
}

Ref<Buffer> BufferPool::allocate(int64_t bytes) {
  Ref<Buffer> buffer = declare(bytes);
  commit(*buffer);
  return buffer;
}

Ref<Buffer> BufferPool::allocate_from_idle(int64_t bytes) {
  if (bytes == 0) return allocate(0);
  Ref<Buffer> buffer = declare(bytes);
  Lock lock(mutex_);
  const std::optional<Allocation> reused = reuse(round_up(bytes, kBufferAlignment));
  lock.unlock();
  if (!reused) return nullptr;
  assign(*buffer, *reused);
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
  Ref<Buffer> buffer(new (*blocks_) Buffer(bytes));
  buffer->memory_kind_ = heap_->kind();
  buffer->pool_ = Ref<BufferPool>(this);
  return buffer;
}

void BufferPool::commit(Buffer& buffer) {
  PLAIT_ASSERT(buffer.pool_ && !buffer.committed_);
  BufferPool& pool = *buffer.pool_;
  if (buffer.size_ > 0) pool.assign(buffer, pool.take(round_up(buffer.size_, kBufferAlignment)));
  buffer.committed_ = true;
}

void BufferPool::assign(Buffer& buffer, const Allocation& allocation) const {
  buffer.allocation_ = allocation;
  buffer.host_data_ = heap_->host_address(allocation);
  buffer.committed_ = true;
  expose(*heap_, allocation, buffer.size_);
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

void BufferPool::evict(Lock& lock, std::vector<Idle>::iterator block) noexcept {
  const Allocation allocation = block->allocation;
  idle_.erase(block);
  use_.idle -= allocation.bytes;
  lock.unlock();
  expose(*heap_, allocation, allocation.bytes);
  heap_->free(allocation);
  lock.lock();
}

template <typename Predicate>
void BufferPool::evict_oldest_while(Lock& lock, Predicate too_much) noexcept {
  while (!idle_.empty() && too_much()) evict(lock, idle_.begin());
}

bool BufferPool::has_expired_block() const {
  return !idle_.empty() && requests_ - idle_.front().requests > kOldestIdle;
}

void BufferPool::evict_expired(Lock& lock) noexcept {
  if (!has_expired_block()) return;
  evict_oldest_while(lock, [&] { return has_expired_block(); });
  recent_peak_ = std::min(recent_peak_, use_.in_use + use_.idle);
}

void BufferPool::trim() noexcept {
  const std::lock_guard heap_guard(heap_mutex_);
  Lock lock(mutex_);
  evict_oldest_while(lock, [] { return true; });
}

bool BufferPool::sweep() noexcept {
  const std::lock_guard heap_guard(heap_mutex_);
  Lock lock(mutex_);
  ++sweeps_;
  while (use_.idle > kAlwaysKept) {
    const auto fresh = std::ranges::find_if(
        idle_, [&](const Idle& it) { return sweeps_ - it.sweeps <= kSweepsSurvived; });
    if (fresh == idle_.begin()) break;
    evict(lock, std::ranges::max_element(idle_.begin(), fresh, {},
                                         [](const Idle& it) { return it.allocation.bytes; }));
    recent_peak_ = std::min(recent_peak_, use_.in_use + use_.idle);
  }
  return is_sweeping_ = use_.idle > kAlwaysKept;
}

// If there is no thread to be had, the next block that comes back tries again.
void BufferPool::wake_sweeper() noexcept try {
  if (sweeper_) {
    sweeper_->wake();
  } else {
    sweeper_ = std::make_unique<Sweeper>([this] { return sweep(); });
  }
  is_sweeping_ = true;
} catch (const std::exception&) {
  return;
}

void BufferPool::require_budget(int64_t bytes) const {
  if (!budget_ || use_.in_use + bytes <= *budget_) return;
  fail(ErrorCode::kResourceExhausted, "{}: cannot allocate {}: {} of its budget of {} is in use",
       name_, format_size(bytes), format_size(use_.in_use), format_size(*budget_));
}

// Under a budget, sizes are exact, so that what is counted is what is held.
int64_t BufferPool::capacity_for(int64_t bytes) const {
  return budget_ ? bytes : std::max(bytes, std::min(size_class_of(bytes), largest_));
}

void BufferPool::note_request() {
  ++requests_;
  use_.peak = std::max(use_.peak, use_.in_use);
  recent_peak_ = std::max(recent_peak_, use_.in_use);
}

Allocation BufferPool::take(int64_t bytes) {
  Lock lock(mutex_);
  std::optional<Allocation> allocation = reuse(bytes);
  if (allocation && !has_expired_block()) return *allocation;
  lock.unlock();
  const std::lock_guard heap_guard(heap_mutex_);
  lock.lock();
  if (!allocation) allocation = reuse(bytes);
  evict_expired(lock);
  return allocation ? *allocation : grow(lock, bytes);
}

// The best fit, and of those the newest, which is the likeliest to be in a cache.
std::optional<Allocation> BufferPool::reuse(int64_t bytes) {
  require_budget(bytes);
  const int64_t capacity = capacity_for(bytes);
  int64_t too_large = (budget_ ? capacity : 2 * capacity) + 1;
  auto best = idle_.end();
  for (auto idle = idle_.end(); idle != idle_.begin() && too_large > capacity;) {
    const int64_t size = (--idle)->allocation.bytes;
    if (size < capacity || size >= too_large) continue;
    best = idle;
    too_large = size;
  }
  if (best == idle_.end()) return std::nullopt;
  const Allocation allocation = best->allocation;
  idle_.erase(best);
  use_.idle -= allocation.bytes;
  use_.in_use += bytes;
  note_request();
  return allocation;
}

// The bytes count as in use from the start, so that no other request takes their room meanwhile.
Allocation BufferPool::grow(Lock& lock, int64_t bytes) {
  if (bytes > largest_) {
    fail(ErrorCode::kResourceExhausted,
         "{}: cannot allocate {}: out of memory, as no buffer can pass {}", name_,
         format_size(bytes), format_size(largest_));
  }
  require_budget(bytes);
  use_.in_use += bytes;
  const int64_t peak = std::max(recent_peak_, use_.in_use);
  const int64_t limit = std::min(peak + std::max(kLeastHeadroom, peak / 2),
                                 budget_.value_or(std::numeric_limits<int64_t>::max()));
  evict_oldest_while(lock, [&] { return use_.in_use + use_.idle > limit; });

  const auto ask_heap = [&](int64_t size) {
    lock.unlock();
    const std::optional<Allocation> given = heap_->allocate(size);
    lock.lock();
    return given;
  };
  try {
    std::optional<Allocation> allocation = ask_heap(capacity_for(bytes));
    if (!allocation) {
      evict_oldest_while(lock, [] { return true; });
      allocation = ask_heap(bytes);
    }
    if (!allocation) {
      fail(ErrorCode::kResourceExhausted, "{}: cannot allocate {}: out of memory, with {} in use",
           name_, format_size(bytes), format_size(use_.in_use - bytes));
    }
    ++use_.heap_allocations;
    note_request();
    return *allocation;
  } catch (...) {
    if (!lock) lock.lock();
    use_.in_use -= bytes;
    throw;
  }
}

void BufferPool::give_back(const Allocation& allocation, int64_t bytes) noexcept {
  expose(*heap_, allocation, 0);
  Lock lock(mutex_);
  if (idle_.size() == kMostIdle) {
    lock.unlock();
    const std::lock_guard heap_guard(heap_mutex_);
    lock.lock();
    evict_oldest_while(lock, [&] { return idle_.size() > kMostIdle - kMostIdle / 8; });
  }
  idle_.push_back({allocation, requests_, sweeps_});
  use_.in_use -= bytes;
  use_.idle += allocation.bytes;
  if (use_.idle > kAlwaysKept && !is_sweeping_) wake_sweeper();
}

}  // namespace plait::hal
