// The bytecode of a function without control flow: it allocates, and submits its steps.
#pragma once

#include <span>

#include "compiler/emit/kernels.h"
#include "compiler/emit/module_code.h"
#include "compiler/schedule/schedule.h"

namespace plait::compiler {

// A function with all that has been decided about it. Needs separate outputs.
struct PlannedFunction {
  const ir::Function& function;
  const Schedule& schedule;
  const MemoryPlan& plan;
  std::span<const Kernels::Launches> launches;
  std::span<const LoadedConstants> constants;  // They cover the plan's pools.
};

// For a straight function. The initializer records its partitions, and may call it after that.
// If bytecode calls it, it must be the next in Program.parts.
void emit_function(ModuleCode& module, const PlannedFunction& planned);

}  // namespace plait::compiler
