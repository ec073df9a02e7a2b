#include "compiler/passes/cache.h"

#include <algorithm>

#include "compiler/codegen/contraction.h"
#include "compiler/ir/control.h"

namespace plait::compiler {
namespace {

// Replaces each load from an op that only rearranges a tensor by a load from that.
ir::Expr through_views(const ir::Function& function, const ir::Expr& expr) {
  return rewrite(expr, ir::ScalarOp::kLoad, [&](ir::Expr load) {
    while (load.is(ir::ScalarOp::kLoad)) {
      const ir::Op& op = function.ops[load.id()];
      if (op.kind != ir::OpKind::kCompute || op.reduction || !op.body.is(ir::ScalarOp::kLoad) ||
          !std::ranges::all_of(op.body.operands(), &ir::Expr::is_index)) {
        break;
      }
      load = substitute(op.body, load.operands());
    }
    return load;
  });
}

// If `load`, at the variables of `shape`, only permutes axes: those variables in terms of its op's.
std::optional<std::vector<ir::Expr>> invert_axes(const ir::Function& function, const ir::Expr& load,
                                                 const ir::Shape& shape) {
  const std::vector<ir::Expr> own = ir::variables_over(function.ops[load.id()].type.shape);
  std::vector<ir::Expr> inverse(shape.size(), 0);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    const ir::Expr& index = load.operand(axis);
    if (own[axis] == ir::Expr(0)) continue;
    if (!index.is(ir::ScalarOp::kVariable) || extent_of(index) != extent_of(own[axis]) ||
        inverse[index.id()] != ir::Expr(0)) {
      return std::nullopt;
    }
    inverse[index.id()] = own[axis];
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (inverse[axis] == ir::Expr(0) && shape[axis] != ir::Expr(1)) return std::nullopt;
  }
  return inverse;
}

// Whether a sum of products has an axis of its result that runs along the cache.
bool gives_columns(const ir::Function& function, const Cache& cache) {
  return std::ranges::any_of(function.ops, [&](const ir::Op& op) {
    if (!op.reduction || !op.reduction->term.is(ir::ScalarOp::kMul)) return false;
    return std::ranges::any_of(op.reduction->term.operands(), [&](const ir::Expr& factor) {
      const ir::Expr load = through_views(function, factor);
      if (!load.is(ir::ScalarOp::kLoad) || load.id() != cache.joined) return false;
      const ir::Expr position = substitute(cache.joined_index[cache.axis], load.operands());
      return position.is(ir::ScalarOp::kVariable) && position.id() < op.type.rank();
    });
  });
}

}  // namespace

std::optional<Cache> Cache::find(const ir::Function& function, ir::ValueId input,
                                 ir::ValueId output) {
  const ir::Shape& shape = function.ops[output].type.shape;
  const std::vector<ir::Expr> variables = ir::variables_over(shape);
  const ir::Expr origin = through_views(function, function.load(output, variables));
  const ir::Op& joined = function.ops[origin.id()];
  const auto inverse = invert_axes(function, origin, shape);
  if (!inverse || joined.kind != ir::OpKind::kCompute || joined.reduction) return std::nullopt;
  const ir::Expr element = substitute(joined.body, origin.operands());

  const ir::Definitions definitions(function);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const ir::Expr& length = function.ops[input].type.shape[axis];
    const ir::Expr added = shape[axis] - length;
    if (!length.is(ir::ScalarOp::kSymbol) || added == ir::Expr(0) || added.interval().min < 0 ||
        definitions.latest({.details = {added}}) != ir::Definitions::kAtEntry) {
      continue;
    }
    std::vector<ir::Expr> index = variables;
    index[axis] = ir::variable(axis, length);
    if (through_views(function, substitute(element, index)) != function.load(input, index))
      continue;

    index[axis] = length + ir::variable(axis, added);
    Cache cache = {axis, length, added, substitute(element, index), origin.id(), *inverse};
    if (gives_columns(function, cache)) cache.block = kWidestPanel;
    return cache;
  }
  return std::nullopt;
}

ir::Shape Cache::stored_shape(ir::Shape shape) const {
  std::rotate(shape.begin(), shape.begin() + axis, shape.begin() + axis + 1);
  shape[0] = ceil_div(shape[0], block);
  if (block > 1) shape.emplace_back(block);
  return shape;
}

std::vector<ir::Expr> Cache::stored_index(std::vector<ir::Expr> index) const {
  std::rotate(index.begin(), index.begin() + axis, index.begin() + axis + 1);
  if (block > 1) index.push_back(mod(index[0], block));
  index[0] = floor_div(index[0], block);
  return index;
}

}  // namespace plait::compiler
