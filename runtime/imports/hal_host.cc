#include "runtime/imports/hal_host.h"

#include <utility>

#include "base/error.h"
#include "base/hal_abi.h"
#include "hal/queue.h"

namespace plait::runtime {

void suspend_until(vm::NativeCall& call, Ref<hal::Fence> fence) {
  host_of(call).awaited = std::move(fence);
  call.suspend();
}

ElementType take_element_type(vm::NativeCall& call) {
  const int64_t code = call.integer();
  const std::optional<ElementType> type = element_type_from_code(code);
  if (!type) reject("the module uses unknown element type {}", code);
  return *type;
}

const schema::StepT* take_step(HalHost& host) {
  if (host.steps.empty()) return nullptr;
  return std::exchange(host.steps, host.steps.subspan(1)).front().get();
}

std::span<const int64_t> take_other_integers(vm::NativeCall& call) {
  std::vector<int64_t>& integers = host_of(call).integers;
  integers.resize(call.remaining(vm::Kind::Integer));
  for (int64_t& integer : integers) integer = call.integer();
  return integers;
}

Ref<hal::Fence> HalHost::copy(hal::Fence* wait, const Tensor& source, hal::Buffer& target,
                              int64_t offset) const {
  if (source.bytes() == 0) return Ref(wait);
  int64_t holder = binding.holder_of(target);
  if (holder == kHostDevice) holder = binding.holder_of(*source.buffer());
  hal::Device* const device = &binding.device_near(holder, *source.buffer());
  if (device->info().stands_in_for) return Ref(wait);
  Ref<hal::Fence> done = binding.timelines().one_shot();
  const hal::Submission order = submission({device}, wait, *done);
  if (holder != kHostDevice || device->info().kind == "cpu" || !target.host_reaches() ||
      !source.buffer()->host_reaches()) {
    hal::queue_copy(order, *source.buffer(), source.offset(), target, offset, source.bytes());
    return done;
  }
  // A GPU may be unable to copy between two places that are not its own.
  hal::queue_call(order, [from = source.buffer(), start = source.offset(), bytes = source.bytes(),
                          to = Ref(&target), offset, group = cancellation] {
    const std::byte* const first = from->host_data() + start;
    hal::copy_in_pieces(group, {first, first + bytes}, to->host_data() + offset);
  });
  return done;
}

Ref<hal::Fence> HalHost::join_fences() const {
  if (fences.size() <= 1) return Ref(fences.empty() ? nullptr : fences[0]);
  return binding.timelines().join({fences.data(), fences.size()});
}

}  // namespace plait::runtime
