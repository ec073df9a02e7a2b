#include "tests/base/allocation_count.h"

#include <atomic>
#include <cstddef>

#include "hal/sanitizers.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

int64_t plait::allocation_count() { return allocations; }

#if PLAIT_IF_ASAN(1 +) PLAIT_IF_TSAN(1 +) 0
extern "C"
    [[gnu::visibility("default")]] void __sanitizer_malloc_hook(const volatile void*, size_t) {
  ++allocations;
}
#else
// The two that operator new calls, passed on to glibc.
extern "C" {
void* glibc_malloc(size_t size) asm("__libc_malloc");
void* glibc_memalign(size_t alignment, size_t size) asm("__libc_memalign");

[[gnu::visibility("default")]] void* malloc(size_t size) noexcept {
  ++allocations;
  return glibc_malloc(size);
}
[[gnu::visibility("default")]] void* aligned_alloc(size_t alignment, size_t size) noexcept {
  ++allocations;
  return glibc_memalign(alignment, size);
}
}
#endif
