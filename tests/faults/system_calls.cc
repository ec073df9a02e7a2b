// The points of the C and C++ libraries.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "tests/faults/injector.h"

namespace plait::faults {
namespace {

void* allocate_block(size_t bytes, std::align_val_t alignment = {}) noexcept {
  if (fails(Kind::kAllocation, "operator new", "memory")) return nullptr;
  if (running_code() == Code::kPlaits) ++ledger.blocks;
  void* block = nullptr;
  const size_t boundary = std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
  return posix_memalign(&block, boundary, bytes) == 0 ? block : nullptr;
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void free_block(void* block) noexcept {
  if (block != nullptr && running_code() == Code::kPlaits) --ledger.blocks;
  std::free(block);
}

struct Errno {
  int number;
  const char* words;
};
constexpr Errno kNoDescriptor = {EMFILE, "too many open files"};
constexpr Errno kNoSpace = {ENOSPC, "no space left"};
constexpr Errno kBadMedium = {EIO, "input/output error"};

bool file_call_fails(const char* function, Errno cause) {
  if (!fails(Kind::kFile, function, cause.words)) return false;
  errno = cause.number;
  return true;
}

int64_t pages_of(size_t bytes) {
  const auto page = static_cast<size_t>(getpagesize());
  return static_cast<int64_t>((bytes + page - 1) / page);
}

constinit thread_local bool dlopen_was_failed = false;

struct ThreadStart {
  void* (*routine)(void*);
  void* argument;
  bool is_counted;
};

void* run_as_plaits(void* given) {
  const ThreadStart start = *std::unique_ptr<ThreadStart>(static_cast<ThreadStart*>(given));
  const Running running(Code::kPlaits);
  void* const result = start.routine(start.argument);
  if (start.is_counted) --ledger.threads;
  return result;
}

bool is_in_tbb(const void* code) {
  Dl_info info;
  return dladdr(code, &info) != 0 &&
         std::string_view(info.dli_fname).find("libtbb") != std::string_view::npos;
}

}  // namespace

// CMakeLists.txt turns the library's calls into these.
extern "C" {

int faulty_access(const char* path, int mode) {
  return file_call_fails("access", kBadMedium) ? -1 : access(path, mode);
}

// As in Linux, the descriptor is gone even so.
int faulty_close(int file) {
  const int result = close(file);
  return file_call_fails("close", kBadMedium) ? -1 : result;
}

void* faulty_dlopen(const char* path, int flags) {
  dlopen_was_failed = (flags & RTLD_NOLOAD) == 0 && file_call_fails("dlopen", kNoDescriptor);
  const Running running(Code::kOthers);
  return dlopen_was_failed ? nullptr : dlopen(path, flags);
}

// As in glibc, it sets errno too.
const char* faulty_dlerror() {
  if (!std::exchange(dlopen_was_failed, false)) return dlerror();
  errno = kNoDescriptor.number;
  return "cannot open shared object file: Too many open files";
}

void* faulty_dlsym(void* library, const char* name) {
  void* const real = dlsym(library, name);
  return real != nullptr ? through_cuda_faults(name, through_vulkan_faults(name, real)) : nullptr;
}

int faulty_eventfd(unsigned value, int flags) {
  return file_call_fails("eventfd", kNoDescriptor) ? -1 : eventfd(value, flags);
}

int faulty_fcntl(int file, int command, int argument) {
  return file_call_fails("fcntl", kNoDescriptor) ? -1 : fcntl(file, command, argument);
}

int faulty_fstat(int file, struct stat* status) {
  return file_call_fails("fstat", kBadMedium) ? -1 : fstat(file, status);
}

int faulty_link(const char* from, const char* to) {
  return file_call_fails("link", kNoSpace) ? -1 : link(from, to);
}

int faulty_linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return file_call_fails("linkat", kNoSpace) ? -1 : linkat(from_folder, from, to_folder, to, flags);
}

int faulty_memfd_create(const char* name, unsigned flags) {
  return file_call_fails("memfd_create", kNoDescriptor) ? -1 : memfd_create(name, flags);
}

void* faulty_mmap(void* place, size_t bytes, int protection, int flags, int file, off_t offset) {
  if (fails(Kind::kMapping, "mmap", "memory")) {
    errno = ENOMEM;
    return MAP_FAILED;
  }
  void* const mapping = mmap(place, bytes, protection, flags, file, offset);
  if (mapping != MAP_FAILED) ledger.mapped_pages += pages_of(bytes);
  return mapping;
}

int faulty_munmap(void* mapping, size_t bytes) {
  ledger.mapped_pages -= pages_of(bytes);
  return munmap(mapping, bytes);
}

int faulty_open(const char* path, int flags, mode_t mode) {
  return file_call_fails("open", kNoDescriptor) ? -1 : open(path, flags, mode);
}

int faulty_rename(const char* from, const char* to) {
  return file_call_fails("rename", kNoSpace) ? -1 : rename(from, to);
}

// It is two points: it fails, or it takes only half of what it is given.
ssize_t faulty_write(int file, const void* data, size_t bytes) {
  if (file_call_fails("write", kNoSpace)) return -1;
  const bool is_short = bytes > 1 && file_call_fails("a short write", kNoSpace);
  return write(file, data, is_short ? bytes / 2 : bytes);
}

// A sanitizer's own, if there is one.
[[gnu::weak]] decltype(pthread_create) sanitized_thread asm("__interceptor_pthread_create");

// The rest are called for Plait by the C++ library too, and so are replaced in the whole process.
// oneTBB's workers run Plait's code, but are oneTBB's to make and to keep.
[[gnu::visibility("default")]] int create_thread(pthread_t* thread,
                                                 const pthread_attr_t* attributes,
                                                 void* (*routine)(void*),
                                                 void* argument) asm("pthread_create");
int create_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*routine)(void*),
                  void* argument) {
  const auto real =
      sanitized_thread != nullptr
          ? sanitized_thread
          : reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  if (running_code() != Code::kPlaits) return real(thread, attributes, routine, argument);
  const bool is_counted = !is_in_tbb(__builtin_return_address(0));
  if (is_counted && fails(Kind::kThread, "pthread_create", "thread")) return EAGAIN;
  if (is_counted) ++ledger.threads;
  const Running running(Code::kOthers);
  return real(thread, attributes, run_as_plaits, new ThreadStart{routine, argument, is_counted});
}

}  // extern "C"
}  // namespace plait::faults

