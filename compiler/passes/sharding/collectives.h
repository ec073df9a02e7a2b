// The exchanges of the pass `shard` in which all the devices of a grid do alike, so that a
// collective serves them.
#pragma once

#include <map>
#include <vector>

#include "compiler/passes/sharding/exchanges.h"

namespace plait::compiler {

// The boxes of one value that each device reads.
using Wants = std::map<Exchanges::Device, std::vector<Holding>>;

// If every device of `spread` wants what some collective along its grid would bring it, adds one of
// those for each line of the grid, and makes `spread` the outcome. Partial results are combined
// first, but not passed through the body of `whole`, the op that is spread.
bool exchange_collectively(ir::Function& function, Exchanges& exchanges, const ir::Op& whole,
                           const Wants& wants, Spread& spread);

}  // namespace plait::compiler
