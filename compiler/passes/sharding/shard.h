#pragma once

#include <span>

#include "compiler/ir/program.h"
#include "compiler/passes/sharding/handovers.h"

namespace plait::compiler {

// Carries out the function's shardings, and leaves none. Each op that distribution.h deals to
// several devices becomes a pinned op for each piece. A piece reads what its device holds in place.
// Anything else is cut out where it lies, and joined or summed by an op on the reader's device, so
// any shardings give the right result. Of a constant, a piece gets only the part that it reads.
//
// Needs several devices. The inputs and outputs that are handed over in pieces become several.
// `on_host` lists the devices that use the host's memory.
void shard(ir::Function& function, int device_count, const Handovers& handovers,
           std::span<const int> on_host = {});

}  // namespace plait::compiler
