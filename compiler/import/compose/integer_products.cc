// CPUs multiply ui8 by i8, so bytes are brought to those types, and multiplied as they are. Their
// zero points are made up for afterwards:
//
//   sum (a - p)(b - q) = sum ab - p sum b - q (sum a - p count)
//
// Mostly b is constant and q is zero, which leaves one constant for each column.
#include "compiler/import/compose/integer_products.h"

#include "compiler/import/compose/contractions.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/quantisation.h"

namespace plait::compiler::compose {
namespace {

// Moving steps and their zero point by 128 changes no difference between them.
Tensor as_bytes_of(ElementType type, const Tensor& x) {
  if (x.element() == type) return x;
  return map(x, [&](const Expr& step) {
    return ir::apply(ir::ScalarOp::kXor, {bitcast(type, step), ir::integer(type, 128)});
  });
}

Tensor zero_point_of(const Tensor& steps, const Tensor* given) {
  if (!given) return full(steps.builder(), {}, ir::number(steps.element(), 0));
  check_same_element(steps, *given);
  return *given;
}

bool is_same_along(const Tensor& parameter, int axis_from_end) {
  return parameter.rank() < -axis_from_end || parameter.extent(axis_from_end) == 1;
}

// In i32, over `count` axes from `first`, which stay with an extent of 1.
Tensor sum_of_bytes(const Tensor& x, int first, int count) {
  const Exprs summed = from(x.shape(), first).first(count);
  const Shape shape =
      join(before(x.shape(), first), Shape(count, 1), from(x.shape(), first + count));
  return x.builder().reduce(shape, ir::Combiner::kSum, {summed.begin(), summed.end()},
                            [&](const Index& i, const Index& k) {
                              return cast(ElementType::kI32,
                                          x(join(before(i, first), k, from(i, first + count))));
                            });
}

// What one operand brings to the formula. Both broadcast against the products.
struct ByteOperand {
  Tensor sums;
  Tensor zero_point;
};

Tensor less_zero_points(const Tensor& products, const ByteOperand& a, const ByteOperand& b,
                        const Expr& count) {
  return map_all({{products, a.sums, a.zero_point, b.sums, b.zero_point}}, [&](Exprs x) {
    const ElementType type = products.element();
    const Expr p = cast(type, x[2]);
    return x[0] - x[3] * p - (x[1] - p * cast(type, count)) * cast(type, x[4]);
  });
}

}  // namespace

bool holds_bytes(const Tensor& x) {
  return x.element() == ElementType::kI8 || x.element() == ElementType::kU8;
}

Tensor centred_product(const Tensor& a, const Tensor* a_zero, const Tensor& b,
                       const Tensor* b_zero) {
  if (holds_bytes(a) && holds_bytes(b) && a.rank() > 1 && b.rank() > 1) {
    const Tensor p = spread(as_bytes_of(ElementType::kU8, zero_point_of(a, a_zero)), a, -2);
    const Tensor q = spread(as_bytes_of(ElementType::kI8, zero_point_of(b, b_zero)), b, -1);
    if (is_same_along(p, -1) && is_same_along(q, -2)) {
      const Tensor left = as_bytes_of(ElementType::kU8, a);
      const Tensor right = as_bytes_of(ElementType::kI8, b);
      const Tensor products = matmul_of_bytes(left, right);
      return less_zero_points(products, {sum_of_bytes(left, a.axis(-1), 1), p},
                              {sum_of_bytes(right, b.axis(-2), 1), q}, a.extent(-1));
    }
  }
  return matmul(centred_along(a, a_zero, -2), centred_along(b, b_zero, -1));
}

Tensor centred_convolution(const Tensor& x, const Tensor* x_zero, const Tensor& weights,
                           const Tensor* weight_zero, const Window& window, int64_t groups) {
  if (!holds_bytes(x) || !holds_bytes(weights) ||
      (x_zero && ir::element_count(x_zero->shape()) != 1) ||
      (weight_zero && weight_zero->rank() > 1)) {
    return convolve(centred_along(x, x_zero, 1), centred_along(weights, weight_zero, 0), window,
                    groups);
  }
  const Tensor samples = as_bytes_of(ElementType::kU8, x);
  const Tensor filters = as_bytes_of(ElementType::kI8, weights);
  const Tensor p = reshape(as_bytes_of(ElementType::kU8, zero_point_of(x, x_zero)), {});
  const Tensor q = as_bytes_of(ElementType::kI8, zero_point_of(weights, weight_zero));
  const Tensor products = convolve_bytes(samples, filters, window, groups, p.item());

  const Tensor ones =
      full(x.builder(), with(weights.shape(), 0, groups), ir::integer(ElementType::kI8, 1));
  const Tensor by_group = convolve_bytes(samples, ones, window, groups, p.item());
  const Tensor sample_sums = x.builder().compute(products.shape(), [&](const Index& i) {
    return by_group(with(i, 1, floor_div(i[1], max(floor_div(weights.extent(0), groups), 1))));
  });
  const Tensor filter_sums =
      reshape(sum_of_bytes(filters, 1, filters.rank() - 1), {weights.extent(0)});
  return less_zero_points(products, {sample_sums, p},
                          {align_with(filter_sums, products, 1), spread(q, products, 1)},
                          ir::element_count(from(weights.shape(), 1)));
}

}  // namespace plait::compiler::compose
