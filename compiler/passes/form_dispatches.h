#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Apart, each can go to the device that has room for its weights.
enum class Twins : uint8_t { kTogether, kApart };

// Gives each op that runs on a device its dispatch. Ops that work row by row on each other's
// results share one, as those of a softmax or a normalisation do, if they are pinned to the same
// device or to none. So do ops that reduce the same elements, and twins that multiply one input by
// weights. An attention that can run in one pass gets one to itself, at any length.
//
// Which ops share a dispatch does not depend on the order in which they are listed.
void form_dispatches(ir::Function& function, Twins twins = Twins::kTogether);

}  // namespace plait::compiler
