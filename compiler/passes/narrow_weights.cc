#include "compiler/passes/narrow_weights.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>
#include <tuple>

#include "compiler/codegen/contraction.h"
#include "compiler/ir/interpreter.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::Op;
using ir::ScalarOp;
using ir::ValueId;

// Smaller tensors stay in cache, and are often those that a model is most sensitive to.
constexpr int64_t kFewestNarrowWeights = int64_t{1} << 14;
constexpr int64_t kFewestWeightsPerScale = 16;
// With this many columns, two more passes over each row of the other operand cost nothing.
constexpr int64_t kFewestColumnsToBalance = 8192;

bool reads_large_weights(const ir::Function& function, const Expr& load) {
  return load.is(ScalarOp::kLoad) && load.type() == ElementType::kF32 &&
         function.ops[load.id()].is_constant() &&
         typical_count(function.ops[load.id()].type.shape) >= kFewestNarrowWeights;
}

std::optional<Contraction> match_weighted(const ir::Function& function, const Op& op) {
  std::optional<Contraction> contraction = match_contraction(function, op);
  return contraction && reads_large_weights(function, contraction->column_operand) ? contraction
                                                                                   : std::nullopt;
}

// The axes of a weight tensor, in two sets. One scale covers all of the inner ones.
struct ScaleAxes {
  std::vector<bool> is_inner;

  std::vector<Expr> pick(std::span<const Expr> items, bool inner) const {
    std::vector<Expr> picked;
    for (size_t axis = 0; axis < items.size(); ++axis) {
      if (is_inner[axis] == inner) picked.push_back(items[axis]);
    }
    return picked;
  }
  std::vector<Expr> outer_of(std::span<const Expr> items) const { return pick(items, false); }
  std::vector<Expr> inner_of(std::span<const Expr> items) const { return pick(items, true); }
};

// A weight is step * scale[outer]. If it is balanced, that is times spread[inner] + centre[inner].
//
// Balancing is for vocabularies. A language model's last state has a few features a hundred times
// the size of the others, whose weights hardly vary from token to token. With steps as coarse as
// the other features need, those few would drown the differences between the tokens' scores.
struct NarrowTensor {
  ScaleAxes axes;
  bool is_balanced = false;
  ValueId steps = 0;
  ValueId scales = 0;
  ValueId centres = 0;
  ValueId spreads = 0;
};

class WeightNarrower {
 public:
  WeightNarrower(ir::Function& function, ElementType type)
      : function_(function), type_(type), from_parameters_(function.from_parameters()) {}

  void narrow_operands(ValueId user) {
    Op op = function_.ops[user];
    if (const auto contraction = match_weighted(function_, op)) narrow_columns(op, *contraction);
    op.rewrite_loads([&](const Expr& load) { return narrow_lookup(load); });
    function_.ops[user] = std::move(op);
  }

 private:
  void narrow_columns(Op& op, const Contraction& contraction) {
    const Expr& load = contraction.column_operand;
    const std::vector<Expr>& index = load.operands();
    const uint64_t own_variables = (uint64_t{1} << op.type.rank()) - 1;
    ScaleAxes axes;
    bool may_balance =
        contraction.batches.empty() && contraction.taps.empty() && is_true(contraction.row_guard);
    for (const Expr& position : index) {
      axes.is_inner.push_back((position.variables() & ~own_variables) != 0);
      may_balance &= !axes.is_inner.back() || (position.variables() & own_variables) == 0;
    }
    const std::optional<NarrowTensor> narrow = narrowed(load.id(), axes, may_balance);
    if (!narrow) return;

    Expr rows = if_else(contraction.row_guard, contraction.row_load, contraction.row_padding);
    Expr total =
        ir::accumulator(load.type()) * function_.load(narrow->scales, axes.outer_of(index));
    if (narrow->is_balanced) {
      const auto times = [&](ValueId factors) {
        return rows * function_.load(factors, axes.inner_of(index));
      };
      total = total + for_each_row(op, contraction, times(narrow->centres), /*sums=*/true);
      rows = for_each_row(op, contraction, times(narrow->spreads), /*sums=*/false);
    }
    op.reduction->term = rows * cast(load.type(), function_.load(narrow->steps, index));
    op.body = rewrite(op.body, ScalarOp::kAccumulator, [&](const Expr&) { return total; });
  }

