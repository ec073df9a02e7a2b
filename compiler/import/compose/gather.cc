#include "compiler/import/compose/gather.h"

#include "base/error.h"
#include "compiler/import/compose/dimensions.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/ir/text.h"

namespace plait::compiler::compose {
namespace {

// Loads from `x`, where `count` positions from `first` on are untrusted.
Expr checked_load(const Tensor& x, Index index, int first, int count) {
  Expr inside = ir::boolean(true);
  for (int axis = first; axis < first + count; ++axis) {
    index[axis] = wrap_negative(as_position(index[axis]), x.extent(axis));
    inside = inside & is_within(index[axis], x.extent(axis));
  }
  const std::string where = count == 1 ? fmt::format("axis {} of ", first) : "";
  return x.builder().checked(
      inside, x(std::move(index)),
      fmt::format("an index is out of range for {}{}", where, ir::to_string(x.shape())));
}

// A single index that is known before any tensor work is checked then, and makes a plain view.
Expr sole_known_position(const Tensor& x, const Tensor& indices, int axis) {
  if (ir::element_count(indices.shape()) != 1) return {};
  const auto elements = x.builder().known_elements(indices);
  if (!elements) return {};
  const Expr given = to_dimension(as_position(elements->front()));
  Expr position = wrap_negative(given, x.extent(axis));
  x.builder().require(is_within(position, x.extent(axis)),
                      "index {} is out of range for axis {} of {}", {given, axis, x.shape()});
  return position;
}

int64_t tuple_length(const Tensor& indices) {
  const std::optional<int64_t> length = indices.extent(-1).as_integer();
  if (!length) fail(ErrorCode::kUnsupported, "the last extent of the indices must be static");
  return *length;
}

}  // namespace

Expr as_position(const Expr& element) {
  if (is_float(element.type()) || element.type() == ElementType::kBool) {
    reject("indices must be integers, not {}", name_of(element.type()));
  }
  return cast(ElementType::kI64, element);
}

Expr is_inside(const Tensor& x, Exprs index) {
  Expr inside = ir::boolean(true);
  for (int axis = 0; axis < x.rank(); ++axis) {
    inside = inside & is_within(index[axis], x.extent(axis));
  }
  return inside;
}

Tensor take(const Tensor& x, const Tensor& indices, int64_t axis) {
  const int along = x.axis(axis);
  const Expr known = sole_known_position(x, indices, along);
  const Shape shape = join(before(x.shape(), along), indices.shape(), from(x.shape(), along + 1));
  return x.builder().compute(shape, [&](const Index& i) {
    const Index inner(i.begin() + along, i.begin() + along + indices.rank());
    const Expr position = known ? known : indices(inner);
    Index source = join(before(i, along), {{position}}, from(i, along + indices.rank()));
    return known ? x(std::move(source)) : checked_load(x, std::move(source), along, 1);
  });
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis) {
  const int along = x.axis(axis);
  const auto require = [&](const Expr& condition) {
    x.builder().require(condition, "indices of shape {} do not fit {}",
                        {indices.shape(), x.shape()});
  };
  require(equal(indices.rank(), x.rank()));
  for (int other = 0; other < x.rank(); ++other) {
    if (other != along) require(less_equal(indices.extent(other), x.extent(other)));
  }
  return x.builder().compute(indices.shape(), [&](const Index& i) {
    return checked_load(x, with(i, along, indices(i)), along, 1);
  });
}

Tensor take_tuples(const Tensor& x, const Tensor& indices, int64_t batch_rank) {
  const auto require = [&](const Expr& condition) {
    x.builder().require(condition, "indices of shape {} do not fit {} with {} batch axes",
                        {indices.shape(), x.shape(), batch_rank});
  };
  const int64_t length = tuple_length(indices);
  const int outer = indices.rank() - 1;
  require(ir::boolean(batch_rank >= 0 && batch_rank <= outer && batch_rank + length <= x.rank()));
  for (int axis = 0; axis < batch_rank; ++axis) {
    require(equal(indices.extent(axis), x.extent(axis)));
  }
  const Shape shape = join(before(indices.shape(), outer), from(x.shape(), batch_rank + length));
  return x.builder().compute(shape, [&](const Index& i) {
    Index tuple;
    for (int n = 0; n < length; ++n) tuple.push_back(indices(join(before(i, outer), {{n}})));
    return checked_load(x, join(before(i, batch_rank), tuple, from(i, outer)), batch_rank, length);
  });
}

}  // namespace plait::compiler::compose
