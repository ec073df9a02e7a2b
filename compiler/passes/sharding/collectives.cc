#include "compiler/passes/sharding/collectives.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/ir/collective.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ValueId;

// A collective deals in rows of the first axis. For any other axis, a tensor is viewed with a new
// first one that counts granules along it, so that the axis itself is left with one granule. Equal
// pieces are a granule each, and so keep their layout.
class Rows {
 public:
  explicit Rows(const Distribution::Cut& cut) : axis_(cut.axis.value()) {
    for (const Expr& bound : cut.bounds)
      granule_ = std::gcd(granule_, axis_ == 0 ? 1 : bound.as_integer().value_or(1));
    granule_ = std::max<int64_t>(granule_, 1);
  }

  bool are_own() const { return axis_ == 0; }
  Expr count(const Expr& extent) const { return floor_div(extent, granule_); }

  ir::Shape shape_of(ir::Shape shape) const {
    if (!are_own()) shape.insert(shape.begin(), count(std::exchange(shape[axis_], granule_)));
    return shape;
  }
  // From indices of the tensor to those of the view, and back.
  std::vector<Expr> into(std::vector<Expr> indices) const {
    const Expr index = indices[axis_];
    if (are_own()) return indices;
    indices[axis_] = mod(index, granule_);
    indices.insert(indices.begin(), count(index));
    return indices;
  }
  std::vector<Expr> out_of(std::vector<Expr> indices) const {
    if (are_own()) return indices;
    indices[axis_ + 1] = indices[0] * granule_ + indices[axis_ + 1];
    indices.erase(indices.begin());
    return indices;
  }

 private:
  int axis_;
  int64_t granule_ = 0;
};

// The piece between `bounds` that holds `index`.
IndexRange piece_around(const Expr& index, std::span<const Expr> bounds) {
  const int64_t width = (bounds[1] - bounds[0]).as_integer().value_or(0);
  const auto is_odd = [&](const Expr& a, const Expr& b) { return (b - a).as_integer() != width; };
  if (width > 0 && std::ranges::adjacent_find(bounds, is_odd) == bounds.end()) {
    const Expr begin = floor_div(index, width) * width;
    return {begin, begin + width};
  }
  IndexRange range = {bounds[0], bounds[1]};
  for (size_t next = 1; next + 1 < bounds.size(); ++next) {
    const Expr is_before = less(index, bounds[next]);
    range = {select(is_before, range.begin, bounds[next]),
             select(is_before, range.end, bounds[next + 1])};
  }
  return range;
}

class CollectiveExchange {
 public:
  CollectiveExchange(ir::Function& function, Exchanges& exchanges, const ir::Op& whole,
                     const Wants& wants, Spread& spread)
      : function_(function), exchanges_(exchanges), whole_(whole), wants_(wants), spread_(spread) {}

  bool run() {
    const std::vector<int>& devices = spread_.grid.devices;
    if (std::set(devices.begin(), devices.end()).size() != devices.size()) return false;
    const std::vector<Cut> cuts = spread_.grid.cuts;
    std::vector<size_t> reduced;
    for (size_t index = 0; index < cuts.size(); ++index) {
      if (cuts[index].axis >= rank()) reduced.push_back(index);
    }
    if (!reduced.empty()) {
      return attempt(Kind::kAllReduce, reduced) ||
             (reduced.size() == 1 && attempt_to_scatter(Kind::kReduceScatter, reduced[0]));
    }
    for (size_t index = 0; index < cuts.size(); ++index) {
      if (!cuts[index].axis) continue;
      if (attempt(Kind::kAllGather, {index})) return true;
      if (!spread_.is_dealt_out && attempt_to_scatter(Kind::kAllToAll, index)) return true;
    }
    return false;
  }

 private:
  using Cut = Distribution::Cut;
  using Kind = ir::Collective::Kind;

  int rank() const { return whole_.type.rank(); }

  Box box_in(const Distribution& grid, int piece) const {
    return grid.box_of(piece, whole_.type.shape);
  }

  // The boxes that the device of a piece wants, and that have all of `box`, but perhaps on `axis`.
  std::vector<Box> wanted_around(int piece, const Box& box, std::optional<int> axis) const {
    std::vector<Box> found;
    const auto own = wants_.find(spread_.grid.devices[piece]);
    if (own == wants_.end()) return found;
    for (const Holding& want : own->second) {
      bool has_all = true;
      for (int other = 0; other < rank(); ++other) {
        has_all &= other == axis || want.box[other] == IndexRange{0, whole_.type.shape[other]} ||
                   encloses(want.box[other], box[other]);
      }
      if (has_all) found.push_back(want.box);
    }
    return found;
  }

  // A cut of `axis` in place of the grid's cut `index`, if the first line of devices asks for one.
  std::optional<Cut> wanted_cut(size_t index, int axis) const {
    Distribution grid = spread_.grid;
    Cut cut = {grid.cuts[index].count, axis};
    grid.cuts[index] = {cut.count};
    std::vector<int> coordinates(grid.cuts.size());
    Expr end = 0;
    for (int& place = coordinates[index]; place < cut.count; ++place) {
      const int piece = grid.piece_at(coordinates);
      const std::vector<Box> boxes = wanted_around(piece, box_in(grid, piece), axis);
      const auto next =
          std::ranges::find(boxes, end, [&](const Box& it) { return it[axis].begin; });
      if (next == boxes.end()) return std::nullopt;
      cut.bounds.push_back(std::exchange(end, (*next)[axis].end));
    }
    cut.bounds.push_back(end);
    return end == whole_.type.shape[axis] ? std::optional(cut) : std::nullopt;
  }

