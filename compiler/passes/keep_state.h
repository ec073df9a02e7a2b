#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

// Replaces pairs of inputs and outputs of exported functions by globals, which start as zeros, or
// empty if they grow. Those of cache.h then grow in place. `requests` are as state_pairs.h has
// them, and each must give a pair. Returns a line about each pair, for people.
std::vector<std::string> keep_state(ir::Program& program, std::span<const std::string> requests);

}  // namespace plait::compiler
