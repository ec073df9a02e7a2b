#include "compiler/passes/winograd_transforms.h"

#include <cmath>
#include <numbers>

#include "base/error.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// `sum` may be missing.
Expr plus_multiple(const Expr& sum, double factor, const Expr& term) {
  const auto is = [&](double value) { return std::abs(factor - value) < 1e-12; };
  Expr product = is(1) ? term : ir::number(term.type(), factor) * term;
  if (!sum) return product;
  return is(-1) ? sum - term : sum + product;
}

// The coefficients, in x^2 and lowest first, of the product of x^2 - r^2 over the roots but one.
std::vector<double> vanishing_at(std::span<const double> roots, double except = 0) {
  std::vector<double> coefficients = {1};
  for (const double root : roots) {
    if (root == except) continue;
    coefficients.insert(coefficients.begin(), 0);
    for (size_t n = 0; n + 1 < coefficients.size(); ++n) {
      coefficients[n] -= root * root * coefficients[n + 1];
    }
  }
  return coefficients;
}

double value_at(std::span<const double> even_coefficients, double x) {
  double value = 0;
  for (size_t n = even_coefficients.size(); n-- > 0;) value = value * x * x + even_coefficients[n];
  return value;
}

// Over every other input from `first`. The highest coefficient is 1, and so needs no product.
Expr alternate_sum(std::span<const double> coefficients, std::span<const Expr> inputs, int first) {
  Expr sum;
  for (size_t n = coefficients.size(); n-- > 0;) {
    sum = plus_multiple(sum, coefficients[n], inputs[first + 2 * n]);
  }
  return sum;
}

}  // namespace

// With these roots, F(4, 3) has a third of the error that it has with 1 and 2.
WinogradTransforms::WinogradTransforms(int outputs)
    : roots_(outputs == 2 ? std::vector{1.0}
                          : std::vector{1 / std::numbers::sqrt2, std::numbers::sqrt2}) {
  PLAIT_ASSERT(outputs == this->outputs());
}

// Each point takes the coefficients of the polynomial that vanishes at all the others.
WinogradTransforms::Exprs WinogradTransforms::to_points(const Exprs& inputs) const {
  const std::vector<double> all = vanishing_at(roots_);
  Exprs values = {alternate_sum(all, inputs, 0)};
  for (const double root : roots_) {
    const std::vector<double> others = vanishing_at(roots_, root);
    const Expr even = alternate_sum(others, inputs, 2);
    const Expr odd = alternate_sum(others, inputs, 1);
    values.insert(values.end(), {plus_multiple(even, root, odd), plus_multiple(even, -root, odd)});
  }
  values.push_back(alternate_sum(all, inputs, 1));
  return values;
}

// The filter's value at each point, over that of the point's polynomial.
WinogradTransforms::Exprs WinogradTransforms::filter_at_points(const Exprs& taps) const {
  Exprs values = {plus_multiple({}, 1 / vanishing_at(roots_)[0], taps[0])};
  for (const double root : roots_) {
    const double scale = 1 / (2 * root * root * value_at(vanishing_at(roots_, root), root));
    const Expr even = plus_multiple(taps[0], root * root, taps[2]);
    for (const double point : {root, -root}) {
      values.push_back(plus_multiple({}, scale, plus_multiple(even, point, taps[1])));
    }
  }
  values.push_back(taps[2]);
  return values;
}

// Output n takes each product times the nth power of its point.
WinogradTransforms::Exprs WinogradTransforms::to_outputs(const Exprs& products) const {
  Exprs values(outputs());
  values.front() = products.front();
  values.back() = products.back();
  for (int n = 0; n < outputs(); ++n) {
    for (size_t pair = 0; pair < roots_.size(); ++pair) {
      const Expr& plus = products[2 * pair + 1];
      const Expr& minus = products[2 * pair + 2];
      values[n] = plus_multiple(values[n], std::pow(roots_[pair], n),
                                n % 2 == 0 ? plus + minus : plus - minus);
    }
  }
  return values;
}

}  // namespace plait::compiler
