// What a child of fork() must leave alone. It has none of its parent's other threads, so whatever
// those were running never ends, and whatever they had locked stays locked.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace plait::hal {

// One more in each child than in its parent, and never 0.
uint32_t process_generation() noexcept;

// Remembers the process that made it.
class ProcessMark {
 public:
  bool is_inherited() const noexcept { return generation_ != process_generation(); }

 private:
  uint32_t generation_ = process_generation();
};

// For a library with threads of its own, which serves only the process that first uses it.
class FirstUser {
 public:
  bool is_this_process() const noexcept { return generation_ == process_generation(); }
  // The same, after making it this one if there is none yet. Both are thread-safe.
  bool claim() noexcept {
    uint32_t none = 0;
    generation_.compare_exchange_strong(none, process_generation());
    return is_this_process();
  }

 private:
  std::atomic<uint32_t> generation_{0};
};

// While the result is held, fork() waits. For steps that a child must not find half done.
[[nodiscard]] std::unique_lock<std::mutex> delay_forks();

}  // namespace plait::hal
