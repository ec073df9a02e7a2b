// Computes with f16 and bf16 in f32, on any device.
#pragma once

#include "compiler/ir/expr.h"

namespace plait::compiler {

// `expr` without 16-bit floats. Where it had one, it has the f32 of the same value: each operation
// still rounds to the narrow type. Loads of such floats become loads of ui16. A reduction of them
// accumulates in f32. Storage types become bytes, as storage_types.h says.
ir::Expr widen_halves(const ir::Expr& expr);

// The ui16 that holds a 16-bit float, the ui8 that holds a storage type, or else `expr`.
ir::Expr as_stored(const ir::Expr& expr);

}  // namespace plait::compiler
