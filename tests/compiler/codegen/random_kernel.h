// Seeded programs of a few ops that make one or two kernels, at sizes where schedules differ:
// several workgroups, blocks and vectors, with and without tails.
#pragma once

#include <cstdint>

#include "tests/compiler/random_program.h"

namespace plait::ir {

// Consecutive seeds go through the kinds of kernel in turn.
RandomProgram random_kernel(uint64_t seed);

}  // namespace plait::ir
