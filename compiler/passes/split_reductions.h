#pragma once

#include "compiler/codegen/choices.h"
#include "compiler/ir/program.h"

namespace plait::compiler {

// Does a reduction that may be long, to elements that may be few, in two steps, so that many
// workgroups share the first. The pieces depend on the shape alone, so results repeat, and they
// stay long at every shape, so partial results stay few. Needs a function without dispatches.
void split_reductions(ir::Function& function, const OpChoices& choices);

}  // namespace plait::compiler
