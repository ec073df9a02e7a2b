// Converts to and from the storage types by bit arithmetic, on any device.
#pragma once

#include "compiler/ir/expr.h"

namespace plait::compiler {

// `expr` without storage types. Where it had one, it has the ui8 that holds it.
ir::Expr storage_types_as_bytes(const ir::Expr& expr);

}  // namespace plait::compiler
