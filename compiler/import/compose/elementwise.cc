#include "compiler/import/compose/elementwise.h"

#include <cmath>

#include "base/error.h"
#include "compiler/import/compose/dimensions.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/formulas.h"

namespace plait::compiler::compose {
namespace {

// Balanced, so that both the depth of the expression and the tests per element grow slowly.
Expr choose_between(const Expr& position, Exprs starts, size_t first, size_t end,
                    const std::function<Expr(size_t)>& parts) {
  if (end - first == 1) return parts(first);
  const size_t middle = (first + end) / 2;
  const Expr low = choose_between(position, starts, first, middle, parts);
  const Expr high = choose_between(position, starts, middle, end, parts);
  return if_else(less(position, starts[middle]), low, high);
}

Expr nonzero_divisor(const Builder& builder, const Expr& divisor, const Expr& result) {
  if (is_float(divisor.type())) return result;
  return builder.checked(~equal(divisor, like(divisor, 0)), result, "integer division by zero");
}

// The exponent, if it is small enough that a few products are as accurate as kPow.
std::optional<int> small_exponent(const Tensor& exponent) {
  if (ir::element_count(exponent.shape()) != 1) return std::nullopt;
  const auto elements = exponent.builder().known_elements(exponent);
  for (int value = 1; elements && value <= 4; ++value) {
    if (elements->front() == ir::number(exponent.element(), value)) return value;
  }
  return std::nullopt;
}

// In f64, as ONNX Runtime and NumPy count: 0.3F / 0.1F is a little over 3, which an f32 cannot
// tell.
Expr count_real_steps(Builder& builder, const Expr& start, const Expr& limit, const Expr& step) {
  // The usual range from 0 by 1 is exact as it is, and so runs on devices without f64.
  const bool is_plain = start == like(start, 0) && step == like(step, 1);
  const ElementType type = is_plain ? start.type() : ElementType::kF64;
  const Expr steps = ceil((cast(type, limit) - cast(type, start)) / cast(type, step));
  // A formula of extents in integers is finite, and must stay a formula.
  const Expr known = builder.resolve_loads(steps);
  const bool is_formula = known.is_dimension() && known.contains(ir::ScalarOp::kSymbol) &&
                          is_host_dimension(to_dimension(known));
  if (is_formula) return builder.read(steps);
  return builder.read(builder.checked(less(abs(steps), like(steps, INFINITY)), steps,
                                      "the number of elements is not finite"));
}

Expr count_whole_steps(Builder& builder, const Expr& start, const Expr& limit, const Expr& step) {
  // What the host reads is saturated, and so a value at either bound may stand for another.
  for (const Expr& end : {start, limit}) {
    if (!is_unchecked(end)) continue;
    builder.require(less(kAnyInteger.min, end) & less(end, kAnyInteger.max),
                    "a start or a limit that is known only at run time must be within 2^60 of 0");
  }
  const Expr distance = limit - start;
  return select(less(step, 0), ceil_div(-distance, -step), ceil_div(distance, step));
}

}  // namespace

void check_same_element(const Tensor& a, const Tensor& b) {
  if (a.element() == b.element()) return;
  reject("element types differ: {} and {}", name_of(a.element()), name_of(b.element()));
}

Tensor map_all(std::span<const Tensor> operands, const std::function<Expr(Exprs)>& formula) {
  Builder& builder = operands.front().builder();
  Shape shape;
  for (const Tensor& operand : operands) shape = broadcast_shapes(builder, shape, operand.shape());
  return builder.compute(shape, [&](const Index& i) {
    std::vector<Expr> elements;
    for (const Tensor& x : operands) elements.push_back(x(broadcast_index(x.shape(), shape, i)));
    return formula(elements);
  });
}

Tensor map(const Tensor& x, const std::function<Expr(const Expr&)>& formula) {
  return x.builder().compute(x.shape(), [&](const Index& i) { return formula(x(i)); });
}

Tensor map(const Tensor& a, const Tensor& b,
           const std::function<Expr(const Expr&, const Expr&)>& formula) {
  check_same_element(a, b);
  return map_all({{a, b}}, [&](Exprs x) { return formula(x[0], x[1]); });
}

Tensor operator+(const Tensor& a, const Tensor& b) { return map(a, b, std::plus<Expr>()); }
Tensor operator-(const Tensor& a, const Tensor& b) { return map(a, b, std::minus<Expr>()); }
Tensor operator*(const Tensor& a, const Tensor& b) { return map(a, b, std::multiplies<Expr>()); }

Tensor operator/(const Tensor& a, const Tensor& b) {
  return map(a, b,
             [&](const Expr& x, const Expr& y) { return nonzero_divisor(a.builder(), y, x / y); });
}

Tensor operator*(const Tensor& x, double factor) {
  if (factor == 1) return x;
  const ElementType type = is_float(x.element()) ? x.element() : ElementType::kF64;
  return map(x, [&](const Expr& e) {
    return cast(x.element(), cast(type, e) * ir::number(type, factor));
  });
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  check_same_element(a, b);
  return map_all({{condition, a, b}}, [](Exprs x) { return select(x[0], x[1], x[2]); });
}

Tensor power(const Tensor& base, const Tensor& exponent) {
  const std::optional<int> count = small_exponent(exponent);
  const ElementType type = base.element();
  return map_all({{base, exponent}}, [&](Exprs x) {
    if (count) {
      const Expr factor = cast(working_type(type), x[0]);
      Expr product = factor;
      for (int done = 1; done < *count; ++done) product = product * factor;
      return cast(type, product);
    }
    if (!is_float(type) && !is_float(exponent.element())) return integer_power(x[0], x[1]);
    const ElementType wide = is_float(type) ? working_type(type) : ElementType::kF64;
    const Expr result = pow(cast(wide, x[0]), cast(wide, x[1]));
    if (is_float(type)) return cast(type, result);
    // A whole power that came out a hair too small must not be truncated to the integer below.
    return cast(type, result * ir::number(wide, 1 + 0x1p-44));
  });
}

Tensor remainder(const Tensor& a, const Tensor& b, bool floored) {
  return map(a, b, [&](const Expr& x, const Expr& y) {
    return nonzero_divisor(a.builder(), y,
                           floored ? floored_remainder(x, y) : truncated_remainder(x, y));
  });
}

Tensor cast(ElementType type, const Tensor& x) {
  return x.element() == type ? x : map(x, [&](const Expr& e) { return cast(type, e); });
}

ElementType working_type(ElementType type) {
  return is_float(type) && size_of(type) < 4 ? ElementType::kF32 : type;
}

Tensor widen(const Tensor& x) { return cast(working_type(x.element()), x); }

Tensor copy(const Tensor& x) { return x.builder().compute(x.shape(), x); }

Tensor full(Builder& builder, Shape shape, const Expr& value) {
  return builder.compute(std::move(shape), [&](const Index&) { return value; });
}

Expr choose(const Expr& position, Exprs starts, const std::function<Expr(size_t)>& parts) {
  return choose_between(position, starts, 0, starts.size(), parts);
}

Expr choose(const Expr& position, Exprs list) {
  std::vector<Expr> starts;
  for (size_t n = 0; n < list.size(); ++n) starts.emplace_back(n);
  return choose(position, starts, [&](size_t n) { return list[n]; });
}

Tensor vector_of(Builder& builder, ElementType type, Exprs elements) {
  if (elements.empty()) return full(builder, {0}, ir::number(type, 0));
  return builder.compute({elements.size()}, [&](const Index& i) { return choose(i[0], elements); });
}

Tensor range(Builder& builder, const Expr& start, const Expr& limit, const Expr& step) {
  const ElementType type = start.type();
  const ElementType wide = is_float(type) ? working_type(type) : ElementType::kI64;
  const auto widened = [&](const Expr& e) {
    return is_float(type) ? cast(wide, e) : builder.read(e);
  };
  const Expr first = widened(start);
  const Expr stride = widened(step);
  const Expr end = widened(limit);
  builder.require(~equal(stride, like(stride, 0)), "the step is 0");
  const Expr count = is_float(type) ? count_real_steps(builder, first, end, stride)
                                    : count_whole_steps(builder, first, end, stride);
  return builder.compute({max(count, 0)}, [&](const Index& i) {
    return cast(type, first + cast(wide, i[0]) * stride);
  });
}

}  // namespace plait::compiler::compose
