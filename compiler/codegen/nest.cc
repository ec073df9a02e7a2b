#include "compiler/codegen/nest.h"

#include <algorithm>
#include <bit>

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/half_floats.h"
#include "compiler/codegen/math.h"
#include "compiler/ir/cases.h"
#include "compiler/ir/polynomial.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;

std::vector<Expr> divisions_in(const Expr& expr) {
  std::vector<Expr> divisions = collect(expr, ScalarOp::kFloorDiv);
  std::ranges::copy(collect(expr, ScalarOp::kMod), std::back_inserter(divisions));
  return divisions;
}

// None unless `divisor` is a product that divides each term of `dividend`.
Expr exact_quotient(const Expr& dividend, const Expr& divisor) {
  const ir::Polynomial product = ir::polynomial_of(divisor);
  if (product.size() != 1) return {};
  ir::Polynomial terms = ir::polynomial_of(dividend);
  for (ir::Term& term : terms) {
    const std::optional<ir::Term> quotient = divide_terms(term, product[0]);
    if (!quotient) return {};
    term = *quotient;
  }
  return from_polynomial(std::move(terms));
}

}  // namespace

Expr expand_for_kernel(const Expr& expr) { return expand_math(widen_halves(expr)); }

std::vector<Expr> loop_variables(std::span<const Expr> extents, int first) {
  std::vector<Expr> variables = ir::variables_over(extents, first);
  std::erase_if(variables, [](const Expr& variable) { return !variable.is(ScalarOp::kVariable); });
  return variables;
}

std::optional<Factors> find_divisor(const Expr& expr, const Expr& variable) {
  const Expr& extent = extent_of(variable);
  for (const Expr& division : divisions_in(expr)) {
    const Expr& divisor = division.operand(1);
    if (!divisor.is_dimension() || divisor.interval().min < 0 || extent == divisor ||
        extent.as_integer() == 0 || stride_along(division.operand(0), variable.id()) != Expr(1)) {
      continue;
    }
    const Expr quotient = exact_quotient(extent, divisor);
    if (quotient && quotient.interval().min >= 0 &&
        exact_quotient(division.operand(0) - variable, divisor)) {
      return Factors{quotient, divisor};
    }
  }
  return std::nullopt;
}

Nest Nest::of(const ir::Function& function, ir::ValueId value, const Addressing& addressing,
              int outer_rank) {
  const ir::Op& op = function.ops[value];
  if (op.update) return of_update(function, value, addressing);
  Nest nest;
  nest.axes = loop_variables(std::span(op.type.shape).subspan(outer_rank), outer_rank);
  nest.target = addressing(function.load(value, ir::variables_over(op.type.shape)));
  nest.body = rewrite(op.body, ScalarOp::kLoad, addressing);
  int count = op.type.rank();
  if (op.reduction) {
    nest.combiner = op.reduction->combiner;
    nest.term = rewrite(op.reduction->term, ScalarOp::kLoad, addressing);
    nest.reduced = loop_variables(op.reduction->extents, count);
    count += static_cast<int>(op.reduction->extents.size());
  }
  nest.taken_ = (uint64_t{1} << count) - 1;
  return nest;
}

Nest Nest::over_values(const ir::Function& function, ir::ValueId value) {
  return of(function, value, [&](const Expr& load) {
    return ir::load(load.type(), load.id(), {position_of(function, load)});
  });
}

Nest Nest::of_update(const ir::Function& function, ir::ValueId value,
                     const Addressing& addressing) {
  const ir::Op& op = function.ops[value];
  const ir::Update& update = *op.update;
  // The destination and the result are one buffer.
  const auto as_result = [&](const Expr& access) {
    return function.load(value, access.operands());
  };
  const auto addressed = [&](const Expr& expr) {
    return rewrite(rewrite(expr, ScalarOp::kCurrent, as_result), ScalarOp::kLoad,
                   [&](const Expr& load) {
                     return addressing(load.id() == update.destination() ? as_result(load) : load);
                   });
  };
  Nest nest;
  nest.axes = loop_variables(update.parallel);
  nest.reduced = loop_variables(update.serial, static_cast<int>(update.parallel.size()));
  nest.taken_ = (uint64_t{1} << (update.parallel.size() + update.serial.size())) - 1;
  nest.target = addressed(function.load(value, update.indices));
  nest.body = addressed(op.body);
  nest.condition = addressed(update.condition);
  return nest;
}

Expr with_total(const Expr& body, const Expr& total) {
  return rewrite(body, ScalarOp::kAccumulator, [&](const Expr&) { return total; });
}

