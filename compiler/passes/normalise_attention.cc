#include "compiler/passes/normalise_attention.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/codegen/attention.h"
#include "compiler/codegen/contraction.h"
#include "compiler/passes/axis_order.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::Op;
using ir::ScalarOp;
using ir::ValueId;

// For all the masks of one attention. Beside the products of a score, that is little.
constexpr int kMostMaskCost = 16;
constexpr int kMostMaskDepth = 48;

bool sums_products(const Op& op) {
  return op.runs_on_device() && op.reduction && op.reduction->combiner == ir::Combiner::kSum &&
         op.reduction->term.is(ScalarOp::kMul) && op.reduction->term.type() == ElementType::kF32;
}

bool is_elementwise(const Op& op) {
  return op.kind == ir::OpKind::kCompute && !op.reduction && !op.precomputed;
}

bool is_plain_number(const Expr& expr) {
  return expr.is(ScalarOp::kConstant) && std::isnormal(static_cast<float>(expr.scalar().real));
}

bool loads_from(const Expr& expr, ValueId value) {
  return std::ranges::any_of(collect(expr, ScalarOp::kLoad),
                             [&](const Expr& load) { return load.id() == value; });
}

// Those of `variables` that `position` counts through, outermost first, if it does no more.
std::optional<std::vector<Expr>> digits_of(const Expr& position, std::vector<Expr> variables) {
  std::erase_if(variables, [&](const Expr& variable) {
    return !variable.is(ScalarOp::kVariable) || !position.uses(variable.id());
  });
  std::vector<Expr> digits;
  while (!variables.empty()) {
    const auto next = std::ranges::find_if(variables, [&](const Expr& variable) {
      return stride_along(position, variable.id()) == ir::element_count(extents_of(digits));
    });
    if (next == variables.end()) return std::nullopt;
    digits.insert(digits.begin(), *next);
    variables.erase(next);
  }
  if (ir::flatten_index(extents_of(digits), digits) != position) return std::nullopt;
  return digits;
}

// Tells whether a weight is a term times something that is the same along its row.
struct Weighting {
  Expr term;
  Expr total;
  Expr key;

  // A weight is NaN only if the total is, and then all the others of its row are too.
  Expr with_row_guards(const Expr& weight) const {
    return rewrite(weight, ScalarOp::kEqual, [&](const Expr& test) {
      const bool is_guard = test.operand(0) == term / total && test.operand(1) == term / total;
      return is_guard ? equal(total, total) : test;
    });
  }

  bool is_linear(const Expr& weight) const {
    if (weight == term || weight == ir::number(weight.type(), 0)) return true;
    const auto scales = [&](int linear, int factor) {
      return !weight.operand(factor).uses(key.id()) && is_linear(weight.operand(linear));
    };
    if (weight.is(ScalarOp::kDiv)) return scales(0, 1);
    if (weight.is(ScalarOp::kMul)) return scales(0, 1) || scales(1, 0);
    return weight.is(ScalarOp::kSelect) && scales(1, 0) && scales(2, 0);
  }
};

class AttentionNormaliser {
 public:
  explicit AttentionNormaliser(ir::Function& function)
      : function_(function), users_(function.users()), exposed_(function.exposed()) {}

  void run() {
    const auto count = static_cast<ValueId>(function_.ops.size());
    for (ValueId value = 0; value < count; ++value) {
      if (sums_products(op(value)) && op(value).type.rank() > 1) follow(value);
    }
  }

 private:
  const Op& op(ValueId value) const { return function_.ops[value]; }

  // The two users of a value that nothing else needs: one that reduces it, and one that does not.
  std::optional<std::pair<ValueId, ValueId>> fork_of(ValueId value, ir::Combiner combiner) const {
    if (exposed_[value] || users_[value].size() != 2) return std::nullopt;
    for (const int side : {0, 1}) {
      const Op& reducer = op(users_[value][side]);
      if (reducer.reduction && reducer.reduction->combiner == combiner &&
          is_elementwise(op(users_[value][1 - side]))) {
        return std::pair(users_[value][side], users_[value][1 - side]);
      }
    }
    return std::nullopt;
  }

