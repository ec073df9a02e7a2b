#include "compiler/import/compose/load_resolver.h"

#include <algorithm>

#include "compiler/import/compose/dimensions.h"

namespace plait::compiler::compose {
namespace {

using ir::Expr;
using ir::ScalarOp;

constexpr int64_t kMaxUnrolledTerms = 64;
// Arithmetic on shapes is shallow. This stops a walk that has strayed into real tensor work.
constexpr int kMaxResolvedDepth = 256;

Expr element_of_constant(const ir::Op& op, const std::vector<Expr>& index) {
  const std::optional<int64_t> position = ir::flatten_index(op.type.shape, index).as_integer();
  if (!position || *position < 0 || *position >= op.type.elements().as_integer()) return {};
  const ElementType type = op.type.element;
  return ir::constant(type, ir::load_scalar(type, &op.data.bytes()[*position * size_of(type)]));
}

Expr unrolled(const ir::Reduction& reduction, const std::vector<Expr>& index) {
  const std::optional<int64_t> count = ir::element_count(reduction.extents).as_integer();
  if (!count || *count > kMaxUnrolledTerms) return {};
  Expr total = ir::identity_of(reduction.combiner, reduction.term.type());
  for (int64_t position = 0; position < *count; ++position) {
    std::vector<Expr> values = ir::unflatten_index(reduction.extents, position);
    values.insert(values.begin(), index.begin(), index.end());
    total =
        ir::apply(scalar_op_of(reduction.combiner), {total, substitute(reduction.term, values)});
  }
  return total;
}

}  // namespace

Expr LoadResolver::definition_of(const Expr& load) const {
  const ir::Op& op = function_.ops[load.id()];
  if (op.kind == ir::OpKind::kConstant) return element_of_constant(op, load.operands());
  if (op.kind != ir::OpKind::kCompute) return {};
  Expr body = substitute(op.body, load.operands());
  if (!op.reduction) return body;
  Expr total = unrolled(*op.reduction, load.operands());
  if (!total) return {};
  return rewrite(body, ScalarOp::kAccumulator, [&](const Expr&) { return total; });
}

Expr LoadResolver::origin_of(Expr load, int64_t* offset) {
  constexpr int64_t kSmall = 1 << 20;
  while (true) {
    Expr source = definition_of(load);
    if (!source) return load;
    source = rewrite(source, ScalarOp::kLoad, [&](const Expr& inner) {
      const Expr known = resolve(inner);
      return known ? known : inner;
    });
    int64_t added = 0;
    if (offset && source.is(ScalarOp::kAdd) && source.type() == ElementType::kI64) {
      for (const Expr& term : source.operands()) added += term.as_integer().value_or(0);
      if (added < -kSmall || added > kSmall) return load;
      source = source - added;
    }
    if (source.is(ScalarOp::kCast) && source.type() == ElementType::kI64 &&
        !is_float(source.operand(0).type()) && source.operand(0).type() != ElementType::kU64) {
      source = Expr(source.operand(0));
    }
    if (!source.is(ScalarOp::kLoad) || !std::ranges::all_of(source.operands(), is_host_dimension)) {
      return load;
    }
    load = source;
    if (offset) *offset += added;
  }
}

Expr LoadResolver::resolve(const Expr& load) {
  struct Pending {
    Expr load;
    Expr value;
  };
  std::vector<Pending> stack;
  if (!resolved_.contains(load)) stack.push_back({load, definition_of(load)});
  while (!stack.empty()) {
    Expr& value = stack.back().value;
    // Only the first load that remains is sure to be needed: it may decide a kIf around the others.
    Expr next;
    if (value) {
      value = rewrite(value, ScalarOp::kLoad, [&](const Expr& inner) {
        const auto found = resolved_.find(inner);
        if (found != resolved_.end() && found->second) return found->second;
        if (!next) next = inner;
        return inner;
      });
      if (next && value.contains(ScalarOp::kLoad)) {
        if (!resolved_.contains(next)) {
          stack.push_back({next, definition_of(next)});
          continue;
        }
        value = {};
      }
    }
    resolved_[stack.back().load] = value && value.depth() <= kMaxResolvedDepth ? value : Expr();
    stack.pop_back();
  }
  return resolved_[load];
}

}  // namespace plait::compiler::compose
