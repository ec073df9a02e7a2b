// The tensor dialect.
#include <algorithm>

#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/gather.h"
#include "compiler/import/compose/updates.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/mlir/translator.h"
#include "compiler/ir/text.h"

namespace plait::compiler::mlir {
namespace {

using compose::is_within;

ValueIds operands_from(const Operation& op, size_t first) {
  return ValueIds(op.operands).subspan(first);
}

const Type& result_type(const Translator& t, const Operation& op) {
  return t.source.type_of(op.results[0]);
}

// For ops that take an operand for each `?` of their result.
Shape result_shape(Translator& t, const Operation& op, size_t first_extent) {
  ValueIds extents = operands_from(op, first_extent);
  return t.shape(result_type(t, op).shape, extents);
}

Expr load_on_device(const Tensor& x, const Index& index) {
  return x.builder().checked(is_inside(x, index), x(index),
                             "an index is out of range for " + ir::to_string(x.shape()));
}

Index index_on_host(Translator& t, const Tensor& x, ValueIds operands) {
  Index index;
  for (const ValueId operand : operands) index.push_back(t.dimension(t.scalar(operand)));
  t.builder.require(is_inside(x, index), "index {} is out of range for {}", {index, x.shape()});
  return index;
}

Results extract(Translator& t, const Operation& op) {
  const Tensor& x = t.tensor(op.operands[0]);
  const ValueIds index = operands_from(op, 1);
  return {t.is_in_kernel() ? load_on_device(x, t.scalars(index)) : x(index_on_host(t, x, index))};
}

Results insert(Translator& t, const Operation& op) {
  const Tensor& x = t.tensor(op.operands[1]);
  const Index index = index_on_host(t, x, operands_from(op, 2));
  return {update(x, {}, {}, [&](const Index&, const Index&) {
    return compose::Write{index, t.scalar(op.operands[0])};
  })};
}

Results dim(Translator& t, const Operation& op) {
  const Tensor& x = t.tensor(op.operands[0]);
  if (x.rank() == 0) reject("the tensor has no axes");
  const Expr& given = t.scalar(op.operands[1]);
  const Expr axis = t.is_in_kernel() ? given : t.dimension(given);
  return {t.checked(is_within(axis, x.rank()), compose::choose(axis, x.shape()),
                    "the axis is out of range")};
}

// A strided part of a tensor, which is required to lie within it.
class Window {
 public:
  Window(Translator& t, const Operation& op, const Tensor& whole, const Type& part,
         ValueIds operands) {
    const std::vector<int64_t> stated = integers_of(op, "static_sizes");
    offsets_ = t.mixed(integers_of(op, "static_offsets"), operands);
    const Shape sizes = t.shape(stated, operands);
    strides_ = t.mixed(integers_of(op, "static_strides"), operands);
    Expr inside = ir::boolean(true);
    for (int axis = 0; axis < whole.rank(); ++axis) {
      inside = inside & fits(offsets_[axis], sizes[axis], strides_[axis], whole.extent(axis));
      // The part's type may leave out axes of extent 1.
      if (shape_.size() < part.shape.size() && part.shape[shape_.size()] == stated[axis]) {
        axes_.push_back(axis);
        shape_.push_back(sizes[axis]);
      }
    }
    t.builder.require(inside, "the slice at {} of sizes {} and strides {} is out of range for {}",
                      {offsets_, sizes, strides_, whole.shape()});
  }

  const Shape& shape() const { return shape_; }

  Index at(const Index& i) const {
    Index index = offsets_;
    for (size_t n = 0; n < i.size(); ++n) {
      index[axes_[n]] = index[axes_[n]] + i[n] * strides_[axes_[n]];
    }
    return index;
  }

  // Whether two points may be the same element.
  bool may_repeat() const {
    return std::ranges::any_of(axes_,
                               [&](int axis) { return !is_false(equal(strides_[axis], 0)); });
  }

