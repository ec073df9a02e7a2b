// A module's functions and globals, as a program.
#pragma once

#include "compiler/import/mlir/source.h"

namespace plait::compiler::mlir {

// Has the public functions, and whatever those use.
ir::Program translate_module(const Source& source);

}  // namespace plait::compiler::mlir
