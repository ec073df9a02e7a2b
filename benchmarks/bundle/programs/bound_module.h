// A module on its devices, called with tensors that stay where they were made.
#pragma once

#include <optional>
#include <string>

#include "tools/invocation/arguments.h"

namespace plait::bundle {

using tools::Tensors;

class BoundModule {
 public:
  // Logical devices 0, 2, 4… are bound to `device`, and those between them to the CPU.
  BoundModule(const std::string& path, const std::string& device);

  const plait_function_info& function(const std::string& name) const;
  // Blocks until the results are computed.
  Tensors call(const plait_function_info& function, const Tensors& inputs) const {
    return tools::invoke(*context_, function, inputs);
  }

 private:
  tools::Handle<plait_module> module_;
  tools::Handle<plait_context> context_;
};

// Nothing if integers are the same, and no float is off by more than `tolerance` times the largest
// finite magnitude that is expected.
std::optional<std::string> mismatch(plait_tensor& result, const tools::HostTensor& expected,
                                    double tolerance);

}  // namespace plait::bundle
