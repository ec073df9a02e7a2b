#include "compiler/codegen/cpu/lower_transpose.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "compiler/codegen/contraction.h"
#include "compiler/ir/text.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;

constexpr size_t kMostTransposedParts = 4;

// Whether vectors along `axis` must gather the element.
bool is_gathered(const Expr& load, const Expr& axis) {
  const std::optional<Expr> stride = stride_along(load.operand(0), axis.id());
  return !stride || stride->interval().min < 0 || stride->interval().max > kLongestShuffledStride;
}

// The largest parts of `expr` that need gathers along the written axis, and none across it.
void find_crosswise_parts(const Expr& expr, const TransposedTiles& tiles,
                          ir::ExprMap<bool>& is_seen, std::vector<Expr>& parts) {
  if (std::exchange(is_seen[expr], true) || !expr.uses(tiles.across.id())) return;
  const std::vector<Expr> loads = collect(expr, ScalarOp::kLoad);
  const auto gathers = [&](const Expr& axis) {
    return std::ranges::any_of(loads, [&](const Expr& load) { return is_gathered(load, axis); });
  };
  if (!gathers(tiles.along)) return;
  if (!gathers(tiles.across) && expr.type() != ElementType::kBool) return parts.push_back(expr);
  // The sides of a kIf may not be evaluated ahead.
  const size_t count = expr.is(ScalarOp::kIf) ? 1 : expr.operands().size();
  for (const Expr& operand : std::span(expr.operands()).first(count))
    find_crosswise_parts(operand, tiles, is_seen, parts);
}

std::vector<Expr> crosswise_parts(const Expr& body, const TransposedTiles& tiles) {
  ir::ExprMap<bool> is_seen;
  std::vector<Expr> parts;
  find_crosswise_parts(body, tiles, is_seen, parts);
  parts.resize(std::min(parts.size(), kMostTransposedParts));
  return parts;
}

class TransposeLowering {
 public:
  TransposeLowering(KernelBuilder& builder, const Nest& nest, std::span<const Range> ranges,
                    const TransposedTiles& tiles)
      : builder_(builder),
        nest_(nest.expanded()),
        ranges_(ranges),
        tiles_(tiles),
        parts_(crosswise_parts(nest_.body, tiles)) {}

  void axes_from(size_t axis) {
    if (axis == nest_.axes.size()) {
      return each_tile(tiles_.along, [&](const Range& along) {
        each_tile(tiles_.across, [&](const Range& across) { write_tile(along, across); });
      });
    }
    if (nest_.axes[axis] == tiles_.along || nest_.axes[axis] == tiles_.across)
      return axes_from(axis + 1);
    builder_.loop(nest_.axes[axis], ranges_[axis], 1, [&] { axes_from(axis + 1); });
  }

 private:
  void each_tile(const Expr& axis, const std::function<void(const Range&)>& body) {
    const Range& range = ranges_[std::ranges::find(nest_.axes, axis) - nest_.axes.begin()];
    const Expr begin = builder_.local();
    builder_.loop(begin, range, tiles_.side, [&] {
      const bool is_even = range.multiple % tiles_.side == 0;
      body({begin, is_even ? tiles_.side : builder_.hold(min(range.end() - begin, tiles_.side)),
            is_even ? tiles_.side : 1});
    });
  }

  void write_tile(const Range& along, const Range& across) {
    const Expr row = tiles_.along - along.begin;
    const Expr column = tiles_.across - across.begin;
    ir::ExprMap<Expr> turned;
    for (const Expr& part : parts_) {
      const int tile = builder_.scratch(part.type(), tiles_.side * tiles_.side);
      each_line(tiles_.along, along, tiles_.across, across,
                {builder_.element(tile, row * tiles_.side + column), part});
      builder_.add(TransposeTile{builder_.element(tile, 0), tiles_.side});
      turned[part] = builder_.element(tile, column * tiles_.side + row);
    }
    each_line(tiles_.across, across, tiles_.along, along,
              {nest_.target, replaced(nest_.body, turned)});
  }

  void each_line(const Expr& line, const Range& lines, const Expr& lane, const Range& lanes,
                 const Assign& assign) {
    const auto with_active = [&](const Expr& active) {
      builder_.assign(lane, lanes.begin);
      builder_.lanes(lane, tiles_.side, active,
                     [&] { builder_.loop(line, lines, 1, [&] { builder_.add(assign); }); });
    };
    const Expr is_full = equal(lanes.count, tiles_.side);
    builder_.branch(is_full, [&] { with_active({}); });
    builder_.branch(~is_full, [&] { with_active(lanes.count); });
  }

  // Adds to `known`.
  static Expr replaced(const Expr& expr, ir::ExprMap<Expr>& known) {
    if (const auto found = known.find(expr); found != known.end()) return found->second;
    if (!expr.contains(ScalarOp::kLoad)) return expr;
    std::vector<Expr> operands = expr.operands();
    for (Expr& operand : operands) operand = replaced(operand, known);
    return known[expr] = with_operands(expr, std::move(operands));
  }

  KernelBuilder& builder_;
  const Nest nest_;
  std::span<const Range> ranges_;
  const TransposedTiles& tiles_;
  const std::vector<Expr> parts_;
};

}  // namespace

std::optional<TransposedTiles> TransposedTiles::of(const Nest& nest, int side) {
  if (nest.term || nest.condition || !nest.cases.empty() || nest.axes.empty()) return std::nullopt;
  TransposedTiles tiles = {.along = nest.axes.back(), .side = side};
  for (const Expr& axis : std::views::reverse(nest.axes) | std::views::drop(1)) {
    tiles.across = axis;
    // A tile takes as long however little of it is filled.
    const int64_t filled = std::min<int64_t>(typical_extent(tiles.along), side) *
                           std::min<int64_t>(typical_extent(axis), side);
    if (3 * filled >= side * side && !crosswise_parts(nest.body, tiles).empty()) return tiles;
  }
  return std::nullopt;
}

std::string TransposedTiles::to_string() const {
  return fmt::format("tiles of {0} x {0}, read along {1} and written along {2}", side,
                     ir::to_string(across), ir::to_string(along));
}

void lower_transpose(KernelBuilder& builder, const Nest& nest, std::span<const Range> ranges,
                     const TransposedTiles& tiles) {
  TransposeLowering(builder, nest, ranges, tiles).axes_from(0);
}

}  // namespace plait::compiler
