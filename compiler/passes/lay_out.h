#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Reorders the axes of intermediate values so that contractions write, and their users read, along
// the innermost one. For convolutions that is channels-last. Constants follow the ops that read
// them, and inputs and outputs keep their order: a large output may become a transposed copy.
// Needs a function without dispatches.
void lay_out(ir::Function& function);

}  // namespace plait::compiler