Nest Nest::expanded() const {
  Nest result = *this;
  if (term) result.term = expand_for_kernel(term);
  result.body = expand_for_kernel(as_stored(body));
  result.target = expand_for_kernel(as_stored(target));
  if (condition) result.condition = expand_for_kernel(condition);
  return result;
}

void Nest::straighten(int fixed) {
  while (split_one(axes, fixed) || split_one(reduced, 0)) {
  }
  merge_all(axes, fixed);
  merge_all(reduced, 0);
}

void Nest::take_cases(int fixed) {
  if (term || condition) return;
  cases = ir::case_axes(body, std::span(axes).subspan(fixed));
  for (const Expr& axis : cases) std::erase(axes, axis);
}

std::optional<Expr> Nest::take_limit(const Expr& variable, std::span<const Expr> spread) {
  if (!term.is(ScalarOp::kIf) || term.operand(2) != identity_of(combiner, term.type()))
    return std::nullopt;
  const Expr guard = term.operand(0);
  const bool is_strict = guard.is(ScalarOp::kLess);
  if (!(is_strict || guard.is(ScalarOp::kLessEqual)) || !guard.is_index() ||
      guard.operand(0).type() != ElementType::kI64) {
    return std::nullopt;
  }
  const Expr steps = guard.operand(1) - guard.operand(0) + variable + (is_strict ? 0 : 1);
  // Far from the ends of an i64, nothing has wrapped.
  constexpr int64_t kSafe = INT64_MAX / 4;
  const auto is_safe = [](const Expr& side) {
    return side.interval().min > -kSafe && side.interval().max < kSafe;
  };
  const auto moves = [&](const Expr& axis) { return axis && steps.uses(axis.id()); };
  if (moves(variable) || std::ranges::any_of(spread, moves) ||
      !std::ranges::all_of(guard.operands(), is_safe)) {
    return std::nullopt;
  }
  term = Expr(term.operand(1));
  return max(min(steps, extent_of(variable)), 0);
}

void Nest::substitute(std::span<const Expr> values) {
  for (Expr* part : {&term, &body, &target, &condition}) {
    if (*part) *part = ir::substitute(*part, values);
  }
}

bool Nest::split_one(std::vector<Expr>& variables, int first) {
  const std::optional<int> spare = unused_variable();
  if (!spare) return false;
  for (auto axis = variables.begin() + first; axis != variables.end(); ++axis) {
    for (const Expr& part : parts()) {
      const std::optional<Factors> factors = find_divisor(part, *axis);
      if (!factors) continue;
      const Expr inner = ir::variable(*spare, factors->divisor);
      std::vector<Expr> values(axis->id() + 1);
      *axis = ir::variable(axis->id(), factors->quotient);
      values.back() = *axis * factors->divisor + inner;
      substitute(values);
      taken_ |= uint64_t{1} << *spare;
      variables.insert(axis + 1, inner);
      return true;
    }
  }
  return false;
}

void Nest::merge_all(std::vector<Expr>& variables, int first) {
  for (int axis = static_cast<int>(variables.size()) - 2; axis >= first; --axis) {
    const Expr outer = variables[axis];
    const Expr inner = variables[axis + 1];
    const Expr merged = ir::variable(outer.id(), extent_of(outer) * extent_of(inner));
    if (!merged.is(ScalarOp::kVariable) || extent_of(merged).as_integer() == 0) continue;
    std::vector<Expr> values(ir::kMaxVariables);
    values[outer.id()] = floor_div(merged, extent_of(inner));
    values[inner.id()] = mod(merged, extent_of(inner));
    Nest trial = *this;
    trial.substitute(values);
    const bool stays_linear = std::ranges::all_of(trial.parts(), [&](const Expr& part) {
      return std::ranges::none_of(divisions_in(part),
                                  [&](const Expr& division) { return division.uses(merged.id()); });
    });
    if (!stays_linear) continue;
    term = trial.term;
    body = trial.body;
    target = trial.target;
    condition = trial.condition;
    variables[axis] = merged;
    variables.erase(variables.begin() + axis + 1);
  }
}

std::optional<int> Nest::unused_variable() const {
  const int id = std::countr_one(taken_);
  return id < kNestVariables ? std::optional(id) : std::nullopt;
}

std::vector<Expr> Nest::parts() const {
  std::vector<Expr> result = {body, target};
  if (term) result.push_back(term);
  if (condition) result.push_back(condition);
  return result;
}

}  // namespace plait::compiler