 private:
  static Expr fits(const Expr& offset, const Expr& size, const Expr& stride, const Expr& extent) {
    // A longer stride could make the last position wrap around.
    const Expr is_short = equal(size, 1) | (less_equal(-ir::kDefaultMaxExtent, stride) &
                                            less_equal(stride, ir::kDefaultMaxExtent));
    return equal(size, 0) |
           (is_short & is_within(offset, extent) & is_within(offset + (size - 1) * stride, extent));
  }

  Index offsets_;
  Index strides_;
  Shape shape_;
  std::vector<int> axes_;
};

Results extract_slice(Translator& t, const Operation& op) {
  const Tensor& x = t.tensor(op.operands[0]);
  const Window window(t, op, x, result_type(t, op), operands_from(op, 1));
  return {t.builder.compute(window.shape(), [&](const Index& i) { return x(window.at(i)); })};
}

// The product of the extents in each group of the op's reassociation.
Shape collapsed(const Operation& op, const Shape& shape) {
  Shape products;
  for (const Attribute& group : attribute_of(op, "reassociation").items) {
    Expr& product = products.emplace_back(1);
    for (const Attribute& axis : group.items) product = product * shape[axis.number];
  }
  return products;
}

Results collapse_shape(Translator& t, const Operation& op) {
  const Tensor& x = t.tensor(op.operands[0]);
  return {reshape(x, collapsed(op, x.shape()))};
}

Results expand_shape(Translator& t, const Operation& op) {
  const Tensor& x = t.tensor(op.operands[0]);
  ValueIds extents = operands_from(op, 1);
  const Shape shape = t.shape(integers_of(op, "static_output_shape"), extents);
  const Shape products = collapsed(op, shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    t.builder.require(equal(products[axis], x.extent(axis)), "cannot expand {} to {}",
                      {x.shape(), shape});
  }
  return {reshape(x, shape)};
}

Results reshape_to_tensor(Translator& t, const Operation& op) {
  const Tensor& extents = t.tensor(op.operands[1]);
  Shape shape;
  for (const int64_t stated : result_type(t, op).shape) {
    const Expr given = t.extent(extents({shape.size()}));
    shape.push_back(stated == kDynamic ? given : t.agree({given}, {stated})[0]);
  }
  return {reshape(t.tensor(op.operands[0]), shape)};
}

Results from_elements(Translator& t, const Operation& op) {
  const Shape shape = result_shape(t, op, op.operands.size());
  const ElementType type = element_of(result_type(t, op));
  return {reshape(vector_of(t.builder, type, t.scalars(op.operands)), shape)};
}

Results pad(Translator& t, const Operation& op) {
  const Tensor& x = t.tensor(op.operands[0]);
  ValueIds margins = operands_from(op, 1);
  const Shape low = t.shape(integers_of(op, "static_low"), margins);
  Shape shape = t.shape(integers_of(op, "static_high"), margins);
  for (int axis = 0; axis < x.rank(); ++axis)
    shape[axis] = low[axis] + x.extent(axis) + shape[axis];
  return {t.builder.compute(shape, [&](const Index& i) {
    Index inner;
    for (int axis = 0; axis < x.rank(); ++axis) inner.push_back(i[axis] - low[axis]);
    return if_else(is_inside(x, inner), x(inner), t.evaluate(op.regions[0], i)[0]);
  })};
}

Results concat(Translator& t, const Operation& op) {
  std::vector<Tensor> parts;
  for (const ValueId operand : op.operands) parts.push_back(t.tensor(operand));
  return {compose::concatenate(parts, attribute_of(op, "dim").number)};
}

// How tensor.gather and tensor.scatter pair slices of `whole` with the tuples of `indices`.
struct Tuples {
  const Tensor& whole;
  const Tensor& indices;
  std::vector<int64_t> axes;
  // Of the tensor of slices, which may keep the indexed axes with an extent of 1.
  size_t rank;

  Exprs tuples() const { return compose::before(indices.shape(), indices.rank() - 1); }
  bool keeps_axes() const { return rank == tuples().size() + whole.rank(); }

