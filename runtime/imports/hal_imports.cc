#include "runtime/imports/hal_imports.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/element_type.h"
#include "base/error.h"
#include "base/hal_abi.h"
#include "hal/command_buffer.h"
#include "hal/queue.h"
#include "runtime/imports/collective_imports.h"
#include "runtime/imports/hal_host.h"
#include "runtime/imports/state_imports.h"
#include "runtime/imports/weight_imports.h"
#include "runtime/job/shared_call.h"

namespace plait::runtime {
namespace {

using vm::Kind;
using vm::NativeCall;

// Each of these takes the call's next argument of its kind.

Tensor& take_tensor(NativeCall& call) { return call.object<Tensor>("a tensor"); }
hal::Buffer& take_buffer(NativeCall& call) { return call.object<hal::Buffer>("a buffer"); }
hal::Fence* take_fence(NativeCall& call) { return call.object_or_null<hal::Fence>("a fence"); }
hal::CommandBuffer& take_commands(NativeCall& call) {
  return call.object<hal::CommandBuffer>("a command buffer");
}
hal::Location take_location(NativeCall& call) { return {call.integer(), call.integer()}; }

hal::Device& take_device(NativeCall& call) {
  hal::Device* device = host_of(call).binding.device(call.integer());
  if (device == nullptr) reject("the module gives code to the host, which runs none");
  return *device;
}

void enter_part(NativeCall& call) {
  HalHost& host = host_of(call);
  const auto& parts = host.module.program().parts;
  const int64_t index = call.integer();
  if (index < 0 || index >= std::ssize(parts)) reject("part {} does not exist", index);
  if (host.observer != nullptr) host.steps = parts[index]->steps;
}

void tensor_dim(NativeCall& call) {
  const std::span<const int64_t> shape = take_tensor(call).shape();
  const int64_t axis = call.integer();
  if (axis < 0 || axis >= std::ssize(shape)) {
    reject("a tensor of rank {} has no axis {}", shape.size(), axis);
  }
  call.give(shape[axis]);
}

void tensor_buffer(NativeCall& call) {
  const Tensor& tensor = take_tensor(call);
  call.give(tensor.buffer(), tensor.offset());
}

void tensor_create(NativeCall& call) {
  hal::BlockPool& blocks = host_of(call).binding.timelines().blocks();
  Ref buffer(&take_buffer(call));
  const int64_t offset = call.integer();
  const ElementType type = take_element_type(call);
  call.give(Ref(new (blocks)
                    Tensor(&blocks, std::move(buffer), offset, type, take_other_integers(call))));
}

void allocate(NativeCall& call) {
  HalHost& host = host_of(call);
  const int64_t device = call.integer();
  Ref<hal::Buffer> buffer = host.memory->allocate(call, device, call.integer());
  if (!buffer) return;
  host.allocated_bytes += buffer->size();
  call.give(std::move(buffer));
}

void output(NativeCall& call) {
  HalHost& host = host_of(call);
  const int64_t device = call.integer();
  const int64_t bytes = call.integer();
  const auto index = static_cast<size_t>(call.integer());
  const Tensor* given = index < host.destinations.size() ? host.destinations[index] : nullptr;
  const bool serves = given != nullptr && given->offset() == 0 && bytes <= given->bytes() &&
                      host.binding.reads_in_place(device, *given->buffer(), 0);
  Ref<hal::Buffer> buffer = serves ? given->buffer() : host.memory->allocate(call, device, bytes);
  if (!buffer) return;
  host.allocated_bytes += bytes;
  call.give(std::move(buffer));
}

void executable_load(NativeCall& call) {
  const vm::Module& module = host_of(call).module;
  hal::Device& device = take_device(call);
  const int64_t index = call.integer();
  const auto& executables = module.program().executables;
  if (index < 0 || index >= std::ssize(executables)) reject("executable {} does not exist", index);
  const schema::ExecutableT& stored = *executables[index];
  const std::span<const std::byte> image = module.segment(stored.segment);
  call.give(device.load({target_of(stored), image, stored.kernels, stored.checks, stored.threads}));
  module.evict(image);
}

void executable_chosen(NativeCall& call) {
  call.give(int64_t{host_of(call).binding.executable(call.integer())});
}

void commands_create(NativeCall& call) {
  take_device(call);
  call.give(make_ref<hal::CommandBuffer>());
}

void commands_dispatch(NativeCall& call) {
  hal::CommandBuffer& commands = take_commands(call);
  hal::DispatchCommand dispatch = {
      .executable = Ref(&call.object<hal::Executable>("an executable")),
      .kernel = call.integer(),
      .workgroups = call.integer(),
      .scratch_bytes = call.integer(),
      .label = std::string(call.object<vm::StringObject>("a string").text())};
  if (call.remaining(Kind::Integer) % 2 != 0) reject("a dispatch's arguments must come in pairs");
  while (call.remaining(Kind::Integer) != 0) dispatch.arguments.push_back(take_location(call));
  commands.record(std::move(dispatch));
}

void commands_copy(NativeCall& call) {
  take_commands(call).record(
      hal::CopyCommand{take_location(call), take_location(call), call.integer()});
}

void commands_fill(NativeCall& call) {
  take_commands(call).record(hal::FillCommand{
      take_location(call), call.integer(), static_cast<uint64_t>(call.integer()), call.integer()});
}

void commands_finish(NativeCall& call) { take_commands(call).finish(); }

void execute(NativeCall& call) {
  HalHost& host = host_of(call);
  const hal::Affinity affinity = {&take_device(call), static_cast<uint64_t>(call.integer())};
  const hal::Fence* wait = take_fence(call);
  hal::CommandBuffer& commands = take_commands(call);
  host.buffers.resize(call.remaining(Kind::Reference));
  for (hal::Buffer*& buffer : host.buffers) buffer = call.object_or_null<hal::Buffer>("a buffer");
  const hal::BindingTable bindings = {host.buffers, take_other_integers(call)};
  if (affinity.device->info().budget &&
      !host.memory->make_room_for_scratch(call, *affinity.device, commands, bindings)) {
    return;
  }
  Ref<hal::Fence> done = host.binding.timelines().one_shot();
  host.has_executed = true;
  hal::queue_execute(host.submission(affinity, wait, *done, take_step(host)), commands, bindings);
  call.give(std::move(done));
}

// Whether a transfer concerns no other rank. All of them must see what goes to the host.
bool stays_on_rank(const Binding& binding, int64_t device, const hal::Buffer& source) {
  const Job* job = binding.job();
  return job == nullptr || (device != kHostDevice && job->rank_of(source) == job->rank() &&
                            job->rank_of(binding.device(device)) == job->rank());
}

Ref<hal::Fence> cross_ranks(HalHost& host, int64_t device, const Crossing& crossing) {
  const Job& job = *host.binding.job();
  if (device != kHostDevice && job.rank_of(crossing.source) == job.rank_of(crossing.target)) {
    return Ref(crossing.wait);
  }
  if (host.shared == nullptr) {
    fail(ErrorCode::kUnsupported, "the module moves values between ranks while it is loading");
  }
  return device == kHostDevice ? host.shared->broadcast(host, crossing)
                               : host.shared->move(host, crossing);
}

template <bool kIsPart>
void transfer(NativeCall& call) {
  HalHost& host = host_of(call);
  const auto steps = host.steps;
  const schema::StepT* step = take_step(host);
  const int64_t device = call.integer();
  const auto queues = static_cast<uint64_t>(call.integer());
  hal::Fence* wait = take_fence(call);
  hal::Buffer& source = take_buffer(call);
  const int64_t source_offset = call.integer();
  Ref target(call.object_or_null<hal::Buffer>("a buffer"));
  const int64_t target_offset = call.integer();
  const int64_t bytes = call.integer();
  const int64_t first = kIsPart ? call.integer() : 0;
  const int64_t count = kIsPart ? call.integer() : bytes;
  int64_t from = 0;
  int64_t to = 0;
  if (kIsPart && (first < 0 || count < 0 || bytes < first || bytes - first < count))
    reject("a transfer of {} bytes has no part of {} from byte {}", bytes, count, first);
  if (__builtin_add_overflow(source_offset, first, &from) ||
      __builtin_add_overflow(target_offset, first, &to)) {
    reject("a transfer's size overflows");
  }
  const bool is_local = stays_on_rank(host.binding, device, source);
  if (is_local && host.binding.reads_in_place(device, source, source_offset)) {
    call.give(Ref(&source), source_offset, Ref(wait));
    return;
  }
  if (!target) {
    int64_t end = 0;
    if (__builtin_add_overflow(target_offset, bytes, &end)) reject("a transfer's size overflows");
    target = host.memory->allocate(call, device, end);
    if (!target) {
      host.steps = steps;
      return;
    }
  }
  if (count == 0) {
    call.give(std::move(target), target_offset, Ref(wait));
    return;
  }
  Ref<hal::Fence> done;
  if (is_local) {
    done = host.binding.timelines().one_shot();
    hal::queue_copy(host.submission({host.binding.device(device), queues}, wait, *done, step),
                    source, from, *target, to, count);
  } else {
    done = cross_ranks(host, device, {wait, source, from, *target, to, count, step});
  }
  call.give(std::move(target), target_offset, std::move(done));
}

void join(NativeCall& call) {
  HalHost& host = host_of(call);
  host.fences.clear();
  while (call.remaining(Kind::Reference) != 0) {
    if (hal::Fence* fence = take_fence(call)) host.fences.push_back(fence);
  }
  call.give(host.join_fences());
}

void await(NativeCall& call) {
  hal::Fence* fence = take_fence(call);
  if (!hal::reached(hal::timepoints_of(fence))) suspend_until(call, Ref(fence));
}

void import_call(NativeCall& call) {
  HalHost& host = host_of(call);
  const int64_t index = call.integer();
  const schema::ProgramT& program = host.module.program();
  if (index < 0 || index >= std::ssize(program.imports) + std::ssize(program.pinned_imports)) {
    reject("import {} does not exist", index);
  }
  host.passed.assign(1, Ref<Object>(take_fence(call)));
  int64_t bytes = 0;  // Of the copies that the callee may need.
  while (call.remaining(Kind::Reference) != 0) {
    Tensor& tensor = take_tensor(call);
    bytes = CallMemory::plus_copy_of(bytes, tensor);
    host.passed.emplace_back(Ref<Object>(&tensor));
  }
  if (!host.memory->make_room(call, nullptr, bytes)) return;
  host.import = index;
  call.suspend();
}

void import_result(NativeCall& call) {
  std::vector<vm::Value>& results = host_of(call).passed;
  const int64_t index = call.integer();
  if (index < 0 || index >= std::ssize(results)) reject("the import has no result {}", index);
  call.give(std::move(std::get<Ref<Object>>(results[index])));
}

template <auto kLoad, bool kFloat>
void load(NativeCall& call) {
  const hal::Buffer& buffer = take_buffer(call);
  const int64_t offset = call.integer();
  const ElementType type = take_element_type(call);
  if (is_float(type) != kFloat) {
    reject("cannot load {} as {}", name_of(type), kFloat ? "a float" : "an integer");
  }
  if (offset < 0 || offset > buffer.size() - size_of(type)) {
    reject("cannot load {} at offset {} of a buffer of {} bytes", name_of(type), offset,
           buffer.size());
  }
  if (!buffer.host_reaches()) reject("cannot load from memory that the host does not reach");
  call.give(kLoad(type, buffer.host_data() + offset));
}

void draw(NativeCall& call) {
  Draws& draws = host_of(call).draws;
  SharedCall* const shared = host_of(call).shared;
  call.give(static_cast<int64_t>(draws.seed % (uint64_t{1} << 60)),
            shared != nullptr ? shared->draw(draws) : draws.count.fetch_add(1));
}

constexpr auto implementation_of(HalImport import) -> void (*)(NativeCall&) {
  switch (import) {
    case HalImport::kTensorDim: return tensor_dim;
    case HalImport::kTensorBuffer: return tensor_buffer;
    case HalImport::kTensorCreate: return tensor_create;
    case HalImport::kAllocate: return allocate;
    case HalImport::kConstant: return load_constant;
    case HalImport::kExecutableLoad: return executable_load;
    case HalImport::kCommandsCreate: return commands_create;
    case HalImport::kCommandsDispatch: return commands_dispatch;
    case HalImport::kCommandsCopy: return commands_copy;
    case HalImport::kCommandsFill: return commands_fill;
    case HalImport::kCommandsFinish: return commands_finish;
    case HalImport::kExecute: return execute;
    case HalImport::kTransfer: return transfer<false>;
    case HalImport::kTransferPart: return transfer<true>;
    case HalImport::kJoin: return join;
    case HalImport::kAwait: return await;
    case HalImport::kLoadInteger: return load<load_integer, false>;
    case HalImport::kLoadFloat: return load<load_float, true>;
    case HalImport::kExecutableChosen: return executable_chosen;
    case HalImport::kParameter: return load_parameter;
    case HalImport::kShareDerived: return share_derived;
    case HalImport::kEnterPart: return enter_part;
    case HalImport::kImportCall: return import_call;
    case HalImport::kImportResult: return import_result;
    case HalImport::kStateLoad: return state_load;
    case HalImport::kStateStore: return state_store;
    case HalImport::kStateExtend: return state_extend;
    case HalImport::kDraw: return draw;
    case HalImport::kOutput: return output;
    case HalImport::kChannel: return open_group;
    case HalImport::kCollective: return do_collective;
  }
  return nullptr;
}

#define PLAIT_NATIVE(enumerator, name, signature) \
  vm::NativeFunction{name, signature, implementation_of(HalImport::enumerator)},
constexpr std::array kNatives = {PLAIT_HAL_IMPORTS(PLAIT_NATIVE)};
#undef PLAIT_NATIVE

}  // namespace

std::span<const vm::NativeFunction> hal_imports() { return kNatives; }

}  // namespace plait::runtime
