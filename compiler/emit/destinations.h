// Finds the allocations that become outputs of an exported function, which can then be made in
// memory that its caller provides.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "compiler/ir/program.h"

namespace plait::compiler {

// By a function's name and a value of it, the index of the output. Each of those values is made at
// most once in a call from the application.
using Destinations = std::map<std::pair<std::string, ir::ValueId>, size_t>;

Destinations find_destinations(const ir::Program& program);

}  // namespace plait::compiler
