// Tensors, as the application sees them.
#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <span>
#include <utility>

#include "base/element_type.h"
#include "base/ref.h"
#include "hal/fence.h"
#include "runtime/binding.h"
#include "runtime/handles.h"
#include "runtime/tensor.h"

namespace plait::runtime {

// An input or a result. It is *defined* once its shape and place are known, and *ready* once its
// elements have been computed. A result that is ready is defined; one that fails may never be.
// Thread-safe.
class TensorHandle final : public Object, public hal::Recycled, public plait_tensor {
 public:
  // `ready` may be null.
  TensorHandle(ElementType type, size_t rank, Ref<hal::Fence> ready)
      : element_type_(type), rank_(rank), ready_(std::move(ready)) {}

  // One that is ready. `binding` is as below.
  static Ref<TensorHandle> of(Ref<Tensor> tensor, Ref<Binding> binding = nullptr);
  static Ref<TensorHandle> of(Ref<hal::Buffer> buffer, ElementType type,
                              std::span<const int64_t> shape, Ref<Binding> binding = nullptr);

  // Called once. `binding` is needed only if the host cannot reach the tensor, and then holds the
  // device that can.
  void define(Ref<Tensor> tensor, Ref<Binding> binding = nullptr);

  // Null until it is defined.
  Tensor* tensor() const { return defined_.load(std::memory_order_acquire) ? &*tensor_ : nullptr; }
  // Only once it is defined.
  const Ref<Binding>& binding() const { return binding_; }
  // A child of fork() never waits: require_usable() refuses what was unfinished.
  hal::Fence* ready() const { return ready_ && !is_inherited() ? ready_.get() : nullptr; }
  ElementType element_type() const { return element_type_; }
  size_t rank() const { return rank_; }

  // Throws if it has been donated, or is of no use in this child of fork().
  void require_usable() const;
  // Blocks until it is ready, or throws why it never will be.
  const Tensor& await() const;
  // The same. The elements stay where the result points for as long as this lives.
  const std::byte* read();
  // From now on, something other than the call that made it may write its elements.
  void expect_changes() { changes_.store(true, std::memory_order_relaxed); }

  // These count those that need the elements as they are. Even if enter() throws, as
  // require_usable() does, leave() must follow.
  void enter();
  void leave() noexcept { --readers_; }
  // For one of those. Nobody can enter after that, so if it is then alone it may write them.
  void give_up() noexcept { donated_ = true; }
  bool is_readers_own() const { return donated_ && readers_ == 1; }

 private:
  const ElementType element_type_;
  const size_t rank_;
  const Ref<hal::Fence> ready_;
  std::atomic<bool> defined_{false};
  std::atomic<bool> changes_{false};
  std::atomic<bool> donated_{false};
  std::atomic<int> readers_{0};
  Ref<Binding> binding_;
  Ref<Tensor> tensor_;
  std::mutex copying_;
  Ref<hal::Buffer> host_copy_;
};

// Keeps a handle alive, and its elements from a call that it is donated to.
class Reading {
 public:
  explicit Reading(TensorHandle& handle) : Reading(Ref(&handle)) { handle.enter(); }
  Reading(Reading&&) = default;
  ~Reading() {
    if (handle_) handle_->leave();
  }

  TensorHandle& operator*() const { return *handle_; }
  TensorHandle* operator->() const { return handle_.get(); }

 private:
  explicit Reading(Ref<TensorHandle> handle) : handle_(std::move(handle)) {}

  Ref<TensorHandle> handle_;
};

// Blocks until `source`, which is ready, has been copied to a device of `binding` or to the host.
Ref<Tensor> copy_to(const Binding& binding, int64_t device, const Tensor& source);

}  // namespace plait::runtime
