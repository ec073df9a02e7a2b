#include "compiler/passes/shard.h"

#include <algorithm>
#include <map>

#include "compiler/codegen/contraction.h"
#include "compiler/ir/identity.h"
#include "compiler/passes/distribution.h"
#include "compiler/passes/index_range.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::Op;
using ir::ScalarOp;
using ir::ValueId;
using Device = std::optional<int>;
// A range for each axis.
using Box = std::vector<IndexRange>;

Box box_over(std::span<const Expr> shape) {
  Box box;
  for (const Expr& extent : shape) box.push_back({0, extent});
  return box;
}

ir::Shape shape_of_box(std::span<const IndexRange> box) {
  ir::Shape shape;
  for (const IndexRange& range : box) shape.push_back(range.count());
  return shape;
}

// The points of a box, from variables that count from its corner.
std::vector<Expr> points_of_box(const Box& box) {
  std::vector<Expr> points = ir::variables_over(shape_of_box(box));
  for (size_t axis = 0; axis < box.size(); ++axis) points[axis] = points[axis] + box[axis].begin;
  return points;
}

// A new value, which holds a box of an old one.
struct Holding {
  ValueId value = 0;
  Box box;
};

class Sharder {
 public:
  Sharder(ir::Function& function, int device_count)
      : function_(function),
        old_count_(static_cast<ValueId>(function.ops.size())),
        is_fixed_(fixed_values(function)),
        distributions_(distribute(function, device_count)),
        pieces_(function.ops.size()) {}

  void run() {
    for (ValueId value = 0; value < old_count_; ++value) {
      if (distributions_[value] && op(value).kind == ir::OpKind::kCompute && !is_fixed_[value]) {
        split(value);
      } else {
        Op whole = localised(op(value), /*is_piece=*/false);
        function_.ops[value] = std::move(whole);
        order_.push_back(value);
      }
    }
    for (ir::Output& output : function_.outputs) {
      if (pieces_[output.value].empty()) continue;
      const int device = distribution(output.value).devices[0];
      output.value = assemble(output.value, box_over(op(output.value).type.shape), device).value;
    }
    function_.reorder(order_);
    function_.tidy();
  }

 private:
  const Op& op(ValueId value) const { return function_.ops[value]; }
  const Distribution& distribution(ValueId value) const { return distributions_[value].value(); }
  bool is_partial(ValueId value) const {
    return std::ranges::any_of(distribution(value).cuts, [&](const Distribution::Cut& cut) {
      return cut.axis >= op(value).type.rank();
    });
  }

  // Unless there already is one that does the same.
  ValueId add(Op made) {
    const auto [entry, is_new] = added_.emplace(ir::key_of(made), 0);
    if (is_new) entry->second = order_.emplace_back(function_.add(std::move(made)));
    return entry->second;
  }

  Expr read(const Holding& holding, std::vector<Expr> indices) const {
    for (size_t axis = 0; axis < indices.size(); ++axis)
      indices[axis] = indices[axis] - holding.box[axis].begin;
    return function_.load(holding.value, std::move(indices));
  }

  void split(ValueId value) {
    const Op whole = op(value);
    const Distribution& grid = distribution(value);
    const auto rank = static_cast<size_t>(whole.type.rank());
    for (int number = 0; number < std::ssize(grid.devices); ++number) {
      Box box = box_over(whole.type.shape);
      if (whole.reduction)
        std::ranges::copy(box_over(whole.reduction->extents), std::back_inserter(box));
      const std::vector<int> coordinates = grid.coordinates_of(number);
      for (size_t index = 0; index < grid.cuts.size(); ++index) {
        const auto& [count, axis, bounds] = grid.cuts[index];
        if (axis) box[*axis] = {bounds[coordinates[index]], bounds[coordinates[index] + 1]};
      }
      Op piece = whole;
      piece.device = grid.devices[number];
      piece.type.shape = shape_of_box(std::span(box).first(rank));
      if (piece.reduction) {
        piece.reduction->extents = shape_of_box(std::span(box).subspan(rank));
        if (is_partial(value)) {
          piece.type.element = piece.reduction->term.type();
          piece.body = ir::accumulator(piece.type.element);
        }
      }
      const std::vector<Expr> points = points_of_box(box);
      piece.transform([&](const Expr& expr) { return substitute(expr, points); });
      box.resize(rank);
      const ValueId made = add(localised(std::move(piece), /*is_piece=*/true));
      pieces_[value].push_back({made, std::move(box)});
    }
  }

  // `reader`, with its loads of old values led to what its device can have of them.
  Op localised(Op reader, bool is_piece) {
    std::map<ValueId, std::vector<Expr>> loads;
    for (const Expr& load : reader.loads()) {
      if (load.id() < old_count_) loads[load.id()].push_back(load);
    }
    std::map<ValueId, Holding> holdings;
    for (const auto& [source, of_source] : loads) {
      if (pieces_[source].empty() && !is_piece) continue;
      // An update's destination is named by a load whose indices mean nothing.
      holdings[source] = reader.update
                             ? assemble(source, box_over(op(source).type.shape), reader.device)
                             : fetch(source, of_source, reader.device);
    }
    if (holdings.empty()) return reader;
    reader.transform([&](const Expr& expr) {
      return rewrite(expr, ScalarOp::kLoad, [&](const Expr& load) {
        const auto holding = holdings.find(load.id());
        return holding == holdings.end() ? load : read(holding->second, load.operands());
      });
    });
    return reader;
  }

