// How calls that together would pass a device's budget take turns.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "base/ref.h"
#include "hal/block_pool.h"
#include "hal/device.h"
#include "hal/fence.h"
#include "hal/linked_list.h"
#include "runtime/binding.h"

namespace plait::runtime {

class BudgetLine;

// A call's place in the line. The call has nothing else to wait for, and uses this from one thread
// at a time. Its memory counts as on its way back until the last reference has gone.
class BudgetPlace final : public Object, public hal::Recycled {
 public:
  explicit BudgetPlace(Ref<BudgetLine> line);
  ~BudgetPlace() override;

  // Null if the call may now take `bytes` of `device`, or of any one if that is null. It may also
  // be null because waiting would not help. Otherwise a fence after which to ask again.
  Ref<hal::Fence> ask(const hal::Device* device, int64_t bytes);
  // The same for scratch, which the device takes later. Room is then left for it until the end.
  Ref<hal::Fence> ask_for_scratch(const hal::Device& device, int64_t bytes);
  // The call will ask no more. It may be repeated.
  void step_aside() noexcept;

 private:
  friend class BudgetLine;

  enum class Stage : uint8_t { kOutside, kInLine, kRunning };

  Ref<hal::Fence> ask_locked(const hal::Device* device, int64_t bytes);

  // All under the line's lock.
  const Ref<BudgetLine> line_;
  Stage stage_ = Stage::kOutside;
  hal::SmallArray<int64_t, 4> scratch_;  // For each of the line's budgets.
  Ref<hal::Fence> wake_;                 // What ask() gave last, until that is signalled.
  hal::Links<BudgetPlace> links_;
};

// Only the first call in line takes memory, and it stays first until its bytecode has returned. So
// the calls before it have all that they need and will end, and it can safely wait for them: any
// call that fits alone succeeds. Thread-safe.
class BudgetLine final : public Object {
 public:
  // Null if no device has a budget. What is in use now is taken to stay.
  static Ref<BudgetLine> of(const Binding& binding);

  // Whether `device` has a budget. A null one stands for any.
  bool concerns(const hal::Device* device) const;

 private:
  friend class BudgetPlace;

  struct Budget {
    const hal::Device* device;  // It may have been closed.
    Ref<hal::BufferPool> pool;
    int64_t limit;
    int64_t resident;
    int64_t scratch = 0;  // That of all places.
  };

  // The fence that the first in line waits for, if any, to signal once the lock is let go.
  Ref<hal::Fence> wake_first();

  const hal::TimelinePool timelines_;
  std::mutex mutex_;
  std::vector<Budget> budgets_;
  hal::LinkedList<BudgetPlace, &BudgetPlace::links_> places_;
  int64_t running_ = 0;  // Places that have stepped aside from the front, and not gone yet.
};

}  // namespace plait::runtime
