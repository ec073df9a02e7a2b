// Operators that scale elements by a statistic of their neighbours.
#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/reductions.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

double epsilon_of(const Node& node) { return node.real("epsilon", 1e-5F); }

Axes axes_from(const Tensor& x, int64_t first) { return axes_between(x.axis(first), x.rank()); }

// Until opset 13, these flatten the input into a matrix at `axis`.
Axes softmax_axes(const Node& node) {
  if (node.opset() < 13) return axes_from(node.input(0), node.integer("axis", 1));
  return {node.input(0).axis(node.integer("axis", -1))};
}

Tensor hardmax(const Node& node) {
  const Tensor& x = node.input(0);
  const Axes axes = softmax_axes(node);
  const Exprs outer = before(x.shape(), axes.front());
  const Expr extent = ir::element_count(from(before(x.shape(), axes.back() + 1), axes.front()));
  const Tensor flat = reshape(x, join(outer, {{extent}}, from(x.shape(), axes.back() + 1)));
  const size_t axis = outer.size();
  const Tensor peak = position_of_extreme(flat, axes.front(), ir::Combiner::kMax, false);
  const Tensor marks = node.builder().compute(flat.shape(), [&](const Index& i) {
    return cast(x.element(), equal(i[axis], peak(without(i, axis))));
  });
  return reshape(marks, x.shape());
}

// Takes `scale` and `shift` to the type of `x`. They broadcast to its shape.
Tensor scale_and_shift(const Tensor& x, const Tensor& scale, const Tensor* shift) {
  std::vector<Tensor> operands = {x, scale};
  if (shift) operands.push_back(*shift);
  for (const Tensor& operand : operands) require_broadcast(x.builder(), operand.shape(), x.shape());
  return x.builder().compute(x.shape(), [&](const Index& i) {
    const auto at = [&](const Tensor& operand) {
      return cast(x.element(), operand(broadcast_index(operand.shape(), x.shape(), i)));
    };
    return shift ? x(i) * at(scale) + at(*shift) : x(i) * at(scale);
  });
}

Tensor per_channel(const Tensor& x, const Tensor& scale, const Tensor& shift) {
  const Tensor aligned = align_with(shift, x, 1);
  return scale_and_shift(x, align_with(scale, x, 1), &aligned);
}

Results batch_normalisation(const Node& node) {
  const Tensor& given = node.input(0);
  // Each element of a sample is a channel of its own, unless the statistics are spatial.
  const bool is_spatial = node.flag("spatial", true) && given.rank() > 1;
  const Expr channels =
      is_spatial ? given.extent(1) : ir::element_count(from(given.shape(), given.axis(0) + 1));
  const Tensor x = widen(is_spatial ? given : reshape(given, {given.extent(0), channels}));
  const auto parameter = [&](size_t position) {
    return reshape(cast(x.element(), node.input(position)), {x.extent(1)});
  };
  const auto like_statistic = [&](const Tensor& values) {
    return reshape(cast(node.input(3).element(), values), node.input(3).shape());
  };
  const auto deviation = [&](const Expr& spread) {
    return sqrt(spread + like(spread, epsilon_of(node)));
  };
  Tensor average = parameter(3);
  Tensor variance = parameter(4);
  Results running;
  // Until opset 14, asking for the statistics is what selects training.
  if (node.opset() < 14 ? node.has_output(1) : node.flag("training_mode")) {
    Axes axes = axes_between(1, x.rank());
    axes.front() = 0;
    const double momentum = node.real("momentum", 0.9F);
    const auto update = [&](Tensor& statistic, const Tensor& of_batch) {
      const Tensor blend = statistic * momentum + of_batch * (1 - momentum);
      running.push_back(like_statistic(blend));
      statistic = of_batch;
    };
    update(average, mean(x, axes));
    const Tensor centred = x - align_with(average, x, 1);
    update(variance, mean(centred * centred, axes));
    if (node.opset() < 14) {
      // The saved "variance" is left open. This is what ONNX Runtime gives.
      const auto inverse = [&](const Expr& spread) { return like(spread, 1) / deviation(spread); };
      running.push_back(like_statistic(average));
      running.push_back(like_statistic(map(variance, inverse)));
    }
  }
  const Tensor scale = map(parameter(1), variance, [&](const Expr& gain, const Expr& spread) {
    return gain / deviation(spread);
  });
  const Tensor y = per_channel(x, scale, parameter(2) - average * scale);
  running.insert(running.begin(), reshape(cast(given.element(), y), given.shape()));
  return running;
}

Tensor instance_normalisation(const Node& node) {
  const Tensor& x = node.input(0);
  const Tensor values = standardise(x, axes_from(x, 2), epsilon_of(node)).values;
  return cast(x.element(), per_channel(values, node.input(1), node.input(2)));
}

