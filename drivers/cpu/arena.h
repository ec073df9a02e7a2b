// A device's part of oneTBB's thread pool. Only arena.cc includes oneTBB.
#pragma once

#include <memory>

#include "drivers/cpu/core_set.h"

namespace plait::drivers::cpu {

class Arena {
 public:
  // What a fork runs. Nothing may depend on a helper's coming: oneTBB lends them as it sees fit.
  class Job {
   public:
    virtual void lead() noexcept = 0;
    // `seat` is from 1 to helpers(), and one thread tends to get the same each time. No two hold
    // the same at once. It must return soon after lead() has.
    virtual void help(int seat) noexcept = 0;

   protected:
    ~Job() = default;
  };

  // To be asked first. oneTBB does not survive fork(), so a child of a process that has asked must
  // do without.
  static bool is_available();

  // Up to `leaders` threads may fork at once, and share the helpers, which work on `territory`. It
  // must outlive the arena. `all_helpers` counts other arenas' too: if that is more than the pool
  // has, the pool grows for as long as this arena lives.
  Arena(int leaders, int helpers, int all_helpers, const Territory& territory);
  ~Arena();

  // Fewer than were asked for if the application limits oneTBB.
  int helpers() const;

  // Calls lead() while helpers call help(), and returns when all have returned.
  void fork(Job& job);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace plait::drivers::cpu
