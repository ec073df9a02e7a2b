#pragma once

#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

// An unrolled loop of calls leaves many parts that differ only in where they read their inputs.
// Makes those one function, which takes the offsets as dimensions, so its code is generated once.
// `caller` calls each of `parts` once, and nothing else does.
void share_parts(ir::Function& caller, std::vector<ir::Function>& parts);

}  // namespace plait::compiler
