// What the functions that bytecode imports share: their view of a call, and how they take
// arguments.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/ref.h"
#include "hal/blocking_call.h"
#include "hal/cancellation.h"
#include "hal/fence.h"
#include "hal/observer.h"
#include "runtime/binding.h"
#include "runtime/call/call_memory.h"
#include "runtime/parameters.h"
#include "runtime/state/state.h"
#include "runtime/tensor.h"
#include "vm/module.h"
#include "vm/native.h"
#include "vm/value.h"

namespace plait::runtime {

class SharedCall;

// What a context's random numbers follow from.
struct Draws {
  uint64_t seed = 0;
  std::atomic<int64_t> count = 0;
};

// What the imports need of one invocation, which must be started with it as its host.
struct HalHost {
  // `wait` may be null.
  hal::Submission submission(hal::Affinity affinity, const hal::Fence* wait,
                             const hal::Fence& signal, const schema::StepT* step = nullptr) const {
    return {affinity,    hal::timepoints_of(wait), signal.timepoints(), blocking, observer, step,
            cancellation};
  }
  // The union of `fences`, which are not null. Null if there are none.
  Ref<hal::Fence> join_fences() const;
  // Copies to `target` after `wait`, which may be null, and gives a fence for both. The two are on
  // one rank, and the others do nothing.
  Ref<hal::Fence> copy(hal::Fence* wait, const Tensor& source, hal::Buffer& target,
                       int64_t offset = 0) const;

  const vm::Module& module;
  const Binding& binding;
  ParameterSet& parameters;
  Draws& draws;
  hal::Observer* observer = nullptr;
  hal::BlockingCall* blocking = nullptr;
  hal::Cancellation* cancellation = nullptr;
  CallMemory* memory = nullptr;  // Given wherever bytecode runs.
  // With an observer, the steps still to be submitted. Each queue operation is one.
  std::span<const std::unique_ptr<schema::StepT>> steps;
  // Null unless the function uses the state.
  Turn* turn = nullptr;
  SharedCall* shared = nullptr;  // Null unless the call is one of a job's.
  size_t first_global = 0;
  bool has_executed = false;
  int64_t allocated_bytes = 0;  // Since the call stack last took note.
  // For the function that the application called: where hal.output may put each result, or null.
  std::span<const Tensor* const> destinations;

  // No import blocks. One that must wait puts the fence here and suspends the invocation, which may
  // go on once that is reached.
  Ref<hal::Fence> awaited;
  // Or it suspends for this one of Program.imports to be called. `passed` has a fence and the
  // tensors, and must get the results in their place.
  std::optional<size_t> import;
  std::vector<vm::Value> passed;

  // Room for lists of arguments, kept so that a warm call needs no malloc.
  std::vector<int64_t> integers;
  std::vector<hal::Buffer*> buffers;
  std::vector<hal::Fence*> fences;
};

inline HalHost& host_of(const vm::NativeCall& call) { return *static_cast<HalHost*>(call.host()); }
// Suspends the invocation until `fence`, which may be null, is reached.
void suspend_until(vm::NativeCall& call, Ref<hal::Fence> fence);
// The next of HalHost::steps, or null.
const schema::StepT* take_step(HalHost& host);

// The call's next integer, as the code of an element type. Throws if it is none.
ElementType take_element_type(vm::NativeCall& call);
// All the integers that the call has left. They lie in HalHost::integers.
std::span<const int64_t> take_other_integers(vm::NativeCall& call);

// Null if the reference is, or holds another kind of object.
template <typename T>
T* object_in(const vm::Value& value) {
  return dynamic_cast<T*>(std::get<Ref<Object>>(value).get());
}

}  // namespace plait::runtime