  Shape slice() const {
    Shape shape;
    for (int axis = 0; axis < whole.rank(); ++axis) {
      const bool is_indexed = std::ranges::count(axes, axis) > 0;
      if (!is_indexed || keeps_axes()) shape.push_back(is_indexed ? 1 : whole.extent(axis));
    }
    return shape;
  }

  Index at(Exprs tuple, Exprs within) const {
    Index index(within.begin(), within.end());
    for (size_t n = 0; n < axes.size(); ++n) {
      if (!keeps_axes()) index.emplace(index.begin() + axes[n]);
      index[axes[n]] = cast(ElementType::kI64, indices(compose::join(tuple, {{n}})));
    }
    return index;
  }
};

Results gather(Translator& t, const Operation& op) {
  const Tuples how = {t.tensor(op.operands[0]), t.tensor(op.operands[1]),
                      integers_of(op, "gather_dims"), result_type(t, op).shape.size()};
  const size_t split = how.tuples().size();
  return {t.builder.compute(compose::join(how.tuples(), how.slice()), [&](const Index& i) {
    return load_on_device(how.whole, how.at(compose::before(i, split), compose::from(i, split)));
  })};
}

Results scatter(Translator& t, const Operation& op) {
  const Tensor& slices = t.tensor(op.operands[0]);
  const Tuples how = {t.tensor(op.operands[1]), t.tensor(op.operands[2]),
                      integers_of(op, "scatter_dims"), slices.shape().size()};
  t.agree(slices.shape(), compose::join(how.tuples(), how.slice()));
  const auto write = [&](const Index& within, const Index& tuple) {
    return compose::Write{how.at(tuple, within), slices(compose::join(tuple, within))};
  };
  return {update(how.whole, how.slice(), compose::join(how.tuples(), {}), write)};
}

}  // namespace

Tensor insert_slice(Translator& t, const Operation& op, const Tensor& destination) {
  const Tensor& part = t.tensor(op.operands[0]);
  const Window window(t, op, destination, t.source.type_of(op.operands[0]), operands_from(op, 2));
  const Shape shape = t.agree(part.shape(), window.shape());
  const bool is_serial = window.may_repeat();
  const auto write = [&](const Index& parallel, const Index& serial) {
    const Index& i = is_serial ? serial : parallel;
    return compose::Write{window.at(i), part(i)};
  };
  return is_serial ? update(destination, {}, shape, write) : update(destination, shape, {}, write);
}

void add_tensor_rules(Rules& rules) {
  rules["tensor.cast"] = [](Translator& t, const Operation& op) { return t.values(op.operands); };
  rules["tensor.collapse_shape"] = collapse_shape;
  rules["tensor.concat"] = concat;
  rules["tensor.dim"] = dim;
  rules["tensor.empty"] = [](Translator& t, const Operation& op) -> Results {
    return {full(t.builder, result_shape(t, op, 0), ir::number(element_of(result_type(t, op)), 0))};
  };
  rules["tensor.expand_shape"] = expand_shape;
  rules["tensor.extract"] = extract;
  rules["tensor.extract_slice"] = extract_slice;
  rules["tensor.from_elements"] = from_elements;
  rules["tensor.gather"] = gather;
  rules["tensor.generate"] = [](Translator& t, const Operation& op) -> Results {
    return {t.builder.compute(result_shape(t, op, 0),
                              [&](const Index& i) { return t.evaluate(op.regions[0], i)[0]; })};
  };
  rules["tensor.insert"] = insert;
  rules["tensor.insert_slice"] = [](Translator& t, const Operation& op) -> Results {
    return {insert_slice(t, op, t.tensor(op.operands[1]))};
  };
  rules["tensor.pad"] = pad;
  rules["tensor.rank"] = [](Translator& t, const Operation& op) -> Results {
    return {Expr(t.tensor(op.operands[0]).rank())};
  };
  rules["tensor.reshape"] = reshape_to_tensor;
  rules["tensor.scatter"] = scatter;
  rules["tensor.splat"] = [](Translator& t, const Operation& op) -> Results {
    return {full(t.builder, result_shape(t, op, 1), t.scalar(op.operands[0]))};
  };
}

}  // namespace plait::compiler::mlir
