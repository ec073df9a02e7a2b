// Branches and loops over what a source program holds in a variable: a tensor, a sequence, or
// nothing. These choose how each value crosses the calls of control.h, and build a body again until
// that choice suits all paths. A few integers that follow from dimensions stay dimensions, a list
// whose length does not change stays a list, and items that share a shape need no table.
#pragma once

#include "compiler/import/compose/sequence.h"

namespace plait::compiler::compose {

struct Value {
  // Nothing.
  Value() = default;
  Value(Tensor content) : tensor(std::move(content)), present(ir::boolean(true)) {}
  Value(Sequence content) : sequence(std::move(content)), present(ir::boolean(true)) {}

  // One of these, unless it is never present.
  std::optional<Tensor> tensor;
  std::optional<Sequence> sequence;
  Expr present = ir::boolean(false);

  bool is_tensor() const { return tensor && is_true(present); }
  // These throw unless it is sure to be one. `what` names it.
  const Tensor& as_tensor(std::string_view what) const;
  const Sequence& as_sequence(std::string_view what) const;
};

using ValueList = std::vector<Value>;

// If the condition is known, builds just that side, in line.
ValueList branch_values(Builder& builder, const Expr& condition,
                        const std::function<ValueList()>& then,
                        const std::function<ValueList()>& otherwise);

struct Iteration {
  ValueList carried;
  // Each must have the same shape at every trip.
  std::vector<Tensor> gathered;
  Expr again = ir::boolean(true);
};

// Unless `enter` is false, runs `body` for as long as it says so, and at most `limit` times if that
// is an expression. Gives what was carried last, and then what was gathered, stacked on a new first
// axis. That is written in place, in a buffer that grows only if the trips cannot be foreseen.
ValueList iterate(Builder& builder, const Expr& limit, const Expr& enter, const ValueList& initial,
                  const std::function<Iteration(const Expr& trip, const ValueList&)>& body);

}  // namespace plait::compiler::compose
