// Operators that reduce or accumulate along axes, and the losses.
#include "compiler/import/compose/axis_list.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/gather.h"
#include "compiler/import/compose/reductions.h"
#include "compiler/import/compose/updates.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;
using ir::Combiner;

Tensor keep_dims(const Node& node, const Tensor& reduced, const Axes& axes) {
  return node.flag("keepdims", true) ? unsqueeze(reduced, axes) : reduced;
}

template <Tensor (*Reduce)(const Tensor&, const Axes&)>
Tensor reduce_node(const Node& node) {
  const Tensor& x = node.input(0);
  std::vector<Expr> axes = node.dimensions(1, "axes");
  if (axes.empty() && !node.flag("noop_with_empty_axes")) {
    for (int axis = 0; axis < x.rank(); ++axis) axes.emplace_back(axis);
  }
  return reduce_over(x, {node.builder(), axes, x.rank()}, node.flag("keepdims", true), Reduce);
}

template <Combiner Kind>
Tensor combine_by(const Tensor& x, const Axes& axes) {
  return reduce(x, axes, Kind);
}

template <int P>
Tensor norm_by(const Tensor& x, const Axes& axes) {
  return norm(x, axes, P);
}

Tensor sum_of_squares(const Tensor& x, const Axes& axes) {
  const Tensor wide = widen(x);
  return cast(x.element(), sum(wide * wide, axes));
}

Tensor log_of_sum(const Tensor& x, const Axes& axes) {
  const Tensor real = is_float(x.element()) ? widen(x) : cast(ElementType::kF64, x);
  return cast(x.element(), map(sum(real, axes), log));
}

template <Combiner Kind>
Tensor arg_extreme(const Node& node) {
  const int64_t axis = node.integer("axis", 0);
  const bool last = node.flag("select_last_index");
  return keep_dims(node, position_of_extreme(node.input(0), axis, Kind, last), {axis});
}

template <Combiner Kind>
Tensor cumulative(const Node& node) {
  const AxisList axis(node.builder(), {{node.dimension(1)}}, node.input(0).rank());
  return apply_along(node.input(0), axis, 0, [&](const Tensor& x, int along) {
    return accumulate(x, along, {Kind, node.flag("exclusive"), node.flag("reverse")});
  });
}

Tensor log_cum_sum_exp(const Node& node) {
  const Tensor& x = node.input(0);
  const auto log_add_exp = [](const Expr& a, const Expr& b) {
    // Equal infinities have no difference.
    return max(a, b) + log1p(exp(select(equal(a, b), like(a, 0), -abs(a - b))));
  };
  return cast(x.element(), scan(widen(x), node.integer("axis", 0), log_add_exp));
}

Tensor negative_log_likelihood(const Node& node, const Tensor& log_probabilities) {
  const Tensor x = widen(log_probabilities);
  const Tensor targets = cast(ElementType::kI64, node.input(1));
  const auto is_ignored = [&](const Expr& target) {
    return node.has("ignore_index") ? equal(target, node.integer("ignore_index"))
                                    : ir::boolean(false);
  };
  // What an ignored target picks must be in range, and must not count even if it is infinite.
  const auto unless_ignored = [&](const Tensor& values) {
    return map_all({{targets, values}},
                   [&](Exprs e) { return select(is_ignored(e[0]), like(e[1], 0), e[1]); });
  };
  const Tensor classes = unless_ignored(targets);
  const Tensor picked = squeeze(take_along_axis(x, unsqueeze(classes, {1}), 1), {1});
  const Tensor weights =
      unless_ignored(node.optional_input(2) ? take(widen(node.input(2)), classes, 0)
                                            : full(node.builder(), {}, ir::number(x.element(), 1)));
  const Tensor losses = unless_ignored(picked * -1) * weights;
  const Axes axes = axes_between(0, losses.rank());
  const Results reduced = {sum(losses, axes) / sum(weights, axes), sum(losses, axes), losses};
  return cast(node.input(0).element(), reduced[node.choice("reduction", {"mean", "sum", "none"})]);
}

Results softmax_cross_entropy(const Node& node) {
  const Tensor log_probabilities = log_softmax(widen(node.input(0)), {1});
  return {negative_log_likelihood(node, log_probabilities),
          cast(node.input(0).element(), log_probabilities)};
}

constexpr Operator kReductionOperators[] = {
    {"ReduceSum", 1, reduce_node<sum>},
    {"ReduceMean", 1, reduce_node<mean>},
    {"ReduceProd", 1, reduce_node<combine_by<Combiner::kProduct>>},
    {"ReduceMin", 1, reduce_node<combine_by<Combiner::kMin>>},
    {"ReduceMax", 1, reduce_node<combine_by<Combiner::kMax>>},
    {"ReduceL1", 1, reduce_node<norm_by<1>>},
    {"ReduceL2", 1, reduce_node<norm_by<2>>},
    {"ReduceSumSquare", 1, reduce_node<sum_of_squares>},
    {"ReduceLogSum", 1, reduce_node<log_of_sum>},
    {"ReduceLogSumExp", 1, reduce_node<log_sum_exp>},
    {"ArgMin", 1, arg_extreme<Combiner::kMin>},
    {"ArgMax", 1, arg_extreme<Combiner::kMax>},
    {"CumSum", 11, cumulative<Combiner::kSum>},
    {"CumProd", 26, cumulative<Combiner::kProduct>},
    {"LogCumSumExp", 29, log_cum_sum_exp},
    {"NegativeLogLikelihoodLoss", 12,
     [](const Node& n) { return negative_log_likelihood(n, n.input(0)); }},
    {"SoftmaxCrossEntropyLoss", 12, softmax_cross_entropy},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kReductionOperators; }

}  // namespace plait::compiler::onnx
