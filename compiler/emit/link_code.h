// What a module needs of its context: imported functions, and room for its state.
#pragma once

#include <optional>
#include <string>

#include "compiler/emit/index_limits.h"
#include "compiler/emit/module_code.h"
#include "compiler/ir/effects.h"

namespace plait::compiler {

// Lists the program's imports and globals in the module, and in ModuleCode.
void declare_links(ModuleCode& module, const ir::Program& program, const IndexLimits& limits);

// Notes in an exported function's signature which of those it uses.
void describe_effects(schema::SignatureT& signature, const ir::Effects& effects,
                      const ModuleCode& module);

// What hal.import.call takes for an import, on `device` if that is given.
int64_t link_of(ModuleCode& module, const std::string& name, std::optional<int> device);

// For an imported function: code that checks the arguments, calls it, and checks the results. Its
// last argument is one of the import's links.
void emit_import(ModuleCode& module, const ir::Function& function);

}  // namespace plait::compiler