Tensor group_normalisation(const Node& node) {
  const Tensor& x = node.input(0);
  const int64_t groups = node.integer("num_groups");
  if (groups < 1) reject("num_groups must be positive, not {}", groups);
  const Shape leading = {x.extent(0), groups, floor_div(x.extent(1), groups)};
  const Tensor grouped = reshape(x, join(leading, from(x.shape(), 2)));
  const Tensor values = standardise(grouped, axes_from(grouped, 2), epsilon_of(node)).values;
  // The scale and the bias were at first given for each group.
  const Tensor y = per_channel(node.opset() < 21 ? values : reshape(values, x.shape()),
                               node.input(1), node.input(2));
  return cast(x.element(), reshape(y, x.shape()));
}

Results layer_normalisation(const Node& node) {
  const Tensor& x = node.input(0);
  const Axes axes = axes_from(x, node.integer("axis", -1));
  const auto [values, average, inverse] = standardise(x, axes, epsilon_of(node));
  const ElementType stash = node.element_type("stash_type", ElementType::kF32);
  return {cast(x.element(), scale_and_shift(values, node.input(1), node.optional_input(2))),
          unsqueeze(cast(stash, average), axes), unsqueeze(cast(stash, inverse), axes)};
}

Tensor rms_normalisation(const Node& node) {
  const Tensor& x = node.input(0);
  const Tensor values = divide_by_rms(x, axes_from(x, node.integer("axis", -1)), epsilon_of(node));
  return cast(node.input(1).element(), scale_and_shift(values, node.input(1), nullptr));
}

Tensor mean_variance_normalisation(const Node& node) {
  const Tensor x = widen(node.input(0));
  Axes axes = node.has("axes") ? node.integers("axes") : Axes{0, 2, 3};
  if (axes.empty()) axes = axes_between(0, x.rank());
  const Tensor centred = x - unsqueeze(mean(x, axes), axes);
  const Tensor divisor = map(mean(centred * centred, axes), [&](const Expr& variance) {
    return sqrt(variance) + like(variance, node.real("epsilon", 1e-9F));
  });
  return cast(node.input(0).element(), centred / unsqueeze(divisor, axes));
}

Tensor lp_normalisation(const Node& node) {
  const Tensor x = widen(node.input(0));
  const Axes axes = {node.integer("axis", -1)};
  const Tensor length = unsqueeze(norm(x, axes, node.integer("p", 2)), axes);
  return cast(node.input(0).element(), map(x, length, [](const Expr& e, const Expr& divisor) {
                return select(equal(divisor, like(e, 0)), like(e, 0), e / divisor);
              }));
}

Tensor local_response_normalisation(const Node& node) {
  const Tensor x = widen(node.input(0));
  const int64_t size = node.integer("size");
  if (size < 1) reject("size must be positive, not {}", size);
  std::vector<Margins> margins(x.rank() - x.axis(1));
  margins.front() = {(size - 1) / 2, size / 2};
  const Tensor squares = pad(x * x, margins, ir::number(x.element(), 0));
  const Tensor sums = node.builder().reduce(
      x.shape(), ir::Combiner::kSum, {size},
      [&](const Index& i, const Index& k) { return squares(with(i, 1, i[1] + k[0])); });
  return cast(node.input(0).element(), map(x, sums, [&](const Expr& e, const Expr& total) {
                const Expr gain = like(e, node.real("alpha", 1e-4F) / static_cast<double>(size));
                const Expr base = like(e, node.real("bias", 1)) + gain * total;
                const double beta = node.real("beta", 0.75);
                // Nearly every model has that one, and two roots take far less than a power.
                return e /
                       (beta == 0.75 ? sqrt(base) * sqrt(sqrt(base)) : pow(base, like(e, beta)));
              }));
}

constexpr Operator kNormalisationOperators[] = {
    {"Softmax", 1, [](const Node& n) { return softmax(n.input(0), softmax_axes(n)); }},
    {"LogSoftmax", 1, [](const Node& n) { return log_softmax(n.input(0), softmax_axes(n)); }},
    {"Hardmax", 1, hardmax},
    {"BatchNormalization", 7, batch_normalisation},
    {"InstanceNormalization", 1, instance_normalisation},
    {"GroupNormalization", 18, group_normalisation},
    // ONNX has it from opset 17, but ONNX Runtime's optimiser writes it in any.
    {"LayerNormalization", 1, layer_normalisation},
    {"RMSNormalization", 23, rms_normalisation},
    // ONNX Runtime's earlier name for it, which it puts in the default domain.
    {"SimplifiedLayerNormalization", 1, rms_normalisation},
    {"MeanVarianceNormalization", 9, mean_variance_normalisation},
    {"LpNormalization", 1, lp_normalisation},
    {"LRN", 1, local_response_normalisation},
};

}  // namespace

std::span<const Operator> normalisation_operators() { return kNormalisationOperators; }

}  // namespace plait::compiler::onnx
