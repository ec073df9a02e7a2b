#include "hal/block_pool.h"

#include <bit>
#include <mutex>
#include <new>
#include <utility>

#include "hal/sanitizers.h"

namespace plait::hal {
namespace {

constexpr size_t kMostIdleBytes = size_t{4} << 20;
constexpr size_t kMostSpareBytes = size_t{64} << 10;
constexpr size_t kMostPrefetched = 512;

// A pool's blocks pass from thread to thread, so no two share a cache line. Others do without, as
// the heap takes several times as long to align a block as to find one.
constexpr std::align_val_t kBlockAlignment{kCacheLine};
constexpr int kUnpooled = -1;
static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= BlockPool::kAlignment);

size_t block_bytes(int size_class) { return kCacheLine << size_class; }

}  // namespace

struct alignas(BlockPool::kAlignment) BlockPool::Header {
  union {
    BlockPool* pool;  // While it is in use. Null if it goes back to the heap.
    Header* next;     // While it is idle.
  };
  int size_class;  // Or kUnpooled.

  static Header* make(size_t bytes, int size_class) {
    return new (::operator new(bytes, kBlockAlignment)) Header{{nullptr}, size_class};
  }
  void destroy() noexcept {
    if (size_class == kUnpooled) return ::operator delete(this);
    ::operator delete(this, kBlockAlignment);
  }
};

BlockPool::~BlockPool() {
  for (FreeList& list : free_) {
    while (list.first != nullptr) std::exchange(list.first, list.first->next)->destroy();
  }
}

void BlockPool::dispose() noexcept {
  std::unique_lock guard(lock_);
  const bool is_unused = --users_ == 0;
  guard.unlock();
  if (is_unused) delete this;
}

void* BlockPool::allocate(BlockPool* pool, size_t bytes) {
  const int size_class = std::bit_width((bytes + sizeof(Header) - 1) / kCacheLine);
  if (pool == nullptr || size_class >= kSizeClasses) {
    return new (::operator new(bytes + sizeof(Header))) Header{{nullptr}, kUnpooled} + 1;
  }
  Header* block = pool->take(size_class);
  if (block == nullptr) block = pool->grow(size_class);
  block->pool = pool;
  unpoison(block + 1, bytes);
  return block + 1;
}

void BlockPool::free(void* memory) noexcept {
  Header* block = static_cast<Header*>(memory) - 1;
  block->pool != nullptr ? block->pool->give_back(block) : block->destroy();
}

BlockPool::Header* BlockPool::take(int size_class) {
  FreeList& list = free_[size_class];
  const std::lock_guard guard(lock_);
  if (list.first == nullptr) return nullptr;
  ++users_;
  idle_bytes_ -= block_bytes(size_class);
  Header* block = std::exchange(list.first, list.first->next);
  // The thread that takes blocks is seldom the one that gave them back.
  if (list.first != nullptr) {
    prefetch_to_write(list.first, std::min(block_bytes(size_class), kMostPrefetched));
  }
  return block;
}

// How many blocks a call needs at once depends on how its threads interleave. Doubling leaves
// spares, which keep a later call that needs a few more from reaching the heap.
BlockPool::Header* BlockPool::grow(int size_class) {
  const size_t bytes = block_bytes(size_class);
  for (size_t spares = 0;; ++spares) {
    Header* block = Header::make(bytes, size_class);
    std::unique_lock guard(lock_);
    ++users_;
    const size_t made = ++free_[size_class].made;
    guard.unlock();
    if (2 * spares >= made + 8 || spares * bytes >= kMostSpareBytes) return block;
    give_back(block);
  }
}

void BlockPool::give_back(Header* block) noexcept {
  FreeList& list = free_[block->size_class];
  const size_t bytes = block_bytes(block->size_class);
  poison(block + 1, bytes - sizeof(Header));
  std::unique_lock guard(lock_);
  const bool is_kept = idle_bytes_ + bytes <= kMostIdleBytes;
  if (is_kept) {
    idle_bytes_ += bytes;
    block->next = std::exchange(list.first, block);
  } else {
    --list.made;
  }
  const bool is_unused = --users_ == 0;
  guard.unlock();
  if (!is_kept) block->destroy();
  if (is_unused) delete this;
}

}  // namespace plait::hal
