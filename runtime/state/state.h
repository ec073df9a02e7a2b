// The tensors that a context keeps from call to call, and the order in which calls use them.
#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/ref.h"
#include "hal/block_pool.h"
#include "hal/fence.h"
#include "runtime/tensor.h"

namespace plait::runtime {

// The globals of all of a context's modules. Only a Turn reaches them.
class State final : public Object {
 public:
  explicit State(size_t count) : values_(count), before_(count) {}

  // Once the turns taken so far have ended, gives each global its initial value. Does not block.
  void reset(const hal::TimelinePool& timelines);
  // Likewise gives some globals, by their indices, values that share their memory with nothing.
  // Null is the initial one.
  using Changes = std::vector<std::pair<size_t, Ref<Tensor>>>;
  void replace(const hal::TimelinePool& timelines, Changes changes);

 private:
  friend class Turn;

  std::mutex mutex_;
  Ref<hal::Fence> all_turns_;

  std::vector<Ref<Tensor>> values_;  // Null for one that has its initial value.
  std::vector<Ref<Tensor>> before_;  // The values when the present turn began.
  std::optional<Error> loss_;
};

// A place in the line for the state. It is given up, used or not, when the last reference goes. A
// call takes one only when it waits for nothing else, so no fence can make the line deadlock.
class Turn final : public Object, public hal::Recycled {
 public:
  Turn(State& state, const hal::TimelinePool& timelines);
  ~Turn() override;

  // Reached when all earlier turns have ended. It never fails, and may be null.
  const hal::Fence* earlier() const { return earlier_.get(); }

  // After that. Throws if the state has been lost.
  void begin();
  Ref<Tensor>& value(size_t index) { return state_->values_[index]; }
  std::span<Ref<Tensor>> values() { return state_->values_; }
  // For a call that has failed: gives the globals the tensors that they began with or, if those may
  // have been written, has later turns report the loss.
  void abandon(const Error& cause, bool written) noexcept;

 private:
  const Ref<State> state_;
  const Ref<hal::Fence> ended_;
  Ref<hal::Fence> earlier_;
  bool begun_ = false;
};

}  // namespace plait::runtime
