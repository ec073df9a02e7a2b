// What a module says about a function: to the runtime, which checks calls, and to people.
#pragma once

#include "compiler/emit/index_limits.h"
#include "compiler/schedule/profile.h"
#include "compiler/schedule/schedule.h"
#include "vm/schema/module_generated.h"

namespace plait::compiler {

// A signature with the function's name, steps and memory. Steps are numbered from `first_step`.
schema::SignatureT describe_work(const ir::Function& function, const Schedule& schedule,
                                 const MemoryPlan& plan, const Profile& profile, int first_step);

// Adds the symbols and tensors of an exported function.
void describe_interface(schema::SignatureT& signature, const ir::Function& function,
                        const IndexLimits& limits);

}  // namespace plait::compiler
