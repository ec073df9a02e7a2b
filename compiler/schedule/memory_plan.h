#pragma once

#include "compiler/schedule/schedule.h"

namespace plait::compiler {

// Two values share memory only if every use of one happens before the other is written. That holds
// for every shape, and whether each transfer copies or not.
MemoryPlan plan_memory(const ir::Function& function, const Schedule& schedule);

// The values that a partition or a collective writes which need an allocation of their own.
std::vector<ir::ValueId> allocated_apart(const ir::Function& function, const Schedule& schedule,
                                         const MemoryPlan& plan, const Step& step);

}  // namespace plait::compiler
