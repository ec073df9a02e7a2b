// How a call comes by device memory when that takes time, so that it can be cancelled meanwhile.
#pragma once

#include <cstdint>

#include "base/ref.h"
#include "hal/cancellation.h"
#include "hal/command_buffer.h"
#include "hal/fence.h"
#include "runtime/call/budget_line.h"
#include "runtime/tensor.h"
#include "vm/native.h"

namespace plait::runtime {

class Context;

// One for each call. Until begin(), and after reset(), nothing waits.
class CallMemory {
 public:
  // `work` is the group of the call's operations. With `may_stop`, a GPU's memory that is not in
  // its pool is fetched by a thread of the context, as the driver may block.
  void begin(Context& context, hal::Cancellation& work, bool may_stop);
  // The call's bytecode has returned, or never will.
  void stop_asking() const noexcept {
    if (place_) place_->step_aside();
  }
  // Gives the call's place in line, if any: letting go of that may start the next call.
  Ref<BudgetPlace> reset() noexcept;

  // For imports. If one of these gives null or false, it has suspended the invocation, which will
  // make the same import again. That must then return without having changed anything.
  Ref<hal::Buffer> allocate(vm::NativeCall& call, int64_t device, int64_t bytes);
  // A null `device` stands for any one.
  bool make_room(vm::NativeCall& call, const hal::Device* device, int64_t bytes);
  bool make_room_for_scratch(vm::NativeCall& call, const hal::Device& device,
                             const hal::CommandBuffer& commands, const hal::BindingTable& bindings);

  // `bytes`, and room for a copy of `tensor`. It saturates.
  static int64_t plus_copy_of(int64_t bytes, const Tensor& tensor);

  // Before the bytecode starts. Null if there is room for `bytes` on any one device, or else a
  // fence after which to ask again.
  Ref<hal::Fence> ask(int64_t bytes);
  // What the call waits for, in words, if `fence` came from here. Otherwise null.
  const char* purpose_of(const hal::Fence* fence) const;

 private:
  // Returns true if `fence` is null.
  bool go_on_after(vm::NativeCall& call, Ref<hal::Fence> fence);

  Context* context_ = nullptr;
  bool fetches_aside_ = false;
  Ref<BudgetPlace> place_;
  Ref<hal::Fence> awaited_;
  Ref<hal::Buffer> ordered_;  // It has its memory once `awaited_` is reached.
};

}  // namespace plait::runtime
