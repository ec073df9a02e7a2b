// The bytecode of a function that has control flow, and so, once outlined, no tensor work.
#pragma once

#include <span>

#include "compiler/emit/module_code.h"

namespace plait::compiler {

// Each call waits for the one before, so they run on the devices in order. The bytecode runs ahead
// of them, and suspends only at a read, and in a loop that submits, to stay within two trips.
void emit_control(ModuleCode& module, const ir::Function& function,
                  std::span<const LoadedConstants> constants);

}  // namespace plait::compiler