  // Adds an op that holds `term` for each row and step of depth, or its sum over the depth.
  Expr for_each_row(const Op& user, const Contraction& contraction, const Expr& term, bool sums) {
    std::vector<Expr> index = contraction.rows;
    index.push_back(contraction.depth);
    Op op = {.name = user.name + (sums ? ".offset" : ".balanced"),
             .sources = user.sources,
             .type = {term.type(), extents_of(index)},
             .device = user.device};
    const std::vector<Expr> own = ir::variables_over(op.type.shape);
    std::vector<Expr> values(ir::kMaxAxes);
    for (size_t axis = 0; axis < index.size(); ++axis) values[index[axis].id()] = own[axis];
    op.body = substitute(term, values);
    if (sums) {
      op.reduction = {ir::Combiner::kSum, {op.type.shape.back()}, op.body};
      op.body = ir::accumulator(term.type());
      op.type.shape.pop_back();
      index.pop_back();
    }
    return function_.load(function_.add(std::move(op)), index);
  }

  // For a load from a row that other tensors choose.
  Expr narrow_lookup(const Expr& load) {
    const std::vector<Expr>& index = load.operands();
    if (!reads_large_weights(function_, load) || !index.back().is_index() ||
        std::ranges::all_of(index, &Expr::is_index)) {
      return load;
    }
    ScaleAxes axes = {std::vector<bool>(index.size())};
    axes.is_inner.back() = true;
    const std::optional<NarrowTensor> narrow = narrowed(load.id(), axes, /*may_balance=*/true);
    if (!narrow) return load;
    Expr weight = cast(load.type(), function_.load(narrow->steps, index)) *
                  function_.load(narrow->scales, axes.outer_of(index));
    if (!narrow->is_balanced) return weight;
    return weight * function_.load(narrow->spreads, {index.back()}) +
           function_.load(narrow->centres, {index.back()});
  }

  std::optional<NarrowTensor> narrowed(ValueId source, const ScaleAxes& axes, bool may_balance) {
    const ir::Shape& shape = function_.ops[source].type.shape;
    if (typical_count(axes.inner_of(shape)) < kFewestWeightsPerScale) return std::nullopt;
    const bool is_balanced = may_balance && type_ == ElementType::kI8 &&
                             typical_count(axes.outer_of(shape)) >= kFewestColumnsToBalance;
    const auto [known, is_new] = done_.try_emplace({source, axes.is_inner, is_balanced});
    if (is_new) known->second = add_narrow_tensor(source, {axes, is_balanced});
    return known->second;
  }

  std::optional<NarrowTensor> add_narrow_tensor(ValueId source, NarrowTensor narrow) {
    const ir::Shape shape = function_.ops[source].type.shape;
    const std::vector<Expr> index = ir::variables_over(shape);
    const std::vector<Expr> outer = narrow.axes.outer_of(index);
    const std::vector<Expr> inner = narrow.axes.inner_of(index);
    const Expr total = ir::accumulator(ElementType::kF32);
    const auto magnitude = [](const Expr& x) { return ir::apply(ScalarOp::kAbs, {x}); };
    const auto statistic = [&](std::string_view role, bool of_inner, ir::Combiner combiner,
                               const Expr& term, const Expr& body) {
      return add_statistic(source, role, narrow.axes, of_inner, {combiner, {}, term}, body);
    };

    Expr weight = function_.load(source, index);
    if (narrow.is_balanced) {
      const auto count = static_cast<double>(typical_count(narrow.axes.outer_of(shape)));
      narrow.centres =
          statistic("centres", true, ir::Combiner::kSum, weight, total / single(count));
      weight = weight - function_.load(narrow.centres, inner);
      narrow.spreads = statistic("spreads", true, ir::Combiner::kMax, magnitude(weight),
                                 max(total, single(FLT_MIN)));
      weight = weight / function_.load(narrow.spreads, inner);
    }
    narrow.scales =
        statistic("scales", false, ir::Combiner::kMax, magnitude(weight), scale_for(total));
    if (has_non_finite(function_.ops[narrow.scales])) return std::nullopt;

    // A scale that is not finite would spoil the weights beside such a one, which f16 can hold.
    Expr scale = function_.load(narrow.scales, outer);
    if (type_ == ElementType::kF16 && from_parameters_[source]) {
      Op& scales = function_.ops[narrow.scales];
      scales.body = select(less_equal(total, single(FLT_MAX)), scales.body, single(1));
    }
    weight = weight / scale;
    if (!is_float(type_)) weight = ir::apply(ScalarOp::kRound, {weight});
    narrow.steps = function_.add({.name = function_.ops[source].name + ".narrow",
                                  .type = {type_, shape},
                                  .body = cast(type_, weight),
                                  .precomputed = true});
    return narrow;
  }

