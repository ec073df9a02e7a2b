#pragma once

#include <span>

#include "compiler/ir/program.h"

namespace plait::compiler {

// Whether an op or a global has a sharding that is still to be carried out.
bool has_shardings(const ir::Program& program);

// Does to each straight function what shard.h says, and keeps tensors in pieces between them as
// handovers.h chooses: a global becomes one for each piece, and so do the arguments and results of
// calls. Where the two ends of a tensor differ, a call of a new function splits or joins it.
// A program that has shardings is outlined first, if need be. With one device, the shardings are
// just dropped.
void shard_program(ir::Program& program, int device_count, std::span<const int> on_host);

}  // namespace plait::compiler
