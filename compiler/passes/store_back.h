#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Needs an outlined program. Afterwards each load of a global is followed by a store to it, before
// anything else can use that global. So a load may be taken to move the tensor out, and a store to
// move one in, and the function may write in place what it has loaded.
void store_back(ir::Program& program);

}  // namespace plait::compiler
