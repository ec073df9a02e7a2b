// Finds the inputs of a function that are meant to get its outputs from the call before.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

struct StatePair {
  ir::ValueId input = 0;
  size_t output = 0;  // A position in Function::outputs.
};

// Each of `requests` is "INPUT:OUTPUT", or is empty to find pairs by their names, such as
// "past_key_values.0.key" and "present.0.key". Sets `met` for each request that gave some. Throws
// if a requested output cannot be its input, or if either is in two pairs.
std::vector<StatePair> find_state_pairs(const ir::Function& function,
                                        std::span<const std::string> requests,
                                        std::vector<bool>& met);

}  // namespace plait::compiler
