#include "compiler/codegen/attention.h"

#include <algorithm>
#include <limits>

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/math.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;
using ir::ValueId;

// A block of keys or values must stay in cache.
constexpr int64_t kLargestHead = 1024;

enum AttentionVariable : uint8_t {
  kKeyVariable = ir::kMaxAxes,
  kDepthVariable,
  kColumnVariable,
  kGroupVariable,
  kQueryVariable,
};
static_assert(kQueryVariable < Attention::kVariables);

// The one variable that an op reduces over, if it does so with `combiner`.
Expr reduced_variable(const ir::Op& op, ir::Combiner combiner) {
  if (!op.runs_on_device() || !op.reduction || op.reduction->combiner != combiner) return {};
  const std::vector<Expr> variables = loop_variables(op.reduction->extents, op.type.rank());
  return variables.size() == 1 ? variables[0] : Expr();
}

// That, if the op is a sum of f32 products.
Expr summed_variable(const ir::Op& op) {
  const Expr variable = reduced_variable(op, ir::Combiner::kSum);
  const bool multiplies = variable && op.reduction->term.is(ScalarOp::kMul) &&
                          op.reduction->term.type() == ElementType::kF32;
  return multiplies ? variable : Expr();
}

bool has_shape(const ir::Op& op, std::span<const Expr> leading, const Expr& rest) {
  const std::span<const Expr> shape = op.type.shape;
  return shape.size() >= leading.size() &&
         std::ranges::equal(shape.first(leading.size()), leading) &&
         ir::element_count(shape.subspan(leading.size())) == rest;
}

// Whether `op` combines each row of `source`, and does no more.
bool combines_rows(const ir::Function& function, const ir::Op& op, ir::Combiner combiner,
                   ValueId source) {
  const std::span<const Expr> shape = function.ops[source].type.shape;
  const std::span<const Expr> leading = shape.first(shape.size() - 1);
  const Expr key = reduced_variable(op, combiner);
  if (!key || extent_of(key) != shape.back() || !op.body.is(ScalarOp::kAccumulator)) return false;
  const Expr& term = op.reduction->term;
  return has_shape(op, leading, 1) && is_in_own_row(function, term, leading, {&key, 1}) &&
         term.id() == source;
}

bool is_head(const Expr& extent) {
  return extent.as_integer() > 1 && extent.as_integer() <= kLargestHead;
}

// The product's operands, with the one that `is_first` first. Nothing if neither is.
std::optional<std::pair<Expr, Expr>> factors_of(const Expr& product,
                                                const std::function<bool(const Expr&)>& is_first) {
  for (const int side : {0, 1}) {
    if (is_first(product.operand(side)))
      return std::pair(product.operand(side), product.operand(1 - side));
  }
  return std::nullopt;
}

void transform_parts(Attention& attention, const std::function<Expr(const Expr&)>& change) {
  for (Expr* part : {&attention.query_operand, &attention.key_operand, &attention.value_operand,
                     &attention.score, &attention.output, &attention.target}) {
    *part = change(*part);
  }
}

// Parts the leading axes into batches and rows. Gives whether there may be several rows.
bool find_rows(Attention& attention, std::span<const Expr> leading) {
  const auto substitute_all = [&](std::span<const Expr> values) {
    transform_parts(attention, [&](const Expr& part) { return substitute(part, values); });
  };
  std::vector<Expr> rows;
  for (const Expr& axis : loop_variables(leading)) {
    const Expr operands = attention.key_operand + attention.value_operand;
    if (!operands.uses(axis.id())) {
      rows.push_back(axis);
      continue;
    }
    attention.batches.push_back(axis);
    // Heads that are divided down to find their keys share those.
    const std::optional<Factors> factors = find_divisor(operands, axis);
    if (!factors || attention.target.uses(kGroupVariable)) continue;
    const Expr group = ir::variable(axis.id(), factors->quotient);
    const Expr member = ir::variable(kGroupVariable, factors->divisor);
    std::vector<Expr> values(axis.id() + 1);
    values.back() = group * factors->divisor + member;
    if (!member.is(ScalarOp::kVariable) || substitute(operands, values).uses(member.id())) continue;
    substitute_all(values);
    attention.batches.back() = group;
    rows.push_back(member);
  }
  std::erase(attention.batches, Expr(0));

  // Heads go inside positions, so that neighbouring rows have the same mask, or nearly.
  std::ranges::sort(rows, std::greater(), [](const Expr& axis) {
    return std::pair(axis.id() == kGroupVariable ? 0 : extent_of(axis).interval().max, axis.id());
  });
  const Expr count = ir::element_count(extents_of(rows));
  if (count.interval().max <= 1) return false;
  attention.row = ir::variable(kQueryVariable, count);
  const std::vector<Expr> indices = ir::unflatten_index(extents_of(rows), attention.row);
  std::vector<Expr> values(Attention::kVariables);
  for (size_t axis = 0; axis < rows.size(); ++axis) values[rows[axis].id()] = indices[axis];
  substitute_all(values);
  return true;
}

}  // namespace

bool is_in_own_row(const ir::Function& function, const Expr& load, std::span<const Expr> leading,
                   std::span<const Expr> rest) {
  if (!load.is(ScalarOp::kLoad)) return false;
  std::vector<Expr> indices = ir::variables_over(leading);
  indices.insert(indices.end(), rest.begin(), rest.end());
  const ir::Op& source = function.ops[load.id()];
  if (std::ssize(indices) > source.type.rank()) return false;
  indices.resize(source.type.rank(), 0);
  return load.operands() == indices &&
         has_shape(source, leading, ir::element_count(extents_of(rest)));
}

