#include "compiler/import/compose/size_limits.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/limits.h"
#include "compiler/ir/polynomial.h"
#include "compiler/ir/text.h"

namespace plait::compiler::compose {
namespace {

constexpr int kElementBits = std::countr_zero(uint64_t{limits::kElements});

double largest_coefficient(const ir::Expr& dimension) {
  if (dimension.is(ir::ScalarOp::kSymbol)) return 1;
  double largest = 0;
  for (const ir::Term& term : ir::polynomial_of(dimension))
    largest = std::max(largest, std::abs(static_cast<double>(term.coefficient)));
  return largest;
}

// Whatever is neither a sum nor a product counts as one symbol.
double degree_of(const ir::Expr& dimension, ir::ExprMap<double>& known) {
  const bool is_sum = dimension.is(ir::ScalarOp::kAdd);
  if (!is_sum && !dimension.is(ir::ScalarOp::kMul)) return dimension.as_integer() ? 0 : 1;
  if (const auto found = known.find(dimension); found != known.end()) return found->second;
  double degree = 0;
  for (const ir::Expr& operand : dimension.operands()) {
    const double part = degree_of(operand, known);
    degree = is_sum ? std::max(degree, part) : degree + part;
  }
  return known[dimension] = degree;
}

void check_dynamic_extent(const ir::Expr& extent) {
  check_depth(extent, "a dimension");
  check_magnitude(extent);
  if (ir::ExprMap<double> known; degree_of(extent, known) > limits::kDegree) {
    fail(ErrorCode::kResourceExhausted,
         "a dimension multiplies more than the limit of {} dynamic ones", limits::kDegree);
  }
}

}  // namespace

void check_shape_limits(const ir::Shape& extents) {
  if (extents.size() > limits::kAxes) {
    fail(ErrorCode::kResourceExhausted, "{} axes are more than the limit of {}", extents.size(),
         limits::kAxes);
  }
  int64_t elements = 1;
  for (const ir::Expr& extent : extents) {
    const std::optional<int64_t> value = extent.as_integer();
    if (!value) {
      check_dynamic_extent(extent);
      continue;
    }
    if (*value < 0) reject("the shape {} has a negative extent", ir::to_string(extents));
    if (*value > limits::kElements / elements) {
      fail(ErrorCode::kResourceExhausted, "the shape {} has more than the limit of 2^{} elements",
           ir::to_string(extents), kElementBits);
    }
    elements *= std::max<int64_t>(*value, 1);
  }
}

void check_magnitude(const ir::Expr& dimension, const ir::Expr& factor) {
  if (largest_coefficient(dimension) * largest_coefficient(factor) <= limits::kElements) return;
  fail(ErrorCode::kResourceExhausted, "the size {}{} is more than the limit of 2^{} elements",
       ir::to_string(dimension), factor == 1 ? "" : " times " + ir::to_string(factor),
       kElementBits);
}

void check_depth(const ir::Expr& expr, std::string_view role) {
  if (expr.depth() <= limits::kExpressionDepth) return;
  fail(ErrorCode::kResourceExhausted, "{} is more than the limit of {} operations deep{}", role,
       limits::kExpressionDepth, expr.is_dimension() ? "; fix its symbols with --dim=NAME=N" : "");
}

}  // namespace plait::compiler::compose
