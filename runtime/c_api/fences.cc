// The C API of semaphores, fences and CUDA streams.
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "runtime/c_api/boundary.h"
#include "runtime/c_api/cuda_stream.h"
#include "runtime/call/watch.h"
#include "runtime/timeline.h"

namespace plait::runtime {
namespace {

hal::Semaphore& semaphore_of(plait_semaphore* handle) {
  return *usable<Timeline>(handle, "semaphore").semaphore();
}

void wait_for(plait_fence fence, int64_t timeout_ns) {
  const hal::Deadline deadline = deadline_after(timeout_ns);
  if (!hal::wait_all(FenceTimepoints(fence), deadline)) {
    fail(ErrorCode::kDeadlineExceeded, "the fence was not reached within {} ns", timeout_ns);
  }
}

template <typename Callback>
void notify(plait_fence fence, Callback callback) {
  const FenceTimepoints timepoints(fence);
  if (fence.count == 0) return callback(nullptr);
  static_cast<Timeline*>(fence.timepoints[0].semaphore)
      ->pool()
      .when_resolved(timepoints, std::move(callback));
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {
    if (number >= 0) return;
    fail(ErrorCode::kResourceExhausted, "cannot make a file descriptor: {}",
         std::generic_category().message(errno));
  }
  Descriptor(Descriptor&& other) noexcept : number_(other.leak()) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  int leak() { return std::exchange(number_, -1); }

 private:
  int number_;
};

// The library writes to a duplicate, so the application may close its own whenever it likes.
int descriptor_of(plait_fence fence) {
  Descriptor event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  notify(fence, [own = Descriptor(fcntl(event.get(), F_DUPFD_CLOEXEC, 0))](const Error*) {
    eventfd_write(own.get(), 1);
  });
  return event.leak();
}

}  // namespace
}  // namespace plait::runtime

using namespace plait;
using namespace plait::runtime;

plait_error* plait_semaphore_create(uint64_t value, plait_semaphore** semaphore) {
  return guarded([&] {
    plait_semaphore*& result = required(semaphore, "semaphore");
    result = make_ref<Timeline>(value).leak();
  });
}

void plait_semaphore_release(plait_semaphore* semaphore) {
  if (semaphore == nullptr || semaphore->is_inherited()) return;
  static_cast<Timeline*>(semaphore)->abandon();
  release<Timeline>(semaphore);
}

plait_error* plait_semaphore_query(plait_semaphore* semaphore, uint64_t* value) {
  return guarded([&] { required(value, "value") = semaphore_of(semaphore).query(); });
}

// This and the next hold a reference, because a thread that they wake may release the semaphore.
plait_error* plait_semaphore_signal(plait_semaphore* semaphore, uint64_t value) {
  return guarded([&] { Ref(&semaphore_of(semaphore))->signal(value); });
}

plait_error* plait_semaphore_fail(plait_semaphore* semaphore, plait_code code,
                                  const char* message) {
  return guarded([&] {
    const Error cause = error_of(code, message);
    Ref(&semaphore_of(semaphore))->fail(cause);
  });
}

plait_error* plait_fence_wait(plait_fence fence, int64_t timeout_ns) {
  return guarded([&] { wait_for(fence, timeout_ns); });
}

plait_error* plait_fence_notify(plait_fence fence,
                                void (*callback)(void* user_data, const plait_error* error),
                                void* user_data) {
  return guarded([&] {
    if (callback == nullptr) reject("callback is NULL");
    notify(fence, [callback, user_data](const Error* failure) {
      if (failure == nullptr) return callback(user_data, nullptr);
      const plait_error cause = {hal::unshared(*failure)};
      callback(user_data, &cause);
    });
  });
}

plait_error* plait_fence_descriptor(plait_fence fence, int* descriptor) {
  return guarded([&] {
    int& result = required(descriptor, "descriptor");
    result = descriptor_of(fence);
  });
}

plait_error* plait_cuda_stream_wrap(int card, void* native, plait_cuda_stream** stream) {
  return guarded([&] {
    plait_cuda_stream*& result = required(stream, "stream");
    result = make_ref<CudaStream>(card, native).leak();
  });
}

void plait_cuda_stream_release(plait_cuda_stream* stream) { release<CudaStream>(stream); }

// These hold a reference, because a callback of the fence may release the stream.
plait_error* plait_cuda_stream_wait(plait_cuda_stream* stream, plait_fence fence) {
  return guarded([&] { Ref(&usable<CudaStream>(stream, "stream"))->wait(fence); });
}

plait_error* plait_cuda_stream_signal(plait_cuda_stream* stream, plait_fence fence) {
  return guarded([&] { Ref(&usable<CudaStream>(stream, "stream"))->signal(fence); });
}
