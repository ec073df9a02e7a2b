// What a module needs of its context: imported functions, and room for its state.
#pragma once

#include "compiler/emit/function_code.h"
#include "compiler/emit/index_limits.h"
#include "compiler/ir/effects.h"

namespace plait::compiler {

// Lists the program's imports and globals in the module, and in ModuleCode.
void declare_links(ModuleCode& module, const ir::Program& program, const IndexLimits& limits);

// Notes in an exported function's signature which of those it uses.
void describe_effects(schema::SignatureT& signature, const ir::Effects& effects,
                      const ModuleCode& module);

// For an imported function: code that checks the arguments, calls it, and checks the results.
void emit_import(ModuleCode& module, const ir::Function& function);

}  // namespace plait::compiler
