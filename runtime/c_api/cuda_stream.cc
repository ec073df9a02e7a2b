#include "runtime/c_api/cuda_stream.h"

#include <utility>

#include "drivers/registry.h"

namespace plait::runtime {
namespace {

const Error* failure_of(const hal::Fence& one_shot) {
  return one_shot.timepoints()[0].semaphore->failure();
}

}  // namespace

CudaStream::CudaStream(int card, void* native) : stream_(drivers::wrap_cuda_stream(card, native)) {}

void CudaStream::wait(plait_fence fence) {
  const Ref<hal::Fence> outcome = latch(timelines_, FenceTimepoints(fence));
  if (!outcome) return;
  const std::scoped_lock lock(mutex_);
  std::erase_if(waits_, [](const Wait& wait) {
    return !is_pending(wait.outcome.get()) && failure_of(*wait.outcome) == nullptr;
  });
  waits_.reserve(waits_.size() + fence.count);
  stream_->wait(outcome->timepoints());
  for (const auto& [semaphore, value] : std::span(fence.timepoints, fence.count)) {
    waits_.push_back({Ref(static_cast<Timeline*>(semaphore)), value, outcome});
  }
}

void CudaStream::signal(plait_fence fence) {
  const std::scoped_lock lock(mutex_);
  std::vector<plait_timepoint> needs;
  for (const Wait& wait : waits_) needs.push_back({wait.timeline.get(), wait.value});
  Ref pledge(new (timelines_.blocks()) Pledge(timelines_, {needs.size(), needs.data()}, fence));
  stream_->when_done([pledge = std::move(pledge), waits = waits_](const Error* failure) {
    for (const Wait& wait : waits) {
      if (failure == nullptr) failure = failure_of(*wait.outcome);
    }
    pledge->keep(failure);
  });
  waits_.clear();
}

}  // namespace plait::runtime
