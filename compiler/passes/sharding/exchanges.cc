#include "compiler/passes/sharding/exchanges.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/identity.h"
#include "compiler/passes/sharding/collectives.h"

namespace plait::compiler {

using ir::Expr;
using ir::Op;
using ir::ScalarOp;
using ir::ValueId;

namespace {

// Of several copies, a reader takes those that are in line with its own place in the grid.
int home_in(const Distribution& grid, const Exchanges::Device& device) {
  const auto place = std::ranges::find(grid.devices, device) - grid.devices.begin();
  return static_cast<int>(place % std::ssize(grid.devices));
}

}  // namespace

bool Exchanges::is_partial(ValueId value) const {
  return std::ranges::any_of(distribution(value).cuts, [&](const Distribution::Cut& cut) {
    return cut.axis >= op(value).type.rank();
  });
}

ValueId Exchanges::add(Op made) {
  const auto [entry, is_new] = added_.emplace(ir::key_of(made), 0);
  if (is_new) entry->second = order_.emplace_back(function_.add(std::move(made)));
  return entry->second;
}

Expr Exchanges::read(const Holding& holding, std::vector<Expr> indices) const {
  for (size_t axis = 0; axis < indices.size(); ++axis)
    indices[axis] = indices[axis] - holding.box[axis].begin;
  return function_.load(holding.value, std::move(indices));
}

Holding Exchanges::cut_out(const Holding& from, const Box& box, const Device& device) {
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

Holding Exchanges::assemble(ValueId source, const Box& box, const Device& device) {
  const Holding& nearest = pieces_[source][home_in(distribution(source), device)];
  if (nearest.box == box && !is_partial(source)) return nearest;
  std::vector<Holding>& promised = promised_[source][device];
  const auto known = std::ranges::find(promised, box, &Holding::box);
  if (known != promised.end()) return *known;
  order_.push_back(
      function_.add({.type = {op(source).type.element, shape_of_box(box)}, .device = device}));
  return promised.emplace_back(order_.back(), box);
}

Op Exchanges::completed(ValueId source, const Box& box, const Device& device, Expr element,
                        bool is_total) {
  const Op& whole = op(source);
  if (is_total) {
    element = rewrite(substitute(whole.body, points_of_box(box)), ScalarOp::kAccumulator,
                      [total = element](const Expr&) { return total; });
  }
  return localise_({.name = whole.name,
                    .sources = whole.sources,
                    .type = {whole.type.element, shape_of_box(box)},
                    .body = std::move(element),
                    .device = device});
}

void Exchanges::serve(ValueId source) {
  Spread spread = {distribution(source), pieces_[source]};
  bool is_summed = !is_partial(source);
  const Op whole = op(source);
  while (exchange_collectively(function_, *this, whole, promised_[source], spread)) {
    if (std::exchange(is_summed, true) || whole.body.is(ScalarOp::kAccumulator)) continue;
    for (auto& [value, box] : spread.pieces) {
      value = add(completed(source, box, op(value).device, read({value, box}, points_of_box(box)),
                            /*is_total=*/true));
    }
  }
  for (const auto& [device, promised] : promised_[source]) {
    const int home = home_in(spread.grid, device);
    const Holding& nearest = spread.pieces[home];
    for (const auto& [value, box] : promised) {
      if (is_summed && nearest.box == box) {
        stand_ins_[value] = nearest.value;
        continue;
      }
      const bool is_at_hand = is_summed && op(nearest.value).device == device &&
                              std::ranges::equal(nearest.box, box, encloses);
      const Expr found =
          is_at_hand ? read(nearest, points_of_box(box))
                     : element(source, spread, box, device, spread.grid.coordinates_of(home), 0);
      Op made = completed(source, box, device, found, /*is_total=*/!is_summed);
      made.sources.emplace_back(is_summed ? "joining shards" : "reducing shards");
      function_.ops[value] = std::move(made);
    }
  }
}

void Exchanges::finish() {
  // Completing a reduction may read earlier values.
  for (auto source = static_cast<ValueId>(promised_.size()); source-- > 0;) {
    if (!promised_[source].empty()) serve(source);
  }
  const auto renamed = [&](ValueId value) {
    const auto found = stand_ins_.find(value);
    return found == stand_ins_.end() ? value : found->second;
  };
  for (ir::Output& output : function_.outputs) output.value = renamed(output.value);

  std::vector<ValueId> order;
  std::vector<bool> is_listed(function_.ops.size());
  const std::function<ValueId(ValueId)> list = [&](ValueId old) {
    const ValueId value = renamed(old);
    if (is_listed[value]) return value;
    is_listed[value] = true;
    function_.ops[value].renumber(list);
    return order.emplace_back(value);
  };
  std::ranges::for_each(order_, list);
  function_.reorder(order);
}

Expr Exchanges::element(ValueId source, const Spread& spread, const Box& box, const Device& device,
                        std::vector<int> coordinates, size_t level) {
  const Distribution& grid = spread.grid;
  const std::vector<Expr> points = points_of_box(box);
  if (level == grid.cuts.size()) {
    const Holding& piece = spread.pieces[grid.piece_at(coordinates)];
    Box part;
    for (size_t axis = 0; axis < box.size(); ++axis) {
      const bool is_uncut = piece.box[axis] == IndexRange{0, op(source).type.shape[axis]};
      part.push_back(is_uncut ? box[axis] : intersect(box[axis], piece.box[axis]));
    }
    return read(cut_out(piece, part, device), points);
  }
  const auto& [count, axis, bounds] = grid.cuts[level];
  if (!axis) return element(source, spread, box, device, coordinates, level + 1);
  const auto from = [&](int number) {
    coordinates[level] = number;
    return element(source, spread, box, device, coordinates, level + 1);
  };
  if (*axis >= box.size()) {
    // In one order on every device, so that all get the same bits; and in pairs, so that the
    // expression stays shallow.
    const ScalarOp combine = scalar_op_of(op(source).reduction.value().combiner);
    const std::function<Expr(int, int)> total_of = [&](int first, int end) {
      if (end - first == 1) return from(first);
      const int middle = (first + end + 1) / 2;
      const Expr before = total_of(first, middle);
      return ir::apply(combine, {before, total_of(middle, end)});
    };
    return total_of(0, count);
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

}  // namespace plait::compiler
