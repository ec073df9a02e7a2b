#include "compiler/import/compose/updates.h"

#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/gather.h"
#include "compiler/ir/text.h"
#include "compiler/ir/update.h"

namespace plait::compiler::compose {
namespace {

constexpr size_t kMostCorners = 8;
// A longer scan goes in blocks, of at least this length and at most this number.
constexpr int64_t kScanBlock = 1024;
constexpr int64_t kMostScanBlocks = 16384;

// An index that is linear in a variable is in range if it is at both ends. A check on those is the
// same for all lanes of a vector.
Expr stays_within(const Expr& index, const Expr& extent, const Index& parallel,
                  const Expr& condition) {
  std::vector<Expr> corners = {index};
  for (const Expr& axis : parallel) {
    if (!axis.is(ir::ScalarOp::kVariable) || corners.size() == kMostCorners) continue;
    const int id = axis.id();
    if (!index.uses(id) || condition.uses(id) || !stride_along(index, id)) continue;
    for (const Expr& corner : std::exchange(corners, {})) {
      corners.push_back(substitute(corner, id, 0));
      corners.push_back(substitute(corner, id, axis.operand(0) - 1));
    }
  }
  Expr inside = ir::boolean(true);
  for (const Expr& corner : corners) inside = inside & is_within(corner, extent);
  return inside;
}

Write scattered(const Tensor& x, Index index, const Expr& value,
                std::optional<ir::Combiner> combiner) {
  if (!combiner) return {std::move(index), value};
  ir::ScalarOp op = scalar_op_of(*combiner);
  if (x.element() == ElementType::kBool && op == ir::ScalarOp::kAdd) op = ir::ScalarOp::kOr;
  if (x.element() == ElementType::kBool && op == ir::ScalarOp::kMul) op = ir::ScalarOp::kAnd;
  return {index, ir::apply(op, {current(x, index), value})};
}

// Steps count along an axis in the scan's direction.
struct Scan {
  int axis;
  bool reverse;
  const std::function<Expr(const Expr&, const Expr&)>& combine;

  // This is its own inverse.
  Expr position(const Tensor& x, const Expr& step) const {
    return reverse ? x.extent(axis) - 1 - step : step;
  }

  // Scans each of `blocks` runs of `length` steps by itself. The last may be cut short.
  Tensor within_blocks(const Tensor& x, const Expr& blocks, const Expr& length) const {
    const Shape serial = {max(min(length, x.extent(axis)) - 1, 0)};
    return update(x, with(x.shape(), axis, blocks), serial, [&](const Index& i, const Index& k) {
      const Expr step = i[axis] * length + k[0] + 1;
      const Index here = with(i, axis, position(x, step));
      return Write{here,
                   combine(current(x, with(i, axis, position(x, step - 1))), current(x, here)),
                   blocks == 1 ? ir::boolean(true) : less(step, x.extent(axis))};
    });
  }

