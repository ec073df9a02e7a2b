#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Gives each op that runs on a device its dispatch. Ops that work row by row on each other's
// results share one, as those of a softmax or a normalisation do, if they are pinned to the same
// device or to none. An attention that can run in one pass gets one to itself, at any length.
void form_dispatches(ir::Function& function);

}  // namespace plait::compiler
