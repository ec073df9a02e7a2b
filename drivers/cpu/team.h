// Spreads one dispatch after another over threads that stay awake between them.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/kernel_abi.h"
#include "hal/spin.h"
#include "hal/waiter.h"

namespace plait::drivers::cpu {

// A dispatch, resolved.
struct Launch {
  CpuKernel kernel = nullptr;
  const uint64_t* arguments = nullptr;
  std::byte* scratch = nullptr;  // That of seat N starts N strides in.
  int64_t scratch_stride = 0;
  uint32_t* status = nullptr;
  const hal::Waiter* operation = nullptr;  // Once it has failed, workgroups are skipped.

  void run(int64_t first, int64_t end, int seat) const {
    std::byte* own_scratch = scratch + seat * scratch_stride;
    for (int64_t id = first; id < end && operation->failure() == nullptr; ++id) {
      kernel(arguments, id, own_scratch, status);
    }
#if defined(__x86_64__)
    __builtin_ia32_sfence();  // A release does not order the stores that go past the caches.
#endif
  }
};

// Seat 0 is the leader's. Each seat is dealt one contiguous range of workgroups, in seat order, so
// a thread mostly meets the data that it wrote in the dispatch before. It works from the front of
// its range, and then steals from the back of others'. A dispatch ends when its workgroups have
// run, whoever ran them, so a helper that is late or absent holds nobody up.
class Team {
 public:
  // A thread with nothing to do polls for `spin`, and then sleeps.
  Team(int seats, std::chrono::nanoseconds spin) : seats_(seats), spin_(spin) {}

  int seats() const { return static_cast<int>(seats_.size()); }

  // The leader's part. Helpers may come between convene() and dismiss(), and must all have left
  // before the next convene().
  void convene() noexcept;
  // Returns when all the workgroups have run, and what they wrote is visible.
  void run(const Launch& launch, int64_t workgroups) noexcept;
  void dismiss() noexcept;

  // Works until the team is dismissed.
  void help(int seat) noexcept;

 private:
  // Lets threads sleep until a condition holds. Whoever makes it hold then rings.
  class Bell {
   public:
    template <typename Predicate>
    void await(std::chrono::nanoseconds spin, Predicate holds) noexcept;
    void ring() noexcept;

   private:
    std::atomic<uint32_t> word_{0};  // Twice the count of rings, plus 1 if anyone may be asleep.
  };

  struct Range {
    uint32_t first;
    uint32_t end;
  };
  struct alignas(hal::kCacheLine) Seat {
    alignas(sizeof(Range)) std::atomic<Range> range{{0, 0}};
  };

  bool has_work(int seat) const noexcept;
  bool claim(int from, int seat, Range& claimed) noexcept;
  bool drain(int from, int seat) noexcept;
  void work(int seat) noexcept;

  std::vector<Seat> seats_;
  const std::chrono::nanoseconds spin_;
  std::atomic<bool> dismissed_{false};

  // A helper reads these only while it holds a claim, and the leader writes them when none is held.
  alignas(hal::kCacheLine) Launch launch_;
  int64_t base_ = 0;  // Ranges count from here.

  alignas(hal::kCacheLine) std::atomic<uint32_t> unfinished_{0};
  Bell finished_;
  alignas(hal::kCacheLine) Bell dealt_;
};

}  // namespace plait::drivers::cpu
