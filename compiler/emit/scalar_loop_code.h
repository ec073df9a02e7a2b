// Loops on integers alone, whose trips cost no call.
#pragma once

#include <span>
#include <vector>

#include "compiler/emit/module_code.h"

namespace plait::compiler {

// Whether a function only computes dimensions from its arguments, and checks them.
bool is_scalar(const ir::Function& function);

// Runs the scalar function `body` in line, for as long as its first result is not 0, and at least
// once. Its other results replace its leading `arguments`, which are registers of the loop's own.
void emit_scalar_loop(ModuleCode& module, vm::FunctionBuilder& code, const ir::Function& body,
                      std::span<const vm::Register> arguments);

}  // namespace plait::compiler
