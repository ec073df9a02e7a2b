#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Carries out the function's shardings, and leaves none. Each op that distribution.h deals to
// several devices becomes a pinned op for each piece. A piece reads what its device holds in place.
// Anything else is cut out where it lies, and joined or summed by an op on the reader's device, so
// any shardings give the right result. Of a constant, a piece gets only the part that it reads.
// With one device, the shardings are just dropped.
void shard(ir::Function& function, int device_count);

}  // namespace plait::compiler
