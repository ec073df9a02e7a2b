// Calls modules through the plait-run-module that $PLAIT_AARCH64_RUN_MODULE names, which
// scripts/test-aarch64 builds for AArch64 and runs under qemu.
#pragma once

#include <span>
#include <vector>

#include "compiler/ir/interpreter.h"
#include "plait/plait.h"

namespace plait::compiler {

bool has_emulated_aarch64();

// `function` is the module's only one. Throws what the tool said, if it fails.
std::vector<ir::Tensor> call_on_emulated_aarch64(std::span<const std::byte> module,
                                                 const plait_function_info& function,
                                                 const std::vector<ir::Tensor>& inputs);

}  // namespace plait::compiler