// All the forms, since a sanitizer would supply those that were left out.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLAIT_REPLACE(NEW, DELETE)                                                               \
  void* operator NEW(size_t bytes) { return or_throw(allocate_block(bytes)); }                   \
  void* operator NEW(size_t bytes, Alignment to) { return or_throw(allocate_block(bytes, to)); } \
  void* operator NEW(size_t bytes, NoThrow) noexcept { return allocate_block(bytes); }           \
  void* operator NEW(size_t bytes, Alignment to, NoThrow) noexcept {                             \
    return allocate_block(bytes, to);                                                            \
  }                                                                                              \
  void operator DELETE(void* block) noexcept { free_block(block); }                              \
  void operator DELETE(void* block, size_t) noexcept { free_block(block); }                      \
  void operator DELETE(void* block, Alignment) noexcept { free_block(block); }                   \
  void operator DELETE(void* block, size_t, Alignment) noexcept { free_block(block); }           \
  void operator DELETE(void* block, NoThrow) noexcept { free_block(block); }                     \
  void operator DELETE(void* block, Alignment, NoThrow) noexcept { free_block(block); }
// NOLINTEND(bugprone-macro-parentheses)

using plait::faults::allocate_block;
using plait::faults::free_block;
using plait::faults::or_throw;
using Alignment = std::align_val_t;
using NoThrow = const std::nothrow_t&;
PLAIT_REPLACE(new, delete)
PLAIT_REPLACE(new[], delete[])
