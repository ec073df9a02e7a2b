// Part of each program that is tested under a sanitizer: what it must know of libraries that were
// built without one.
#include <dlfcn.h>

namespace {

// Lavapipe allocates a table once and never frees it, which looks like a leak as soon as the Vulkan
// loader unloads the library that points to it.
[[maybe_unused]] void* const kLavapipe = dlopen("libvulkan_lvp.so", RTLD_NOW | RTLD_LOCAL);

}  // namespace

// The first three order their own calls of memcmp and free with atomics that ThreadSanitizer cannot
// see. Plait's code is still checked when oneTBB runs it. Open MPI takes its own locks in either
// order, which is harmless, as Plait calls it from one thread at a time. The threads that write
// lavapipe's shader cache destroy a barrier once they have passed it. Plait has no such barrier.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "called_from_lib:libtbb.so\n"
         "race:onnxruntime_pybind11_state\n"
         "race:tokenizers.abi3.so\n"
         "deadlock:mca_btl_\n"
         "race:pthread_barrier_\n";
}
