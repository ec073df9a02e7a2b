#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Leaves each function either straight, or with nothing but inputs, requirements, control flow
// and the weights that it passes on.
// Its tensor work moves into straight functions, each of which runs as late as it can, and a
// requirement moves to where its symbols are first known. Drops the reads, calls and private
// functions that nothing needs.
void outline(ir::Program& program);

}  // namespace plait::compiler
