// Shifts by a constant, for code that takes numbers apart.
#pragma once

#include "compiler/ir/expr.h"

namespace plait::compiler {

inline ir::Expr shift_left(const ir::Expr& bits, int count) {
  return ir::apply(ir::ScalarOp::kShiftLeft, {bits, ir::integer(bits.type(), count)});
}

// It keeps the sign of a signed type.
inline ir::Expr shift_right(const ir::Expr& bits, int count) {
  return ir::apply(ir::ScalarOp::kShiftRight, {bits, ir::integer(bits.type(), count)});
}

}  // namespace plait::compiler
