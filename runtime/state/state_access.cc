#include "runtime/state/state_access.h"

#include <algorithm>
#include <utility>

#include "base/hal_abi.h"
#include "base/text.h"
#include "hal/failure.h"
#include "runtime/state/state_pieces.h"

namespace plait::runtime {
namespace {

struct GlobalPlace {
  const vm::Module& module;
  size_t first;  // The index of the module's first global in the context's state.
  size_t own;    // Its own in the module.

  const schema::VariableT& declared() const { return *module.program().state[own]; }
  size_t index() const { return first + own; }
  GlobalPlace piece(size_t number) const { return {module, first, number}; }
};

GlobalPlace find_global(const Context& context, const plait_global_info& global) {
  if (context.job() != nullptr && context.job()->rank() != 0)
    reject("only rank 0 reaches the state");
  for (const auto& linked : context.modules()) {
    const plait_module_info& info = linked->program->info();
    if (std::ranges::count(std::span(info.globals, info.global_count), &global) == 0) continue;
    const vm::Module& module = *linked->program->module();
    const auto& state = module.program().state;
    const auto own =
        std::ranges::find(state, global.name, [](auto& it) { return it->name.c_str(); });
    return {module, linked->first_global, static_cast<size_t>(own - state.begin())};
  }
  reject("the global {} is not one of the context's", quote(global.name));
}

// All ranks do this together, each in its turn.
Ref<Tensor> fetch_global(const Context& context, SharedCall& call, Turn& turn, size_t index) try {
  const LinkedModule& last = *context.modules().back();
  HalHost host = {.module = *last.program->module(),
                  .binding = *last.binding,
                  .parameters = *last.parameters,
                  .draws = context.draws(),
                  .turn = &turn};
  call.begin(host, SharedCall::kReadsGlobal, index, {});
  Ref<Tensor> value = turn.value(index);
  hal::wait_all(call.conclude(host, nullptr, {&value, 1})->timepoints());
  return value;
} catch (...) {
  throw hal::unshared(call.fail(hal::current_failure()));
}

// A copy, on the host or else where the global lies.
Ref<Tensor> copy_global(const Context& context, Turn& turn, const GlobalPlace& place,
                        bool to_host) {
  const Binding& binding = context.binding();
  const Ref<Tensor>& value = turn.value(place.index());
  if (!value) return initial_value(place.module, place.declared(), binding);
  if (Job* const job = context.job(); job != nullptr && job->rank_of(*value->buffer()) != 0) {
    const auto call = make_ref<SharedCall>(*job);
    return fetch_global(context, *call, turn, place.index());
  }
  return copy_to(binding, to_host ? kHostDevice : binding.holder_of(*value->buffer()), *value);
}

}  // namespace

Ref<Tensor> initial_value(const vm::Module& module, const schema::VariableT& global,
                          const Binding& binding, std::span<const int64_t> shape,
                          hal::Cancellation* group) {
  const auto type = static_cast<ElementType>(global.element_type);
  const bool is_stored = shape.empty() && global.segment >= 0;
  if (shape.empty()) shape = global.shape;
  if (shape.size() != global.shape.size()) {
    reject("global {} cannot be {}", quote(global.name), format_type(type, shape));
  }
  Ref<hal::Buffer> buffer = binding.allocate(kHostDevice, byte_size(type, shape));
  if (is_stored) {
    hal::copy_in_pieces(group, module.segment(global.segment), buffer->host_data());
  } else {
    hal::Cancellation::in_pieces(group, buffer->size(), [&](size_t offset, size_t bytes) {
      std::fill_n(buffer->host_data() + offset, bytes, std::byte{0});
    });
  }
  hal::BlockPool& blocks = binding.timelines().blocks();
  return Ref(new (blocks) Tensor(&blocks, std::move(buffer), 0, type, shape));
}

Ref<TensorHandle> read_global(const Context& context, const plait_global_info& global) {
  const GlobalPlace place = find_global(context, global);
  const Ref<Binding>& binding = context.shared_binding();
  const Ref turn(new (binding->timelines().blocks()) Turn(context.state(), binding->timelines()));
  hal::wait_all(hal::timepoints_of(turn->earlier()));
  turn->begin();
  if (place.declared().pieces.empty())
    return TensorHandle::of(copy_global(context, *turn, place, /*to_host=*/false), binding);
  return TensorHandle::of(join_pieces(place.declared(), *binding, [&](size_t piece) {
    return copy_global(context, *turn, place.piece(piece), /*to_host=*/true);
  }));
}

void serve_global(const Context& context, SharedCall& call, size_t index) {
  const hal::TimelinePool& timelines = context.binding().timelines();
  const Ref turn(new (timelines.blocks()) Turn(context.state(), timelines));
  hal::wait_all(hal::timepoints_of(turn->earlier()));
  turn->begin();
  fetch_global(context, call, *turn, index);
}

void write_global(const Context& context, const plait_global_info& global,
                  const TensorHandle& value) {
  const GlobalPlace place = find_global(context, global);
  const Tensor& given = value.await();
  const auto type = static_cast<ElementType>(global.element_type);
  if (given.element_type() != type || given.shape().size() != global.rank) {
    reject("global {}: expected {} of rank {}, got {}", quote(global.name), name_of(type),
           global.rank, format_type(given.element_type(), given.shape()));
  }
  // This is how one reads while it is unused, when the first call may still choose its extents.
  const schema::VariableT& declared = place.declared();
  const bool is_unused = given.bytes() == 0 && std::ranges::equal(given.shape(), declared.shape);
  const Binding& binding = context.binding();
  State::Changes changes;
  if (declared.pieces.empty()) {
    changes.emplace_back(
        place.index(),
        is_unused ? nullptr : copy_to(binding, binding.holder_of(*given.buffer()), given));
  } else {
    const Ref<Tensor> fetched =
        given.buffer()->host_reaches() ? nullptr : copy_to(binding, kHostDevice, given);
    const std::vector<Ref<Tensor>> pieces =
        split_into_pieces(declared, binding, fetched ? *fetched : given);
    for (size_t number = 0; number < pieces.size(); ++number)
      changes.emplace_back(place.piece(declared.pieces[number]).index(),
                           is_unused ? nullptr : pieces[number]);
  }
  context.state().replace(binding.timelines(), std::move(changes));
}

}  // namespace plait::runtime