  void follow(ValueId scores) {
    const auto shift = fork_of(scores, ir::Combiner::kMax);
    if (!shift || !op(shift->second).body.is(ScalarOp::kExp)) return;
    align(shift->first, scores);
    const ValueId terms = align(shift->second, scores);
    const auto division = fork_of(terms, ir::Combiner::kSum);
    if (!division) return;
    const ValueId total = align(division->first, terms);
    const ValueId weights = align(division->second, terms);
    const std::optional<SoftmaxOfProducts> softmax = match_softmax(function_, terms, total);
    if (!softmax || softmax->scores != scores) return;
    take_out_scales(scores);
    if (exposed_[weights] || users_[weights].size() != 1 ||
        !sums_products(op(users_[weights][0]))) {
      return;
    }
    const ValueId result = align(users_[weights][0], weights);
    if (!divide_last(result, weights, *softmax)) return;
    take_in_masks(scores);
    if (const auto attention = match_attention(function_, result)) follow_reader(*attention);
  }

  // Gives `value` the leading axes of `source`, if it reads each row of that as a whole. Gives the
  // op that then does its work.
  ValueId align(ValueId value, ValueId source) {
    const std::vector<Expr> loads = op(value).loads_from(source);
    if (loads.size() != 1) return value;
    const ir::Shape leading(op(source).type.shape.begin(), op(source).type.shape.end() - 1);
    std::vector<Expr> indices(loads[0].operands().begin(), loads[0].operands().end() - 1);
    std::vector<Expr> others = ir::variables_over(op(value).type.shape);
    if (indices == ir::variables_over(leading) && others.size() <= leading.size() + 1 &&
        std::ranges::mismatch(leading, op(value).type.shape).in1 == leading.end()) {
      return value;
    }
    const auto digits = digits_of(ir::flatten_index(leading, indices), others);
    if (!digits || ir::element_count(extents_of(*digits)) != ir::element_count(leading))
      return value;
    std::erase_if(others, [&](const Expr& variable) {
      return !variable.is(ScalarOp::kVariable) || std::ranges::count(*digits, variable) > 0;
    });
    const ir::Shape reduced = op(value).reduction ? op(value).reduction->extents : ir::Shape();
    if (others.size() > 1 || leading.size() + others.size() + reduced.size() > ir::kMaxAxes)
      return value;

    Op aligned = op(value);
    aligned.type.shape = leading;
    std::vector<Expr> values(op(value).type.rank());
    const std::vector<Expr> old_indices = ir::unflatten_index(
        extents_of(*digits), ir::flatten_index(leading, ir::variables_over(leading)));
    for (size_t digit = 0; digit < digits->size(); ++digit)
      values[(*digits)[digit].id()] = old_indices[digit];
    for (const Expr& other : others) {
      values[other.id()] = ir::variable(aligned.type.rank(), extent_of(other));
      aligned.type.shape.push_back(extent_of(other));
      indices.push_back(other);
    }
    std::ranges::copy(ir::variables_over(reduced, aligned.type.rank()), std::back_inserter(values));
    aligned.transform([&](const Expr& expr) { return substitute(expr, values); });

    const ValueId added = function_.add(std::move(aligned));
    users_.emplace_back();
    exposed_.push_back(false);
    for (const ValueId operand : op(added).operands()) users_[operand].push_back(added);
    Op view = op(value);
    view.reduction.reset();
    view.body = function_.load(added, std::move(indices));
    replace(value, std::move(view));
    for (const ValueId user : std::vector(users_[value])) {
      if (op(user).kind == ir::OpKind::kCompute) substitute_into(user, value);
    }
    return added;
  }

