// Lowers a dispatch to GPU kernels. PTX and SPIR-V are both made from the result, which is right at
// any subgroup size.
#pragma once

#include <vector>

#include "compiler/codegen/choices.h"
#include "compiler/codegen/lowered.h"

namespace plait::compiler {

// The kernels run one after another. Some are variants, which have no workgroups at other shapes.
std::vector<LoweredKernel> lower_for_gpu(const ir::Function& function, const ir::Dispatch& dispatch,
                                         Choices& choices);

}  // namespace plait::compiler
