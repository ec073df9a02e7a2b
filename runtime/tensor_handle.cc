#include "runtime/tensor_handle.h"

#include <algorithm>
#include <utility>

#include "base/hal_abi.h"
#include "hal/blocking_call.h"
#include "hal/queue.h"

namespace plait::runtime {
namespace {

Ref<hal::Buffer> copy_elements(const Binding& binding, int64_t device, const Tensor& source) {
  Ref<hal::Buffer> target = binding.allocate(device, source.bytes());
  if (source.bytes() == 0) return target;
  Ref<hal::Buffer> from = source.buffer();
  if (from->host_reaches()) {
    const std::span<const std::byte> all(from->host_data(), source.offset() + source.bytes());
    if (target->host_reaches()) {
      std::ranges::copy(all.subspan(source.offset()), target->host_data());
      return target;
    }
    // It may be mapped from a device that has been closed.
    from = hal::Buffer::wrap_read_only(all, from, &binding.timelines().blocks());
  }
  const Ref<hal::Fence> copied = binding.timelines().one_shot();
  hal::BlockingCall call;
  hal::queue_copy({.signals = copied->timepoints(), .call = &call}, *from, source.offset(), *target,
                  0, source.bytes());
  call.wait(copied->timepoints());
  return target;
}

}  // namespace

Ref<TensorHandle> TensorHandle::of(Ref<Tensor> tensor, Ref<Binding> binding) {
  auto handle = make_ref<TensorHandle>(tensor->element_type(), tensor->shape().size(), nullptr);
  if (tensor->buffer()->host_reaches()) binding = nullptr;
  handle->define(std::move(tensor), std::move(binding));
  return handle;
}

Ref<TensorHandle> TensorHandle::of(Ref<hal::Buffer> buffer, ElementType type,
                                   std::span<const int64_t> shape, Ref<Binding> binding) {
  return of(make_ref<Tensor>(nullptr, std::move(buffer), 0, type, shape), std::move(binding));
}

void TensorHandle::define(Ref<Tensor> tensor, Ref<Binding> binding) {
  tensor_ = std::move(tensor);
  binding_ = std::move(binding);
  defined_.store(true, std::memory_order_release);
}

void TensorHandle::require_usable() const {
  if (donated_) reject("the tensor has been donated to a call");
  if (!is_inherited()) return;
  if (!hal::reached(hal::timepoints_of(ready_.get())) ||
      tensor_->buffer()->memory_kind() != hal::MemoryKind::kHost) {
    fail(ErrorCode::kUnsupported,
         "the tensor was unfinished, or in a device's own memory, when this process was forked");
  }
}

void TensorHandle::enter() {
  ++readers_;
  require_usable();
}

const Tensor& TensorHandle::await() const {
  hal::wait_all(hal::timepoints_of(ready()));
  PLAIT_ASSERT(tensor() != nullptr);
  return *tensor_;
}

const std::byte* TensorHandle::read() {
  require_usable();
  const Tensor& source = await();
  if (source.buffer()->host_reaches()) return source.buffer()->host_data() + source.offset();

  const std::scoped_lock lock(copying_);
  if (!host_copy_) {
    host_copy_ = copy_elements(*binding_, kHostDevice, source);
  } else if (changes_.load(std::memory_order_relaxed)) {
    // Other threads may be reading the earlier copy, unless the elements have changed since.
    const Ref<hal::Buffer> fresh = copy_elements(*binding_, kHostDevice, source);
    const std::span elements(fresh->host_data(), source.bytes());
    if (!std::ranges::equal(elements, std::span(host_copy_->host_data(), source.bytes()))) {
      std::ranges::copy(elements, host_copy_->host_data());
    }
  }
  return host_copy_->host_data();
}

Ref<Tensor> copy_to(const Binding& binding, int64_t device, const Tensor& source) {
  return make_ref<Tensor>(nullptr, copy_elements(binding, device, source), 0, source.element_type(),
                          source.shape());
}

}  // namespace plait::runtime
