// The last step of the compiler: bytecode, kernels and weights become one module.
#pragma once

#include <span>

#include "base/device_spec.h"
#include "compiler/emit/kernels.h"
#include "compiler/schedule/derivations.h"
#include "compiler/schedule/profile.h"
#include "compiler/schedule/schedule.h"
#include "vm/module_writer.h"

namespace plait::compiler {

// `schedules` and `plans` have an entry for each function. The program ends with a function for
// each of `derivations`. The image keeps the program, and streams its constants from there when it
// is written.
vm::ModuleImage emit_module(ir::Program program, std::span<const DeviceSpec> devices,
                            std::span<const Schedule> schedules, std::span<const MemoryPlan> plans,
                            std::span<const Derivation> derivations, Kernels kernels,
                            const Profile& profile);

}  // namespace plait::compiler