  // Exporters scale queries and keys each by a root, which would take a copy of both, or else
  // divide each score.
  void take_out_scales(ValueId scores) {
    Op changed = op(scores);
    std::vector<Expr> factors = changed.reduction->term.operands();
    const Expr one = ir::number(ElementType::kF32, 1);
    Expr scale = one;
    for (Expr& factor : factors) {
      Expr scaled = factor;
      if (factor.is(ScalarOp::kLoad) && is_elementwise(op(factor.id())) &&
          op(factor.id()).device == changed.device) {
        scaled = substitute(op(factor.id()).body, factor.operands());
      }
      if (!scaled.is(ScalarOp::kMul) && !scaled.is(ScalarOp::kDiv)) continue;
      const Expr& plain = scaled.operand(0);
      const Expr& number = scaled.operand(1);
      if (!plain.is(ScalarOp::kLoad) || !is_plain_number(number) ||
          !std::ranges::all_of(plain.operands(), &Expr::is_index)) {
        continue;
      }
      factor = plain;
      scale = ir::apply(scaled.op(), {scale, number});
    }
    if (!is_plain_number(scale)) return;
    changed.reduction->term = factors[0] * factors[1];
    const Expr products = ir::accumulator(ElementType::kF32);
    const Expr multiplied = rewrite(changed.body, ScalarOp::kDiv, [&](const Expr& quotient) {
      if (quotient.operand(0) != products) return quotient;
      const Expr inverse = one / quotient.operand(1);
      return is_plain_number(inverse) ? products * inverse : quotient;
    });
    changed.body = with_total(multiplied, products * scale);
    replace(scores, std::move(changed));
  }

  // Makes `result` sum the terms themselves, if the weights allow.
  bool divide_last(ValueId result, ValueId weights, const SoftmaxOfProducts& softmax) {
    const ir::Shape& shape = op(softmax.terms).type.shape;
    if (op(weights).type != op(softmax.terms).type || op(weights).device != op(result).device)
      return false;
    std::vector<Expr> own = ir::variables_over(shape);
    Weighting weighting = {.term = function_.load(softmax.terms, own), .key = own.back()};
    own.back() = 0;
    own.resize(op(softmax.total).type.rank(), 0);
    weighting.total = function_.load(softmax.total, own);
    const Expr weight = weighting.with_row_guards(op(weights).body);
    if (!weighting.is_linear(weight)) return false;

    Op changed = op(result);
    std::vector<Expr> factors = changed.reduction->term.operands();
    if (loads_from(factors[1], weights)) std::swap(factors[0], factors[1]);
    const Expr& load = factors[0];
    if (!load.is(ScalarOp::kLoad) || loads_from(factors[1], weights) ||
        loads_from(changed.body, weights) || changed.type.rank() != std::ssize(shape)) {
      return false;
    }
    std::vector<Expr> reduced = ir::variables_over(changed.reduction->extents, changed.type.rank());
    std::erase(reduced, Expr(0));
    const std::span<const Expr> leading = std::span(shape).first(shape.size() - 1);
    if (reduced.size() != 1 || !is_in_own_row(function_, load, leading, reduced)) return false;

    changed.reduction->term = function_.load(softmax.terms, load.operands()) * factors[1];
    const Expr multiplied = rewrite(weight, ScalarOp::kDiv, [&](const Expr& quotient) {
      if (quotient.operand(1) != weighting.total) return quotient;
      return quotient.operand(0) * (ir::number(quotient.type(), 1) / weighting.total);
    });
    const Expr divided = rewrite(multiplied, ScalarOp::kLoad, [&](const Expr& read) {
      return read == weighting.term ? ir::accumulator(read.type()) : read;
    });
    // Without keys, there was nothing to divide.
    changed.body = with_total(
        changed.body, if_else(less(0, shape.back()), divided, ir::number(divided.type(), 0)));
    replace(result, std::move(changed));
    return true;
  }

  // Whatever else reads a mask computes it too, if that is as cheap as reading it.
  void take_in_masks(ValueId scores) {
    const int key = op(scores).type.rank() - 1;
    const Expr& term = op(scores).reduction->term;
    const uint64_t of_keys = term.operand(term.operand(0).uses(key) ? 0 : 1).variables();
    for (int budget = kMostMaskCost;;) {
      const std::vector<Expr> loads = collect(op(scores).body, ScalarOp::kLoad);
      const auto mask = std::ranges::find_if(loads, [&](const Expr& load) {
        return load.uses(key) && (load.variables() & ~of_keys) != 0 &&
               is_cheap(load, key, budget) && op(load.id()).device == op(scores).device &&
               op(load.id()).body.depth() + op(scores).body.depth() <= kMostMaskDepth;
      });
      if (mask == loads.end()) return;
      budget -= std::max(ir::cost_of(op(mask->id()).body), 1);
      for (const ValueId user : std::vector(users_[mask->id()])) {
        const Op& reader = op(user);
        if (user == scores || (reader.reduction && reader.reduction->term.is(ScalarOp::kLoad) &&
                               reader.reduction->term.id() == mask->id())) {
          substitute_into(user, mask->id());
        }
      }
    }
  }

