#include "runtime/call/call_memory.h"

#include <algorithm>
#include <utility>

#include "base/kernel_abi.h"
#include "hal/queue.h"
#include "runtime/context.h"
#include "runtime/imports/hal_host.h"

namespace plait::runtime {
namespace {

constexpr int64_t kBeyondAnyMemory = int64_t{1} << 44;  // And far from overflowing.

}  // namespace

void CallMemory::begin(Context& context, hal::Cancellation& work, bool may_stop) {
  context_ = &context;
  fetches_aside_ = may_stop;
  if (BudgetLine* line = context.budget_line()) {
    place_ = Ref(new (context.binding().timelines().blocks()) BudgetPlace(Ref(line)));
    work.keep(place_);
  }
}

Ref<BudgetPlace> CallMemory::reset() noexcept {
  fetches_aside_ = false;
  awaited_ = nullptr;
  ordered_ = nullptr;
  stop_asking();
  return std::move(place_);
}

Ref<hal::Buffer> CallMemory::allocate(vm::NativeCall& call, int64_t device, int64_t bytes) {
  if (ordered_) return std::move(ordered_);
  const Binding& binding = host_of(call).binding;
  if (!place_ && !fetches_aside_) return binding.allocate(device, bytes);
  const hal::Device* const owner = binding.device(device);
  if (owner == nullptr) return binding.allocate(device, bytes);
  if (!make_room(call, owner, bytes)) return nullptr;
  hal::BufferPool& pool = owner->buffers();
  if (!fetches_aside_ || owner->info().kind == "cpu" || owner->info().stands_in_for) {
    return pool.allocate(bytes);
  }
  if (Ref<hal::Buffer> buffer = pool.allocate_from_idle(bytes)) return buffer;

  // It is not one of the call's own operations, which the call would have to wait for.
  ordered_ = pool.declare(bytes);
  Ref<hal::Fence> fetched = binding.timelines().one_shot();
  hal::queue_call({.affinity = {&context_->memory_device()}, .signals = fetched->timepoints()},
                  [place = place_, buffer = ordered_]() mutable {
                    hal::BufferPool::commit(*std::exchange(buffer, nullptr));
                  });
  go_on_after(call, std::move(fetched));
  return nullptr;
}

bool CallMemory::make_room(vm::NativeCall& call, const hal::Device* device, int64_t bytes) {
  if (!place_ || !context_->budget_line()->concerns(device)) return true;
  return go_on_after(call, place_->ask(device, bytes));
}

bool CallMemory::make_room_for_scratch(vm::NativeCall& call, const hal::Device& device,
                                       const hal::CommandBuffer& commands,
                                       const hal::BindingTable& bindings) {
  if (!place_) return true;
  commands.validate(bindings);
  const int64_t bytes = std::min(commands.scratch_bytes(bindings), kBeyondAnyMemory);
  if (bytes == 0) return true;
  // A driver may pad each copy.
  const int64_t all = (bytes + 2 * kBufferAlignment) * device.info().scratch_copies;
  return go_on_after(call, place_->ask_for_scratch(device, all));
}

int64_t CallMemory::plus_copy_of(int64_t bytes, const Tensor& tensor) {
  return std::min(bytes + std::min(tensor.bytes(), kBeyondAnyMemory) + kBufferAlignment,
                  kBeyondAnyMemory);
}

Ref<hal::Fence> CallMemory::ask(int64_t bytes) {
  return awaited_ = place_ && bytes != 0 ? place_->ask(nullptr, bytes) : nullptr;
}

bool CallMemory::go_on_after(vm::NativeCall& call, Ref<hal::Fence> fence) {
  if (!fence) return true;
  host_of(call).awaited = awaited_ = std::move(fence);
  call.suspend_to_repeat();
  return false;
}

const char* CallMemory::purpose_of(const hal::Fence* fence) const {
  if (fence == nullptr || fence != awaited_.get()) return nullptr;
  return ordered_ ? "a GPU to allocate memory" : "earlier calls to leave room in a device's budget";
}

}  // namespace plait::runtime
