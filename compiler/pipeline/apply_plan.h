// The points of the pipeline at which a plan is followed, and the one to write is recorded.
#pragma once

#include "compiler/pipeline/compilation.h"

namespace plait::compiler {

// Starts the record, and applies the plan's pins and shardings. It comes right after import, so
// that nothing has been fused across a pin.
void start_plan(Compilation& c);

// Once the program is simplified: throws if a pin has nothing left to place.
void check_pins(Compilation& c);

// Gives each dispatch the device that `plan` lists for it, and records that.
void place_as_listed(Compilation& c, const Plan& plan);

}  // namespace plait::compiler
