// Kernels for the shapes that one schedule cannot serve.
#pragma once

#include <vector>

#include "compiler/codegen/cpu/lower_dispatch.h"

namespace plait::compiler {

// As lower_for_cpu. Where vectors lie along a dynamic axis that may be 1, a second kernel is made
// for just that case, with its vectors along another. At any shape, only one has workgroups.
std::vector<LoweredKernel> lower_shape_variants(const ir::Function& function,
                                                const ir::Dispatch& dispatch,
                                                const CpuTarget& target, Choices& choices,
                                                Routines& routines);

}  // namespace plait::compiler