  static Expr single(double value) { return ir::number(ElementType::kF32, value); }

  // For f16 it is a power of two, which rounds nothing, and puts the largest weight in [128, 256).
  // It is finite where `largest` is.
  Expr scale_for(const Expr& largest) const {
    if (type_ == ElementType::kI8) return max(largest / single(127), single(FLT_MIN));
    const Expr exponent = ir::integer(ElementType::kU32, 0x7f800000);
    const Expr power = bitcast(largest.type(), bitcast(exponent.type(), largest) & exponent);
    return max(power / single(128), single(FLT_MIN));
  }

  // A value for each position on the inner axes, or on the outer ones, by a reduction over the
  // others. Its term is over the source's axes.
  ValueId add_statistic(ValueId source, std::string_view role, const ScaleAxes& axes, bool of_inner,
                        ir::Reduction reduction, const Expr& body) {
    const ir::Shape shape = function_.ops[source].type.shape;
    const ir::Shape kept = axes.pick(shape, of_inner);
    reduction.extents = axes.pick(shape, !of_inner);
    std::vector<Expr> values;
    int next_kept = 0;
    int next_reduced = static_cast<int>(kept.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int& next = axes.is_inner[axis] == of_inner ? next_kept : next_reduced;
      values.push_back(ir::variable(next++, shape[axis]));
    }
    reduction.term = substitute(reduction.term, values);
    const std::string name = function_.ops[source].name + "." + std::string(role);
    const ir::TensorType type = {body.type(), kept};
    const ValueId value = function_.add({.name = name,
                                         .type = type,
                                         .body = body,
                                         .reduction = std::move(reduction),
                                         .precomputed = true});
    if (from_parameters_[source]) return value;
    ir::Data data = ir::evaluate_constant(function_, value);
    function_.ops[value] = {
        .kind = ir::OpKind::kConstant, .name = name, .type = type, .data = std::move(data)};
    return value;
  }

  static bool has_non_finite(const Op& op) {
    const std::span<const std::byte> bytes = op.data.bytes();
    for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
      if (!std::isfinite(load_float(ElementType::kF32, &bytes[offset]))) return true;
    }
    return false;
  }

  ir::Function& function_;
  ElementType type_;
  std::vector<bool> from_parameters_;
  std::map<std::tuple<ValueId, std::vector<bool>, bool>, std::optional<NarrowTensor>> done_;
};

// Whether its steps of depth pair up, and rounding all of its rows' tensor is not mostly waste.
bool suits_bf16(const ir::Function& function, const Contraction& contraction) {
  constexpr int64_t kMostElementsPerRead = 4;
  ir::Shape reads = extents_of(contraction.rows);
  std::ranges::copy(extents_of(contraction.batches), std::back_inserter(reads));
  std::ranges::copy(extents_of(contraction.taps), std::back_inserter(reads));
  reads.push_back(extent_of(contraction.depth));
  return mod(reads.back(), 2).as_integer() == 0 &&
         typical_count(function.ops[contraction.row_load.id()].type.shape) <=
             kMostElementsPerRead * typical_count(reads);
}

// The load of f16 or i8 that `weight` is the exact value of, if there is one.
Expr narrow_load_in(Expr weight) {
  while (weight.is(ScalarOp::kCast) &&
         (weight.type() == ElementType::kF32 ||
          (weight.type() == ElementType::kI32 && weight.operand(0).type() == ElementType::kI8))) {
    weight = weight.operand(0);
  }
  const bool is_narrow = weight.type() == ElementType::kF16 || weight.type() == ElementType::kI8;
  return is_narrow && weight.is(ScalarOp::kLoad) &&
                 std::ranges::all_of(weight.operands(), &Expr::is_index)
             ? weight
             : Expr();
}

}  // namespace

