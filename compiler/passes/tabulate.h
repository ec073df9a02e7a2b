#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Where a large op reads a small operand at an uneven pace along its innermost axis, as a group's
// mean is read for each channel, gives that part an op of its own. The large op then reads it as
// plain vectors.
void tabulate(ir::Function& function);

}  // namespace plait::compiler