  // Whether computing the element that `load` reads takes little, in vectors along `key`.
  bool is_cheap(const Expr& load, int key, int budget) const {
    const Op& source = op(load.id());
    if (!is_elementwise(source) || std::max(ir::cost_of(source.body), 1) > budget ||
        !std::ranges::all_of(load.operands(), &Expr::is_index)) {
      return false;
    }
    const Expr body = substitute(source.body, load.operands());
    return std::ranges::all_of(collect(body, ScalarOp::kLoad), [&](const Expr& inner) {
      const std::optional<Expr> stride = stride_along(position_of(function_, inner), key);
      return stride && stride->interval().min >= 0 && stride->interval().max <= 1;
    });
  }

  bool has_fixed_layout(ValueId value) const {
    return exposed_[value] || std::ranges::any_of(users_[value], [&](ValueId user) {
             return op(user).updates(value);
           });
  }

  // Orders the leading axes as the result is read. The heads of a query then lie side by side, and
  // the product that projects them has one long depth.
  void follow_reader(const Attention& attention) {
    const ValueId result = attention.result;
    if (users_[result].size() != 1) return;
    if (std::ranges::any_of(attention.ops(), [&](ValueId it) { return has_fixed_layout(it); }))
      return;
    const ValueId reader = users_[result][0];
    const std::vector<Expr> loads = op(reader).loads_from(result);
    if (op(reader).kind != ir::OpKind::kCompute || loads.size() != 1) return;
    const std::vector<Expr>& indices = loads[0].operands();
    AxisOrder leading = order_ending_with(op(result).type.rank() - 1, {});
    std::ranges::sort(leading, {}, [&](int axis) {
      const uint64_t variables = indices[axis].variables();
      return std::pair(variables == 0 ? -1 : std::countr_zero(variables), axis);
    });

    for (const ValueId value : attention.ops()) {
      AxisOrder order = leading;
      while (std::ssize(order) < op(value).type.rank())
        order.push_back(static_cast<int>(order.size()));
      permute_axes(function_.ops[value], order);
      for (const ValueId user : users_[value]) {
        function_.ops[user].rewrite_loads([&](const Expr& load) {
          return load.id() == value ? function_.load(value, permuted(load.operands(), order))
                                    : load;
        });
      }
    }
    if (sums_products(op(reader)) && op(reader).reduction->extents.size() > 1)
      merge_reduced_axes(function_, function_.ops[reader]);
  }

  void substitute_into(ValueId user, ValueId producer) {
    Op changed = op(user);
    changed.rewrite_loads([&](const Expr& load) {
      // An index that may fail must not be simplified away along with the load.
      return load.id() == producer && !load.contains(ScalarOp::kFail)
                 ? substitute(op(producer).body, load.operands())
                 : load;
    });
    replace(user, std::move(changed));
  }

  void replace(ValueId value, Op changed) {
    const std::vector<ValueId> old_operands = op(value).operands();
    for (const ValueId operand : old_operands) std::erase(users_[operand], value);
    function_.ops[value] = std::move(changed);
    for (const ValueId operand : op(value).operands()) users_[operand].push_back(value);
    for (const ValueId operand : old_operands) {
      if (!users_[operand].empty() || exposed_[operand]) continue;
      for (const ValueId indirect : op(operand).operands()) std::erase(users_[indirect], operand);
    }
  }

  ir::Function& function_;
  std::vector<std::vector<ValueId>> users_;
  std::vector<bool> exposed_;
};

}  // namespace

void normalise_attention(ir::Function& function) {
  AttentionNormaliser(function).run();
  function.tidy();
}

}  // namespace plait::compiler
