// Decides, across calls and loops, who may write a tensor's memory.
#pragma once

#include "compiler/ir/program.h"
#include "compiler/passes/order_writes.h"

namespace plait::compiler {

// Needs an outlined program. Marks as consumed each input of a private function that it would
// update or return, directly or through its callees; with Copying::kAlways, none. An exported
// function's inputs keep their marks on the same terms, and get no new ones.
//
// Afterwards a function owns its consumed inputs and the results of its calls, and no two of those
// share memory. It hands one over only at its last use. Wherever else a callee, a loop, a global or
// the caller must own a tensor, it gets a copy, through a call of a function that only returns its
// input.
void assign_ownership(ir::Program& program, Copying copying = Copying::kWhereNeeded);

}  // namespace plait::compiler