  Holding fetch(ValueId source, std::span<const Expr> loads, const Device& device) {
    const Box whole = box_over(op(source).type.shape);
    for (const Holding& piece : pieces_[source]) {
      const bool is_near = !device || op(piece.value).device == device;
      if (is_near && !is_partial(source) && holds_all(piece.box, whole, loads)) return piece;
    }
    Box box;
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      std::vector<Expr> indices;
      for (const Expr& load : loads) indices.push_back(load.operand(axis));
      box.push_back(range_of(indices, whole[axis].end));
    }
    if (!pieces_[source].empty()) return assemble(source, box, device);
    if (!is_fixed_[source])
      return op(source).device ? cut_out({source, whole}, box, device) : Holding{source, whole};
    // What is stored cannot depend on a dimension.
    for (size_t axis = 0; axis < box.size(); ++axis) {
      if (!box[axis].begin.as_integer() || !box[axis].end.as_integer()) box[axis] = whole[axis];
    }
    return cut_out({source, whole}, box, device);
  }

  // A load is in bounds wherever it is evaluated, so the ends of an axis need no proof.
  static bool holds_all(const Box& box, const Box& whole, std::span<const Expr> loads) {
    return std::ranges::all_of(loads, [&](const Expr& load) {
      for (size_t axis = 0; axis < box.size(); ++axis) {
        const Expr& index = load.operand(axis);
        const auto& [begin, end] = box[axis];
        if (begin != whole[axis].begin && !is_true(less_equal(begin, index))) return false;
        if (end != whole[axis].end && !is_true(less(index, end))) return false;
      }
      return true;
    });
  }

  // No more than `box` of it, if that saves sending or storing the rest.
  Holding cut_out(const Holding& from, const Box& box, const Device& device) {
    const Op& source = op(from.value);
    const bool saves = typical_count(shape_of_box(box)) < typical_count(source.type.shape);
    if (!saves || (source.device && source.device == device)) return from;
    return {add({.name = source.name,
                 .sources = source.sources,
                 .type = {source.type.element, shape_of_box(box)},
                 .body = read(from, points_of_box(box)),
                 .device = source.device}),
            box};
  }

  // Exactly `box` of a value that is in pieces.
  Holding assemble(ValueId source, const Box& box, const Device& device) {
    const Distribution& grid = distribution(source);
    // Of several copies, the reader takes those that are in line with its own place in the grid.
    const auto home = std::ranges::find(grid.devices, device) - grid.devices.begin();
    std::vector<int> coordinates =
        grid.coordinates_of(static_cast<int>(home % std::ssize(grid.devices)));
    const Holding& nearest = pieces_[source][grid.piece_at(coordinates)];
    if (nearest.box == box && !is_partial(source)) return nearest;

    const Op whole = op(source);
    Op made = {.name = whole.name,
               .sources = whole.sources,
               .type = {whole.type.element, shape_of_box(box)},
               .body = element(source, box, device, coordinates, 0),
               .device = device};
    made.sources.emplace_back(is_partial(source) ? "reducing shards" : "joining shards");
    if (is_partial(source)) {
      made.body = rewrite(substitute(whole.body, points_of_box(box)), ScalarOp::kAccumulator,
                          [total = made.body](const Expr&) { return total; });
    }
    return {add(localised(std::move(made), /*is_piece=*/true)), box};
  }

  // At each point of `box`, from the pieces whose first `level` coordinates are those given.
  Expr element(ValueId source, const Box& box, const Device& device, std::vector<int> coordinates,
               size_t level) {
    const Distribution& grid = distribution(source);
    const std::vector<Expr> points = points_of_box(box);
    if (level == grid.cuts.size()) {
      const Holding& piece = pieces_[source][grid.piece_at(coordinates)];
      Box part;
      for (size_t axis = 0; axis < box.size(); ++axis) {
        const bool is_uncut = piece.box[axis] == IndexRange{0, op(source).type.shape[axis]};
        part.push_back(is_uncut ? box[axis] : intersect(box[axis], piece.box[axis]));
      }
      return read(cut_out(piece, part, device), points);
    }
    const auto& [count, axis, bounds] = grid.cuts[level];
    if (!axis) return element(source, box, device, coordinates, level + 1);
    const auto from = [&](int number) {
      coordinates[level] = number;
      return element(source, box, device, coordinates, level + 1);
    };
    if (*axis >= box.size()) {
      // In one order on every device, so that all get the same bits.
      const ScalarOp combine = scalar_op_of(op(source).reduction.value().combiner);
      Expr total = from(0);
      for (int number = 1; number < count; ++number)
        total = ir::apply(combine, {total, from(number)});
      return total;
    }
    const Expr& point = points[*axis];
    const std::function<Expr(int, int)> among = [&, &bounds = bounds](int first, int end) {
      if (end - first == 1) return from(first);
      const int middle = (first + end) / 2;
      const Expr is_before = less(point, bounds[middle]);
      if (is_true(is_before)) return among(first, middle);
      if (is_false(is_before)) return among(middle, end);
      const Expr before = among(first, middle);
      return if_else(is_before, before, among(middle, end));
    };
    return among(0, count);
  }

  ir::Function& function_;
  const ValueId old_count_;
  const std::vector<bool> is_fixed_;
  const std::vector<std::optional<Distribution>> distributions_;
  // Of each old value that was split, by their numbers in its grid.
  std::vector<std::vector<Holding>> pieces_;
  std::unordered_map<std::string, ValueId> added_;
  std::vector<ValueId> order_;
};

}  // namespace

void shard(ir::Function& function, int device_count) {
  const auto is_sharded = [](const Op& op) { return op.sharding.has_value(); };
  if (std::ranges::none_of(function.ops, is_sharded)) return;
  if (device_count > 1) Sharder(function, device_count).run();
  for (Op& op : function.ops) op.sharding.reset();
}

}  // namespace plait::compiler
