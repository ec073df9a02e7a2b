// The ops of linalg that are not structured.
#include <algorithm>
#include <numeric>

#include "compiler/import/compose/reductions.h"
#include "compiler/import/mlir/translator.h"

namespace plait::compiler::mlir {
namespace {

// How linalg.pack and linalg.unpack cut a plain tensor into tiles.
class Tiling {
 public:
  Tiling(Translator& t, const Operation& op, Shape plain)
      : plain_(std::move(plain)),
        tiled_axes_(integers_of(op, "inner_dims_pos")),
        order_(integers_of(op, "outer_dims_perm")),
        tile_(plain_.size(), 1) {
    const std::vector<int64_t> stated = integers_of(op, "static_inner_tiles");
    ValueIds dynamic = ValueIds(op.operands).last(std::ranges::count(stated, kDynamic));
    has_padding_ = op.operands.size() > 2 + dynamic.size();
    const Shape sizes = t.shape(stated, dynamic);
    for (size_t n = 0; n < sizes.size(); ++n) {
      t.builder.require(less(0, sizes[n]), "a tile of {} is empty", {sizes});
      tile_[tiled_axes_[n]] = sizes[n];
    }
    if (order_.empty()) {
      order_.resize(plain_.size());
      std::iota(order_.begin(), order_.end(), 0);
    }
  }

  bool has_padding() const { return has_padding_; }

  Shape packed_shape() const {
    Shape shape;
    for (const int64_t axis : order_) shape.push_back(ceil_div(plain_[axis], tile_[axis]));
    for (const int64_t axis : tiled_axes_) shape.push_back(tile_[axis]);
    return shape;
  }

  Index packed_index(const Index& i) const {
    Index index;
    for (const int64_t axis : order_) index.push_back(floor_div(i[axis], tile_[axis]));
    for (const int64_t axis : tiled_axes_) index.push_back(mod(i[axis], tile_[axis]));
    return index;
  }

  Index plain_index(const Index& i) const {
    Index index(plain_.size());
    auto next = i.begin();
    for (const int64_t axis : order_) index[axis] = *next++ * tile_[axis];
    for (const int64_t axis : tiled_axes_) index[axis] = index[axis] + *next++;
    return index;
  }

  Expr divides_evenly() const {
    Expr even = ir::boolean(true);
    for (const int64_t axis : tiled_axes_) even = even & equal(mod(plain_[axis], tile_[axis]), 0);
    return even;
  }

 private:
  Shape plain_;
  std::vector<int64_t> tiled_axes_;
  std::vector<int64_t> order_;
  Shape tile_;
  bool has_padding_ = false;
};

Results pack_tiles(Translator& t, const Operation& op) {
  const Tensor& x = t.tensor(op.operands[0]);
  const Tiling tiling(t, op, x.shape());
  const Shape& shape = t.tensor(op.operands[1]).shape();
  if (!tiling.has_padding()) {
    t.builder.require(tiling.divides_evenly(),
                      "the tiles do not divide {}, and there is no padding value", {x.shape()});
    return {t.builder.compute(t.agree(tiling.packed_shape(), shape),
                              [&](const Index& i) { return x(tiling.plain_index(i)); })};
  }
  return {t.builder.compute(t.agree(tiling.packed_shape(), shape), [&](const Index& i) {
    const Index index = tiling.plain_index(i);
    Expr inside = ir::boolean(true);
    for (int axis = 0; axis < x.rank(); ++axis) inside = inside & less(index[axis], x.extent(axis));
    return if_else(inside, x(index), t.scalar(op.operands[2]));
  })};
}

Results unpack_tiles(Translator& t, const Operation& op) {
  const Tensor& x = t.tensor(op.operands[0]);
  const Shape& shape = t.tensor(op.operands[1]).shape();
  const Tiling tiling(t, op, shape);
  t.agree(x.shape(), tiling.packed_shape());
  return {t.builder.compute(shape, [&](const Index& i) { return x(tiling.packed_index(i)); })};
}

}  // namespace

void add_linalg_rules(Rules& rules) {
  rules["linalg.index"] = [](Translator& t, const Operation& op) -> Results {
    return {t.point().at(attribute_of(op, "dim").number)};
  };
  rules["linalg.softmax"] = [](Translator& t, const Operation& op) -> Results {
    const Tensor& x = t.tensor(op.operands[0]);
    t.agree(x.shape(), t.tensor(op.operands[1]).shape());
    if (op.results.empty()) return {};
    return {softmax(x, {attribute_of(op, "dimension").number})};
  };
  rules["linalg.pack"] = pack_tiles;
  rules["linalg.unpack"] = unpack_tiles;
}

}  // namespace plait::compiler::mlir
