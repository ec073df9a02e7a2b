// Holds a compilation to its devices' budgets. Placement can only estimate memory, since packing
// and scratch come later, so a choice that turns out too large is made again.
#pragma once

#include <functional>

#include "compiler/pipeline/compilation.h"

namespace plait::compiler {

// Throws if the first `count` functions break a budget. If `auto` did not expect that, the device
// also gets a larger reserve.
void check_budgets(Compilation& c, size_t count);
// The same, after it has added the scratch of `kernels` to their plans.
void check_scratch(Compilation& c, const Kernels& kernels, size_t count);

// Each of these does `work`. If that runs out of room, and `auto` has another choice, it does it
// again from the same program. If no attempt fits, the error is that of the first.

// For work that starts with the pass "place", which is told of the reserves as they grow.
void retry_with_more_room(Compilation& c, const std::function<void()>& work);
// For work that starts with the pass "choose-shardings", which splits nothing the second time.
void retry_with_whole_ops(Compilation& c, const std::function<void()>& work);

}  // namespace plait::compiler