std::optional<SoftmaxOfProducts> match_softmax(const ir::Function& function, ValueId terms,
                                               ValueId total) {
  const ir::Op& op = function.ops[terms];
  if (op.kind != ir::OpKind::kCompute || op.reduction || op.type.rank() < 2 ||
      op.type.element != ElementType::kF32 || !op.body.is(ScalarOp::kExp) ||
      !op.body.operand(0).is(ScalarOp::kSub)) {
    return std::nullopt;
  }
  const std::span<const Expr> leading = std::span(op.type.shape).first(op.type.rank() - 1);
  const Expr key = ir::variables_over(op.type.shape).back();
  const Expr& score = op.body.operand(0).operand(0);
  const Expr& peak = op.body.operand(0).operand(1);
  const bool matches =
      key.is(ScalarOp::kVariable) && is_in_own_row(function, score, leading, {&key, 1}) &&
      is_in_own_row(function, peak, leading) && function.ops[score.id()].type == op.type &&
      summed_variable(function.ops[score.id()]) &&
      combines_rows(function, function.ops[peak.id()], ir::Combiner::kMax, score.id()) &&
      combines_rows(function, function.ops[total], ir::Combiner::kSum, terms);
  if (!matches) return std::nullopt;
  return SoftmaxOfProducts{score.id(), peak.id(), terms, total};
}

std::optional<Attention> match_attention(const ir::Function& function, ValueId result) {
  const ir::Op& op = function.ops[result];
  const Expr summed = summed_variable(op);
  if (!summed || op.type.rank() < 2 || !is_head(op.type.shape.back())) return std::nullopt;
  const int rank = op.type.rank() - 1;
  const std::span<const Expr> leading = std::span(op.type.shape).first(rank);
  std::optional<SoftmaxOfProducts> softmax;
  const auto weighted = factors_of(op.reduction->term, [&](const Expr& factor) {
    if (!is_in_own_row(function, factor, leading, {&summed, 1})) return false;
    for (const Expr& load : collect(op.body, ScalarOp::kLoad)) {
      if (!softmax) softmax = match_softmax(function, factor.id(), load.id());
    }
    return softmax.has_value();
  });
  if (!weighted || function.ops[softmax->terms].type.rank() != op.type.rank()) return std::nullopt;

  const ir::Op& scores = function.ops[softmax->scores];
  const Expr depth = summed_variable(scores);
  const auto scored =
      factors_of(scores.reduction->term, [&](const Expr& factor) { return !factor.uses(rank); });
  if (!scored || !is_head(extent_of(depth))) return std::nullopt;

  Attention attention = {.softmax = *softmax,
                         .result = result,
                         .key = ir::variable(kKeyVariable, extent_of(summed)),
                         .depth = ir::variable(kDepthVariable, extent_of(depth)),
                         .column = ir::variable(kColumnVariable, op.type.shape.back())};
  std::vector<Expr> values(ir::kMaxAxes);
  values[rank] = attention.key;
  values[depth.id()] = attention.depth;
  attention.query_operand = substitute(scored->first, values);
  attention.key_operand = substitute(scored->second, values);
  attention.score = substitute(scores.body, values);
  values[rank] = attention.column;
  values[summed.id()] = attention.key;
  attention.value_operand = substitute(weighted->second, values);
  attention.target = substitute(function.load(result, ir::variables_over(op.type.shape)), values);

  const std::vector<ValueId> ops = attention.ops();
  const auto is_inside = [&](const Expr& load) { return std::ranges::count(ops, load.id()) > 0; };
  bool needs_more = std::ranges::any_of(collect(weighted->second, ScalarOp::kLoad), is_inside);
  const Expr output = rewrite(op.body, ScalarOp::kLoad, [&](const Expr& load) {
    if (load.id() == softmax->total && is_in_own_row(function, load, leading))
      return ir::load(load.type(), load.id(), {});
    needs_more |= is_inside(load);
    return load;
  });
  attention.output = substitute(output, values);
  if (needs_more || !find_rows(attention, leading)) return std::nullopt;
  return attention;
}

std::optional<Attention> match_attention(const ir::Function& function,
                                         const ir::Dispatch& dispatch) {
  if (dispatch.writes != std::vector{dispatch.ops.back()}) return std::nullopt;
  std::optional<Attention> attention = match_attention(function, dispatch.ops.back());
  return attention && attention->ops() == dispatch.ops ? attention : std::nullopt;
}

Attention Attention::addressed(const Addressing& addressing, const Expr& total) const {
  Attention attention = *this;
  transform_parts(attention, [&](const Expr& part) {
    return rewrite(part, ScalarOp::kLoad, [&](const Expr& load) {
      return load.id() == softmax.total ? total : addressing(load);
    });
  });
  return attention;
}

Expr first_peak() { return ir::number(ElementType::kF32, std::numeric_limits<float>::lowest()); }

Expr raised_peak(const Expr& peak, const Expr& score) {
  return select(less(peak, score), score, peak);
}

// The peak's own term is 1, unless every score is minus infinity, and that less itself is NaN.
Expr final_total(const Attention& attention, const Expr& sum) {
  const Expr sees_nothing =
      equal(sum, ir::number(sum.type(), 0)) & less(0, extent_of(attention.key));
  return select(sees_nothing, ir::number(sum.type(), std::numeric_limits<double>::quiet_NaN()),
                sum);
}

Expr exp_for_kernel(const Expr& x) { return expand_math(ir::apply(ScalarOp::kExp, {x})); }

}  // namespace plait::compiler