  bool attempt_to_scatter(Kind kind, size_t index) {
    for (int axis = 0; axis < rank(); ++axis) {
      if (std::ranges::count(spread_.grid.cuts, axis, &Cut::axis) > 0) continue;
      const std::optional<Cut> cut = wanted_cut(index, axis);
      if (cut && attempt(kind, {index}, cut)) return true;
    }
    return false;
  }

  // The cuts `along` give way to copies, or the one gives way to `dealt`.
  bool attempt(Kind kind, const std::vector<size_t>& along, const std::optional<Cut>& dealt = {}) {
    Spread next = spread_;
    next.is_dealt_out |= dealt.has_value();
    for (const size_t index : along)
      next.grid.cuts[index] = dealt.value_or(Cut{next.grid.cuts[index].count});
    std::map<int, std::vector<int>> lines;  // By their first pieces.
    for (int piece = 0; piece < std::ssize(next.pieces); ++piece) {
      next.pieces[piece].box = box_in(next.grid, piece);
      if (wanted_around(piece, next.pieces[piece].box, std::nullopt).empty()) return false;
      std::vector<int> coordinates = next.grid.coordinates_of(piece);
      for (const size_t index : along) coordinates[index] = 0;
      lines[next.grid.piece_at(coordinates)].push_back(piece);
    }
    if (lines[0].size() < 2 || (kind != Kind::kAllReduce && rank() >= ir::kMaxAxes)) return false;
    const Cut& old = spread_.grid.cuts[along[0]];
    std::optional<Rows> rows;
    if (kind != Kind::kAllReduce) rows.emplace(dealt.value_or(old));
    for (const auto& [first, line] : lines) {
      const std::vector<ValueId> members = add_collective(kind, line, rows, dealt);
      for (size_t place = 0; place < line.size(); ++place) {
        Holding& piece = next.pieces[line[place]];
        piece.value = members[place];
        if (!rows || (rows->are_own() && kind != Kind::kAllToAll)) continue;
        const ir::Shape shape = shape_of_box(piece.box);
        piece.value =
            add_view(piece.value, shape,
                     kind == Kind::kAllToAll ? std::vector{position_received(shape, old, *rows)}
                                             : rows->into(ir::variables_over(shape)));
      }
    }
    spread_ = std::move(next);
    return true;
  }

  // After an all-to-all, each sender's part lies by itself. `old` says how wide those are.
  static Expr position_received(ir::Shape shape, const Cut& old, const Rows& rows) {
    std::vector<Expr> indices = ir::variables_over(shape);
    const int axis = old.axis.value();
    const IndexRange part = piece_around(indices[axis], old.bounds);
    indices[axis] = indices[axis] - part.begin;
    shape[axis] = part.begin;
    const Expr before = ir::element_count(shape);
    shape[axis] = part.count();
    return before + ir::flatten_index(rows.shape_of(shape), rows.into(indices));
  }

  ValueId add_view(ValueId value, const ir::Shape& shape, std::vector<Expr> indices) {
    const ir::Op& source = function_.ops[value];
    return exchanges_.add({.name = whole_.name,
                           .sources = whole_.sources,
                           .type = {source.type.element, shape},
                           .body = function_.load(value, std::move(indices)),
                           .device = source.device});
  }

  // Gives its members.
  std::vector<ValueId> add_collective(Kind kind, std::span<const int> line,
                                      const std::optional<Rows>& rows,
                                      const std::optional<Cut>& dealt) {
    ir::Op made = {.kind = ir::OpKind::kCollective,
                   .name = whole_.name,
                   .sources = whole_.sources,
                   .collective = ir::Collective{kind}};
    if (made.collective->reduces()) made.collective->combiner = whole_.reduction.value().combiner;
    for (size_t place = 0; place < line.size(); ++place) {
      ValueId source = spread_.pieces[line[place]].value;
      if (rows && !rows->are_own()) {
        const ir::Shape shape = rows->shape_of(function_.ops[source].type.shape);
        source = add_view(source, shape, rows->out_of(ir::variables_over(shape)));
      }
      if (function_.ops[source].kind == ir::OpKind::kInput) {
        const ir::Shape shape = function_.ops[source].type.shape;
        source = add_view(source, shape, ir::variables_over(shape));
      }
      made.collective->sources.push_back(source);
      if (rows && dealt)
        made.details.push_back(rows->count(dealt->bounds[place + 1] - dealt->bounds[place]));
    }
    const std::vector<ir::TensorType> types = ir::member_types(function_, made, line.size());
    ir::Op member = {.kind = ir::OpKind::kMember, .name = whole_.name, .sources = whole_.sources};
    member.sources.emplace_back(ir::name_of(kind));
    const ValueId collective = exchanges_.add(std::move(made));
    std::vector<ValueId> members;
    for (int place = 0; place < std::ssize(line); ++place) {
      member.type = types[place];
      member.member = {collective, place};
      member.device = spread_.grid.devices[line[place]];
      members.push_back(exchanges_.add(member));
    }
    return members;
  }

  ir::Function& function_;
  Exchanges& exchanges_;
  const ir::Op& whole_;
  const Wants& wants_;
  Spread& spread_;
};

}  // namespace

bool exchange_collectively(ir::Function& function, Exchanges& exchanges, const ir::Op& whole,
                           const Wants& wants, Spread& spread) {
  return CollectiveExchange(function, exchanges, whole, wants, spread).run();
}

}  // namespace plait::compiler
