// Part of each test program under AddressSanitizer. Lavapipe allocates a table once and never frees
// it, which looks like a leak as soon as the Vulkan loader unloads the library that points to it.
#include <dlfcn.h>

namespace {

[[maybe_unused]] void* const kLavapipe = dlopen("libvulkan_lvp.so", RTLD_NOW | RTLD_LOCAL);

}  // namespace
