// Keeps in locals the parts that several expressions have, so that those are computed once.
#pragma once

#include "compiler/codegen/kernel_builder.h"

namespace plait::compiler {

class SharedParts {
 public:
  // `vector_axis` may be missing; otherwise the locals are assigned within `lanes` of it.
  SharedParts(KernelBuilder& builder, ir::Expr vector_axis, int lanes)
      : builder_(builder), vector_axis_(std::move(vector_axis)), lanes_(lanes) {}

  void count(const ir::Expr& expr);
  // Assigns the locals that a counted expression needs, and gives it in terms of those.
  ir::Expr prepare(const ir::Expr& expr);

 private:
  KernelBuilder& builder_;
  const ir::Expr vector_axis_;
  const int lanes_;
  ir::ExprMap<int> uses_;
  ir::ExprMap<ir::Expr> held_;
};

}  // namespace plait::compiler
