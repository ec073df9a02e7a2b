// What the process holds of the system's resources, and whether that grows.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace plait::soak {

struct Usage {
  static Usage now();
  // Of each figure on its own. There must be some samples.
  static Usage median_of(std::span<const Usage> samples);

  std::string to_string() const;

  int64_t resident_bytes = 0;
  int64_t heap_bytes = 0;  // What malloc has handed out, which shows a small leak sooner.
  int64_t free_bytes = 0;  // What malloc holds besides, resident or not. It is not judged.
  int64_t descriptors = 0;
  int64_t threads = 0;
};

// Without the pages of files on disk. The kernel drops those when it likes, which would hide
// growth.
int64_t resident_bytes();

// Each of glibc's arenas keeps the most that has been taken from it, and lavapipe and the emulated
// libcuda take megabytes for each device. After this, malloc_trim() can give all of that back.
void keep_malloc_trimmable();

// glibc lets each thread keep 235 KiB of freed blocks, and counts those as in use. They fill too
// slowly to be told from a leak. Only the environment turns them off, so this starts the program
// again, unless GLIBC_TUNABLES already says how many to keep.
void restart_without_thread_caches(char** argv);

// Lines that give each figure in the two quarters, its growth, and what is allowed.
std::string tabulate_growth(const Usage& early, const Usage& late);
// The names of the figures that have grown by more than that, or "".
std::string describe_growth(const Usage& early, const Usage& late);

}  // namespace plait::soak