void keep_weights_narrow(ir::Function& function, int64_t most_bytes, const Exemption& is_exempt) {
  for (Op& op : function.ops) {
    const std::optional<Contraction> contraction = match_weighted(function, op);
    if (!contraction) continue;
    const Op& source = function.ops[contraction->column_source];
    if (!source.precomputed || source.reduction || is_exempt(op)) continue;
    Expr weight = substitute(source.body, contraction->column_operand.operands());
    Expr total = ir::accumulator(weight.type());
    if (weight.is(ScalarOp::kMul) && weight.operand(1).variables() >> op.type.rank() == 0) {
      total = total * weight.operand(1);
      weight = Expr(weight.operand(0));
    }
    const Expr load = narrow_load_in(weight);
    if (!load || size_of(load.type()) > most_bytes) continue;
    Op changed = op;
    changed.reduction->term =
        if_else(contraction->row_guard, contraction->row_load, contraction->row_padding) *
        cast(total.type(), load);
    changed.body = rewrite(op.body, ScalarOp::kAccumulator, [&](const Expr&) { return total; });
    if (match_contraction(function, changed)) op = std::move(changed);
  }
  function.tidy();
}

void narrow_weights(ir::Function& function, ElementType type, const Exemption& is_exempt) {
  WeightNarrower narrower(function, type);
  const auto count = static_cast<ValueId>(function.ops.size());
  for (ValueId value = 0; value < count; ++value) {
    const Op& op = function.ops[value];
    if (op.kind == ir::OpKind::kCompute && !op.precomputed && !is_exempt(op))
      narrower.narrow_operands(value);
  }
  function.tidy();
}

void multiply_in_bf16(ir::Function& function, const Exemption& is_exempt) {
  std::map<ValueId, Contraction> products;
  for (ValueId value = 0; value < std::ssize(function.ops); ++value) {
    const std::optional<Contraction> contraction = match_weighted(function, function.ops[value]);
    if (contraction && suits_bf16(function, *contraction) && !is_exempt(function.ops[value]))
      products.emplace(value, *contraction);
  }
  const std::vector<std::vector<ValueId>> users = function.users();
  const std::vector<bool> returned = function.returned();
  const auto only_feeds_products = [&](ValueId source) {
    return !returned[source] && std::ranges::all_of(users[source], [&](ValueId user) {
      if (!products.contains(user) || products.at(user).row_load.id() != source) return false;
      const std::vector<Expr> loads = collect(function.ops[user].body, ScalarOp::kLoad);
      return std::ranges::count(loads, source, &Expr::id) == 0;
    });
  };

  std::map<ValueId, ValueId> rounded;
  const auto rounded_load = [&](const Expr& load, ValueId user) {
    const auto [known, is_new] = rounded.try_emplace(load.id(), load.id());
    Op& source = function.ops[load.id()];
    if (is_new && source.kind == ir::OpKind::kCompute && !source.precomputed &&
        only_feeds_products(load.id())) {
      source.type.element = ElementType::kBF16;
      source.body = cast(ElementType::kBF16, source.body);
    } else if (is_new) {
      const Expr element = function.load(load.id(), ir::variables_over(source.type.shape));
      Op copy = {.name = source.name + ".bf16",
                 .type = {ElementType::kBF16, source.type.shape},
                 .body = cast(ElementType::kBF16, element),
                 .precomputed = source.is_constant()};
      if (!copy.precomputed) {
        copy.sources = function.ops[user].sources;
        copy.device = function.ops[user].device;
      }
      known->second = function.add(std::move(copy));
    }
    return function.load(known->second, load.operands());
  };
  for (const auto& [value, contraction] : products) {
    const Expr rows = if_else(contraction.row_guard, rounded_load(contraction.row_load, value),
                              ir::number(ElementType::kBF16, 0));
    const Expr columns = rounded_load(contraction.column_operand, value);
    function.ops[value].reduction->term =
        cast(ElementType::kF32, rows) * cast(ElementType::kF32, columns);
  }
  function.tidy();
}

}  // namespace plait::compiler
