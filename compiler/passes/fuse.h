#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Substitutes ops into their users wherever that repeats no real work, and moves elementwise users
// into the op that reduces their operand. An op that is pinned to a device stays there, and a
// contraction stays one. Nothing is left to fuse afterwards, and the result does not depend on the
// order in which the ops are listed. Needs a function without dispatches.
void fuse(ir::Function& function);

}  // namespace plait::compiler
