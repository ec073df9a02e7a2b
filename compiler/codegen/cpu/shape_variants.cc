#include "compiler/codegen/cpu/shape_variants.h"

#include <algorithm>

#include "compiler/codegen/cpu/schedule.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// So few take about a microsecond even one at a time, which is not worth a kernel.
constexpr int64_t kFewestPointsForVariant = 1024;

Expr with_unit(const Expr& expr, const Expr& symbol) {
  return rewrite(expr, ir::ScalarOp::kSymbol,
                 [&](const Expr& other) { return other == symbol ? 1 : other; });
}

// The symbol, if any, that leaves all lanes but one idle when it is 1, with much work still to do.
Expr symbol_that_idles_lanes(const ir::Function& function, const ir::Dispatch& dispatch,
                             const CpuTarget& target) {
  const ir::Op& op = function.ops[dispatch.ops[0]];
  if (dispatch.ops.size() > 1 || dispatch.writes.empty() || op.sort) return {};
  const Expr points = ir::element_count(op.points()) *
                      (op.reduction ? ir::element_count(op.reduction->extents) : 1);
  if (points.as_integer() || match_contraction(function, op)) return {};

  Nest nest = Nest::over_values(function, dispatch.ops[0]);
  nest.straighten();
  nest.take_cases();
  const Expr axis = schedule_vectors(nest, target).variable;
  if (!axis) return {};
  const std::vector<Expr> symbols = collect(extent_of(axis), ir::ScalarOp::kSymbol);
  if (symbols.size() != 1 || symbols[0].symbol().min > 1) return {};
  const bool is_worth_it = with_unit(extent_of(axis), symbols[0]).as_integer() == 1 &&
                           with_unit(points, symbols[0]).interval().max >= kFewestPointsForVariant;
  return is_worth_it ? symbols[0] : Expr();
}

// As much of the function as lowering the dispatch looks at, with the values numbered as they were.
ir::Function with_unit(const ir::Function& function, const ir::Dispatch& dispatch,
                       const Expr& symbol) {
  ir::Function narrowed;
  narrowed.ops.resize(dispatch.ops.back() + 1);
  for (const std::vector<ir::ValueId>* values : {&dispatch.reads, &dispatch.ops}) {
    for (const ir::ValueId value : *values) {
      narrowed.ops[value] = function.ops[value];
      narrowed.ops[value].transform_all([&](const Expr& expr) { return with_unit(expr, symbol); });
    }
  }
  return narrowed;
}

}  // namespace

std::vector<LoweredKernel> lower_shape_variants(const ir::Function& function,
                                                const ir::Dispatch& dispatch,
                                                const CpuTarget& target, Choices& choices,
                                                Routines& routines) {
  std::vector<LoweredKernel> kernels;
  kernels.push_back(lower_for_cpu(function, dispatch, target, choices, routines));
  const Expr symbol = symbol_that_idles_lanes(function, dispatch, target);
  if (!symbol) return kernels;

  const ir::Function narrowed = with_unit(function, dispatch, symbol);
  ir::Dispatch smaller = dispatch;
  smaller.work = ir::work_of(narrowed.ops[dispatch.ops[0]]);
  kernels.push_back(lower_for_cpu(narrowed, smaller, target, choices, routines));
  kernels[0].workgroups = select(equal(symbol, 1), 0, kernels[0].workgroups);
  kernels[1].workgroups = select(equal(symbol, 1), kernels[1].workgroups, 0);
  return kernels;
}

}  // namespace plait::compiler
