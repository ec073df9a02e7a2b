// What the ops of arith and math share. Each works on scalars, and on tensors element by element.
#pragma once

#include "compiler/import/mlir/translator.h"

namespace plait::compiler::mlir {

// One op at one element.
struct Operands {
  Translator& translator;
  const Operation& op;
  Exprs list;
  // Which result is wanted, and its type.
  size_t result = 0;
  ElementType type = ElementType::kF32;

  const Expr& operator[](size_t n) const { return list[n]; }
};

using Formula = std::function<Expr(const Operands&)>;
Rule elementwise(Formula formula);

// MLIR's integers have no sign, and each op says how it reads them. These give the number in a type
// that has arithmetic. A true i1 is -1 when it is signed.
Expr as_signed(const Expr& x);
Expr as_unsigned(const Expr& x);
// The low bits of an integer.
Expr wrap(ElementType type, const Expr& x);
// The bits of any element, as an unsigned integer, and the reverse.
Expr bits_of(const Expr& x);
Expr from_bits(ElementType type, const Expr& bits);

// The least or the greatest, and NaN only if both are.
Expr extreme_number(ir::ScalarOp op, const Expr& a, const Expr& b);

}  // namespace plait::compiler::mlir
