// A CUDA stream of the application's, ordered by the application's semaphores.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "drivers/foreign_stream.h"
#include "runtime/handles.h"
#include "runtime/timeline.h"

namespace plait::runtime {

// Thread-safe. Its functions behave as those of plait_cuda_stream, but throw.
class CudaStream final : public Object, public plait_cuda_stream {
 public:
  CudaStream(int card, void* native);

  void wait(plait_fence fence);
  void signal(plait_fence fence);

 private:
  struct Wait {
    Ref<Timeline> timeline;
    uint64_t value;
    Ref<hal::Fence> outcome;  // Of the whole fence that it was part of.
  };

  const hal::TimelinePool timelines_;
  std::mutex mutex_;
  const std::unique_ptr<drivers::ForeignStream> stream_;
  std::vector<Wait> waits_;  // Since the last signal, less some that have been reached.
};

}  // namespace plait::runtime
