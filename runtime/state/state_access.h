// A context's globals, as the application reads and writes them.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/context.h"
#include "runtime/job/shared_call.h"
#include "runtime/tensor_handle.h"

namespace plait::runtime {

// What a global starts as, on the host. Given a `shape`, that is zeros of it instead.
Ref<Tensor> initial_value(const vm::Module& module, const schema::VariableT& global,
                          const Binding& binding, std::span<const int64_t> shape = {},
                          hal::Cancellation* group = nullptr);

// These behave as plait_context_read_state and plait_context_write_state, but throw.
Ref<TensorHandle> read_global(const Context& context, const plait_global_info& global);
void write_global(const Context& context, const plait_global_info& global,
                  const TensorHandle& value);
// The other ranks' part, when rank 0 reads a global that is not its own.
void serve_global(const Context& context, SharedCall& call, size_t index);

}  // namespace plait::runtime
