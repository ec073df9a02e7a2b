// Where memory comes from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/ref.h"

namespace plait::hal {

struct Allocation {
  uint64_t address = 0;  // As kernels see it. A multiple of kBufferAlignment.
  int64_t bytes = 0;
  void* handle = nullptr;  // The heap's own.
};

enum class MemoryKind : uint8_t {
  kHost,         // The process's own: an address is a pointer.
  kPrivateHost,  // The same, but standing for a card's: only its device and copies touch it.
  kDevice,       // Addresses mean something only to the driver.
};

// The memory of one device, or of the host. Drivers implement it. It is thread-safe, and outlives
// its device for as long as any buffer does. Pooling and budgets are not its concern.
class Heap : public Object {
 public:
  // `bytes` is positive. Returns nothing when memory has run out.
  virtual std::optional<Allocation> allocate(int64_t bytes) = 0;
  virtual void free(const Allocation& allocation) noexcept = 0;
  // No more than this can be allocated at once, however much is free.
  virtual int64_t largest_allocation() const noexcept { return INT64_MAX; }
  // Null if the host cannot read and write this heap in place.
  virtual std::byte* host_address(const Allocation& allocation) const noexcept = 0;

  MemoryKind kind() const { return kind_; }

 protected:
  explicit Heap(MemoryKind kind) : kind_(kind) {}

 private:
  MemoryKind kind_;
};

// The process's own memory. Large allocations ask for huge pages. All but those of a few pages go
// back to the system when they are freed.
class HostHeap : public Heap {
 public:
  // Allocations of a page or more prefer `numa_node`, if one is given.
  explicit HostHeap(std::optional<int> numa_node = std::nullopt, bool is_private = false)
      : Heap(is_private ? MemoryKind::kPrivateHost : MemoryKind::kHost), numa_node_(numa_node) {}

  std::optional<Allocation> allocate(int64_t bytes) override;
  void free(const Allocation& allocation) noexcept override;
  std::byte* host_address(const Allocation& allocation) const noexcept override;

 private:
  bool is_mapped(int64_t bytes) const;

  std::optional<int> numa_node_;
};

}  // namespace plait::hal
