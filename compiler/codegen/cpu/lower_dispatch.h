// Schedules a dispatch, and lowers it to a CPU kernel.
#pragma once

#include "compiler/codegen/choices.h"
#include "compiler/codegen/cpu/tile_routine.h"
#include "compiler/codegen/cpu_target.h"
#include "compiler/codegen/lowered.h"

namespace plait::compiler {

// Adds the routines that the kernel calls to `routines`.
LoweredKernel lower_for_cpu(const ir::Function& function, const ir::Dispatch& dispatch,
                            const CpuTarget& target, Choices& choices, Routines& routines);

}  // namespace plait::compiler
