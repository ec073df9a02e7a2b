#include "compiler/codegen/sort_rows.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// An i64 that ascends with `key`. Floats go by their bits, so that denormals keep their order.
Expr ordinal_of(const Expr& key) {
  using enum ElementType;
  if (key.type() == kU64) return ir::apply(ir::ScalarOp::kXor, {bitcast(kI64, key), INT64_MIN});
  if (!is_float(key.type())) return cast(kI64, key);
  const bool is_double = key.type() == kF64;
  const auto bits_of = [&](const Expr& real) {
    return is_double ? bitcast(kI64, real) : cast(kI64, bitcast(kI32, cast(kF32, real)));
  };
  const Expr bits = bits_of(key);
  const Expr magnitude = bits & Expr(is_double ? INT64_MAX : INT32_MAX);
  const Expr infinity = bits_of(identity_of(ir::Combiner::kMin, is_double ? kF64 : kF32));
  return select(less(infinity, magnitude), INT64_MAX, select(less(bits, 0), -magnitude, magnitude));
}

}  // namespace

SortRows::SortRows(const ir::Function& function, ir::ValueId value, const Addressing& addressing)
    : last_(function.ops[value].type.rank() - 1) {
  const ir::Op& op = function.ops[value];
  axes_ = loop_variables(std::span(op.type.shape).first(last_));
  result_ = addressing(function.load(value, ir::variables_over(op.type.shape)));
  length_ = op.sort->length;
  count_ = op.type.shape.back();
  key_ = expand_for_kernel(ordinal_of(rewrite(op.body, ir::ScalarOp::kLoad, addressing)));
  if (op.sort->descending) key_ = ~key_;
}

}  // namespace plait::compiler
