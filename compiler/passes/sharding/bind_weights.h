#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Where a call passes weights to a private function, makes it call a copy of the function that has
// them as constants of its own. The pass `shard` can then give each device just its part of them,
// when the module is loaded. Leaves those that a loop carries, or that the callee takes in any
// size.
void bind_weights(ir::Program& program);

}  // namespace plait::compiler
