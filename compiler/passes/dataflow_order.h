// An order of ops that follows from what they read alone, and not from how they were listed. Passes
// that decide greedily go through it, so that equal graphs come out equal.
#pragma once

#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

// For each op, its operands; and for an update, the earlier readers of its destination as well.
std::vector<std::vector<ir::ValueId>> predecessors_of(const ir::Function& function);

// Every op, after its predecessors. It goes depth first from the outputs, by the longest way first.
std::vector<ir::ValueId> dataflow_order(const ir::Function& function);

// For each op, its place in `order`.
std::vector<int> places_in(const std::vector<ir::ValueId>& order);

}  // namespace plait::compiler
