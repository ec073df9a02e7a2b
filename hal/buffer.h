// Buffers, and the pools that they come from.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ref.h"
#include "hal/block_pool.h"
#include "hal/fork.h"
#include "hal/heap.h"

namespace plait::hal {

class BufferPool;
class Device;
class Sweeper;

// Bytes on the host or on a device. A buffer may outlive its device. Nothing guards its contents:
// semaphores must order every two accesses of which one is a write.
class Buffer final : public Object, public Recycled {
 public:
  // The caller's memory, without a copy. `owner`, which may be null, is dropped once the last
  // reference to the buffer has gone: only then is no device using the memory. Given `blocks`, this
  // does not call malloc.
  static Ref<Buffer> wrap(std::span<std::byte> bytes, Ref<Object> owner = nullptr,
                          BlockPool* blocks = nullptr);
  // The same, but refused as the target of a copy, fill or update. Kernels are trusted.
  static Ref<Buffer> wrap_read_only(std::span<const std::byte> bytes, Ref<Object> owner = nullptr,
                                    BlockPool* blocks = nullptr);
  ~Buffer() override;

  int64_t size() const { return size_; }
  bool writable() const { return writable_; }
  // False before a queue-ordered allocation has run, and after a queue-ordered free.
  bool committed() const { return committed_; }

  // Null unless the host can reach the bytes in place. It may also be null if there are none.
  std::byte* host_data() const { return host_data_; }
  bool host_reaches() const { return host_data_ != nullptr || size_ == 0; }

  // The device that allocated it. Null for host memory, once that device is gone, and after a fork.
  Device* home() const;

  // For drivers. The heap of wrapped memory is null.
  const Heap* heap() const;
  MemoryKind memory_kind() const { return memory_kind_; }
  const Allocation& allocation() const { return allocation_; }

 private:
  friend class BufferPool;

  explicit Buffer(int64_t size) : size_(size) {}

  int64_t size_;
  bool writable_ = true;
  bool committed_ = false;
  bool adopted_ = false;
  MemoryKind memory_kind_ = MemoryKind::kHost;
  std::byte* host_data_ = nullptr;
  Allocation allocation_;
  Ref<BufferPool> pool_;
  Ref<Object> owner_;
};

struct MemoryUse {
  int64_t in_use = 0;            // The sizes of live buffers, each rounded up to kBufferAlignment.
  int64_t peak = 0;              // The most that has been in use.
  int64_t idle = 0;              // Kept for reuse.
  int64_t heap_allocations = 0;  // How often the pool had nothing that fitted.
};

// Hands out the memory of one heap, and keeps what comes back, so that a size seen before costs no
// system call and no page fault. What it keeps is bounded in bytes, number and age. Thread-safe.
//
// A heap may block, as a card's does behind its work. That holds up only others who need the heap.
class BufferPool final : public Object {
 public:
  // With more idle memory than this, the pool has a thread that sweeps it every second.
  static constexpr int64_t kAlwaysKept = 16 << 20;
  static constexpr int64_t kSweepsSurvived = 3;

  // `name` is for messages. Memory in use plus idle memory never exceeds `budget`.
  BufferPool(std::string name, Ref<Heap> heap, std::optional<int64_t> budget = std::nullopt);
  static Ref<BufferPool> for_host();
  ~BufferPool() override;

  // Uninitialised. Throws kResourceExhausted, saying what was asked for and what is in use.
  Ref<Buffer> allocate(int64_t bytes);
  // The same if that needs nothing of the heap, and otherwise null.
  Ref<Buffer> allocate_from_idle(int64_t bytes);

  // Memory that another user of the device's API has allocated, and that the device is to take for
  // its own. Only for heaps whose allocations have no handle. `owner` is as for Buffer::wrap.
  Ref<Buffer> adopt(const Allocation& memory, bool writable, Ref<Object> owner);

  // The steps of queue-ordered allocation: a buffer with no memory, giving it some, taking it back.
  Ref<Buffer> declare(int64_t bytes);
  static void commit(Buffer& buffer);
  static void decommit(Buffer& buffer) noexcept;

  MemoryUse use() const;
  // Gives all idle memory back to the heap.
  void trim() noexcept;
  // Gives back blocks that have been idle through kSweepsSurvived sweeps, the largest first, down
  // to kAlwaysKept. Returns whether more than that is left.
  bool sweep() noexcept;

 private:
  friend class Buffer;
  friend class Device;

  struct Idle {
    Allocation allocation;
    // The counts when it came back.
    int64_t requests;
    int64_t sweeps;
  };
  using Lock = std::unique_lock<std::mutex>;

  void assign(Buffer& buffer, const Allocation& allocation) const;
  Allocation take(int64_t bytes);
  void give_back(const Allocation& allocation, int64_t bytes) noexcept;

  // These need `mutex_`.
  void require_budget(int64_t bytes) const;
  int64_t capacity_for(int64_t bytes) const;
  std::optional<Allocation> reuse(int64_t bytes);
  void note_request();
  bool has_expired_block() const;
  void wake_sweeper() noexcept;

  // These need both locks, and let go of `mutex_` while they are in the heap.
  Allocation grow(Lock& lock, int64_t bytes);
  void evict(Lock& lock, std::vector<Idle>::iterator block) noexcept;
  template <typename Predicate>
  void evict_oldest_while(Lock& lock, Predicate too_much) noexcept;
  void evict_expired(Lock& lock) noexcept;

  const std::string name_;
  const Ref<Heap> heap_;
  const int64_t largest_;
  const std::optional<int64_t> budget_;
  const Ref<BlockPool> blocks_ = make_ref<BlockPool>();
  std::atomic<Device*> home_{nullptr};
  const ProcessMark process_;

  std::mutex heap_mutex_;  // Taken first. So what is being freed is gone before more is asked for.
  mutable std::mutex mutex_;
  std::vector<Idle> idle_;  // Oldest first.
  MemoryUse use_;
  int64_t recent_peak_ = 0;  // Since a block last went for its age.
  int64_t requests_ = 0;
  int64_t sweeps_ = 0;
  bool is_sweeping_ = false;
  std::unique_ptr<Sweeper> sweeper_;
};

}  // namespace plait::hal