  Tensor whole(const Tensor& x) const { return within_blocks(x, 1, x.extent(axis)); }
};

}  // namespace

Tensor update(const Tensor& x, Shape parallel, Shape serial,
              const std::function<Write(const Index&, const Index&)>& write) {
  if (parallel.size() + serial.size() > ir::kMaxAxes) {
    fail(ErrorCode::kResourceExhausted, "an update has at most {} axes", ir::kMaxAxes);
  }
  const Index point = ir::variables_over(parallel);
  auto [index, value, condition] =
      write(point, ir::variables_over(serial, static_cast<int>(parallel.size())));
  PLAIT_ASSERT(std::ssize(index) == x.rank());
  if (value.type() != x.element()) {
    reject("cannot write {} into a tensor of {}", name_of(value.type()), name_of(x.element()));
  }
  Expr inside = ir::boolean(true);
  for (int axis = 0; axis < x.rank(); ++axis) {
    inside = inside & stays_within(index[axis], x.extent(axis), point, condition);
  }
  const Expr checked = x.builder().checked(
      inside, ir::boolean(true), "an index is out of range for " + ir::to_string(x.shape()));
  const ir::TensorType type = {x.element(), x.shape()};
  return x.builder().add(
      {.kind = ir::OpKind::kUpdate,
       .type = type,
       .body = value,
       .update = ir::Update{whole_of(x.id(), type), std::move(parallel), std::move(serial),
                            if_else(condition, checked, ir::boolean(false)), std::move(index)}});
}

Tensor update_slice(const Tensor& x, const Tensor& part, Exprs starts, Exprs steps) {
  x.builder().require(equal(part.rank(), x.rank()), "the update {} does not fit {}",
                      {part.shape(), x.shape()});
  PLAIT_ASSERT(std::ssize(starts) == x.rank() && (steps.empty() || steps.size() == starts.size()));
  return update(x, part.shape(), {}, [&](const Index& i, const Index&) {
    Index target;
    for (int axis = 0; axis < x.rank(); ++axis) {
      target.push_back(starts[axis] + i[axis] * (steps.empty() ? 1 : steps[axis]));
    }
    return Write{target, part(i)};
  });
}

Tensor scatter_along_axis(const Tensor& x, const Tensor& indices, const Tensor& values,
                          int64_t axis, std::optional<ir::Combiner> combiner) {
  const int along = x.axis(axis);
  const auto require = [&](const Expr& condition) {
    x.builder().require(condition, "indices of shape {} and updates of shape {} do not fit {}",
                        {indices.shape(), values.shape(), x.shape()});
  };
  check_same_element(x, values);
  require(ir::boolean(indices.rank() == x.rank() && values.rank() == x.rank()));
  for (int other = 0; other < x.rank(); ++other) {
    require(less_equal(indices.extent(other), values.extent(other)));
    if (other != along) require(less_equal(indices.extent(other), x.extent(other)));
  }
  const auto write = [&](const Index& others, const Index& step) {
    const Index i = with_new(others, along, step[0]);
    const Expr position = wrap_negative(as_position(indices(i)), x.extent(along));
    return scattered(x, with(i, along, position), values(i), combiner);
  };
  return update(x, without(indices.shape(), along), {indices.extent(along)}, write);
}

Tensor scatter_tuples(const Tensor& x, const Tensor& indices, const Tensor& values,
                      std::optional<ir::Combiner> combiner) {
  const auto require = [&](const Expr& condition) {
    x.builder().require(condition, "indices of shape {} and updates of shape {} do not fit {}",
                        {indices.shape(), values.shape(), x.shape()});
  };
  check_same_element(x, values);
  const int64_t length = x.rank() + indices.rank() - 1 - values.rank();
  require(ir::boolean(0 <= length && length <= x.rank()) & equal(indices.extent(-1), length));
  const Shape tuples = without(indices.shape(), indices.rank() - 1);
  const Shape slice = join(from(x.shape(), length), {});
  const Shape expected = join(tuples, slice);

  for (int axis = 0; axis < values.rank(); ++axis) {
    require(equal(values.extent(axis), expected[axis]));
  }
  return update(x, slice, tuples, [&](const Index& within, const Index& which) {
    Index tuple;
    for (int n = 0; n < length; ++n) {
      tuple.push_back(wrap_negative(as_position(indices(join(which, {{n}}))), x.extent(n)));
    }
    return scattered(x, join(tuple, within), values(join(which, within)), combiner);
  });
}

// Blocks give a long scan more threads, and sums of floats a smaller error.
Tensor scan(const Tensor& x, int64_t axis,
            const std::function<Expr(const Expr&, const Expr&)>& combine, bool reverse) {
  const int along = x.axis(axis);
  const Scan scanning = {along, reverse, combine};
  const Expr& extent = x.extent(along);
  if (extent.interval().max <= 4 * kScanBlock) return scanning.whole(x);

  const Expr length = max(ceil_div(extent, kMostScanBlocks), kScanBlock);
  const Expr blocks = ceil_div(extent, length);
  const Tensor partial = scanning.within_blocks(x, blocks, length);
  const Tensor totals =
      x.builder().compute(with(x.shape(), along, max(blocks - 1, 0)), [&](const Index& i) {
        return partial(with(i, along, scanning.position(x, (i[along] + 1) * length - 1)));
      });
  const Tensor carries = Scan{along, false, combine}.whole(totals);
  // Block b + 1 takes carry b.
  const Shape points = with_new(totals.shape(), along + 1, length);
  return update(partial, points, {}, [&](const Index& point, const Index&) {
    const Index i = without(point, along + 1);
    const Expr step = (i[along] + 1) * length + point[along + 1];
    const Index here = with(i, along, scanning.position(x, step));
    return Write{here, combine(carries(i), current(x, here)), less(step, extent)};
  });
}

}  // namespace plait::compiler::compose
