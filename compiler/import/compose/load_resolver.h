// Works out single elements of tensors as dimensions. This is how a shape that a model computes
// with ordinary tensor operations becomes symbolic.
#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler::compose {

class LoadResolver {
 public:
  // The function may grow between calls, but the ops that it has may not change their meaning.
  explicit LoadResolver(const ir::Function& function) : function_(function) {}

  // The value of a load without variables, with no load left in it. No expression, if it depends on
  // the elements of an input, on a long reduction, or on a choice among a constant's elements that
  // is made at run time. A chain of any length takes no stack.
  ir::Expr resolve(const ir::Expr& load);

  // The earliest load that `load` is a mere copy of, and that is as sure to be in bounds. Given
  // an `offset`, it also looks through additions of small constants, and sums them there.
  ir::Expr origin_of(ir::Expr load, int64_t* offset = nullptr);

 private:
  ir::Expr definition_of(const ir::Expr& load) const;

  const ir::Function& function_;
  ir::ExprMap<ir::Expr> resolved_;
};

}  // namespace plait::compiler::compose
