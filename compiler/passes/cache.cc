#include "compiler/passes/cache.h"

#include <algorithm>

#include "compiler/codegen/contraction.h"
#include "compiler/ir/control.h"

namespace plait::compiler {
namespace {

bool is_plain_load(const ir::Expr& expr) {
  return expr.is(ir::ScalarOp::kLoad) && std::ranges::all_of(expr.operands(), &ir::Expr::is_index);
}

bool only_rearranges(const ir::Op& op) {
  return op.kind == ir::OpKind::kCompute && !op.reduction && is_plain_load(op.body);
}

// What uses a value, directly or by way of ops that only rearrange it.
struct FinalUses {
  FinalUses(const ir::Function& function, ir::ValueId value) {
    const std::vector<std::vector<ir::ValueId>> users = function.users();
    for (std::vector<ir::ValueId> pending = {value}; !pending.empty();) {
      const ir::ValueId view = pending.back();
      pending.pop_back();
      outputs += std::ranges::count(function.outputs, view, &ir::Output::value);
      for (const ir::ValueId user : users[view]) {
        (only_rearranges(function.ops[user]) ? pending : readers).push_back(user);
      }
    }
  }

  std::vector<ir::ValueId> readers;
  int64_t outputs = 0;
};

// The load and the constant, if the op is their product.
std::optional<std::pair<ir::Expr, ir::Expr>> match_scaling(const ir::Op& op) {
  if (op.kind != ir::OpKind::kCompute || op.reduction || !op.body.is(ir::ScalarOp::kMul) ||
      !is_float(op.type.element)) {
    return std::nullopt;
  }
  std::pair factors(op.body.operand(0), op.body.operand(1));
  if (factors.first.is(ir::ScalarOp::kConstant)) std::swap(factors.first, factors.second);
  if (!is_plain_load(factors.first) || !factors.second.is(ir::ScalarOp::kConstant))
    return std::nullopt;
  return factors;
}

// Replaces each load from an op that only rearranges a tensor by a load from that.
ir::Expr through_views(const ir::Function& function, const ir::Expr& expr) {
  return rewrite(expr, ir::ScalarOp::kLoad, [&](ir::Expr load) {
    while (only_rearranges(function.ops[load.id()])) {
      load = substitute(function.ops[load.id()].body, load.operands());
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
    return Cache{axis, length, added, substitute(element, index), origin.id(), *inverse};
  }
  return std::nullopt;
}

void Cache::absorb_scale(ir::Function& function, ir::ValueId input) {
  const FinalUses before(function, input);
  const FinalUses after(function, joined);
  if (before.readers != std::vector{joined} || before.outputs != 0 || after.outputs != 1 ||
      after.readers.empty()) {
    return;
  }
  const auto first = match_scaling(function.ops[after.readers[0]]);
  for (const ir::ValueId reader : after.readers) {
    const auto scaling = match_scaling(function.ops[reader]);
    if (!scaling || scaling->second != first->second) return;
  }
  const auto reads_input = [&](const ir::Expr& load) { return load.id() == input; };
  if (std::ranges::any_of(collect(through_views(function, part), ir::ScalarOp::kLoad), reads_input))
    return;
  part = part * first->second;
  for (const ir::ValueId reader : after.readers) {
    function.ops[reader].body = match_scaling(function.ops[reader])->first;
  }
}

void Cache::choose_block(const ir::Function& function) {
  if (gives_columns(function, *this)) block = kWidestPanel;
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
