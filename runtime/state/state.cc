#include "runtime/state/state.h"

#include <algorithm>
#include <array>
#include <utility>

#include "hal/failure.h"
#include "runtime/timeline.h"

namespace plait::runtime {

void State::reset(const hal::TimelinePool& timelines) {
  const Ref turn(new (timelines.blocks()) Turn(*this, timelines));
  timelines.when_resolved(hal::timepoints_of(turn->earlier()), [this, turn](const Error*) {
    std::ranges::fill(values_, Ref<Tensor>());
    loss_.reset();
  });
}

void State::replace(const hal::TimelinePool& timelines, Changes changes) {
  const Ref turn(new (timelines.blocks()) Turn(*this, timelines));
  timelines.when_resolved(hal::timepoints_of(turn->earlier()),
                          [turn, changes = std::move(changes)](const Error*) {
                            for (const auto& [index, value] : changes) turn->value(index) = value;
                          });
}

Turn::Turn(State& state, const hal::TimelinePool& timelines)
    : state_(&state), ended_(timelines.one_shot()) {
  const std::scoped_lock lock(state.mutex_);
  const std::array<const hal::Fence*, 2> all = {state.all_turns_.get(), ended_.get()};
  earlier_ = std::exchange(state.all_turns_, latch(timelines, timelines.join(all)->timepoints()));
}

Turn::~Turn() {
  if (begun_) std::ranges::fill(state_->before_, Ref<Tensor>());
  hal::resolve(ended_->timepoints(), nullptr);
}

void Turn::begin() {
  if (state_->loss_) {
    fail(
        ErrorCode::kDataLoss,
        "the state must be reset, with plait_context_reset_state or Python's state.reset(); it was "
        "lost when a call failed: {}",
        state_->loss_->what());
  }
  std::ranges::copy(state_->values_, state_->before_.begin());
  begun_ = true;
}

void Turn::abandon(const Error& cause, bool written) noexcept {
  if (!begun_) return;
  std::swap(state_->values_, state_->before_);
  if (!written) return;
  std::ranges::fill(state_->values_, Ref<Tensor>());
  state_->loss_ = hal::unshared(cause);
}

}  // namespace plait::runtime
