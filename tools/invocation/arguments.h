// Between a function of the C API and the values that the tools read.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/invocation/handles.h"
#include "tools/values/value_reader.h"

namespace plait::tools {

Parameters parameters_of(std::string role, std::span<const plait_tensor_info* const> infos);

// Adds the function's typical extents to `options`, and checks the names that --dim gave.
ReadOptions options_for(const plait_function_info& function, ReadOptions options);

// The runtime shares the elements, for as long as it needs them.
Handle<plait_tensor> wrap(const HostTensor& tensor);

TensorType type_of(plait_tensor& tensor);
// Blocks until the elements are on the host. They are valid while `tensor` lives.
HostTensor read_tensor(plait_tensor& tensor);

using Tensors = std::vector<Handle<plait_tensor>>;

// A blocking call, with no timeout. It allocates, which Invocation's calls do not.
Tensors invoke(plait_context& context, const plait_function_info& function, const Tensors& inputs);

}  // namespace plait::tools
