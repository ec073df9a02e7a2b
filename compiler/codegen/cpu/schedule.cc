#include "compiler/codegen/cpu/schedule.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/ir/dispatch.h"
#include "compiler/ir/text.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// About two microseconds: long enough to hide the cost of handing a workgroup out.
constexpr double kWorkPerWorkgroup = 200'000;
// Enough for the cores of a desktop to share, where the work allows.
constexpr int64_t kWantedWorkgroups = 16;
// Of a panel, to stay in any second-level cache beside the next one and the rows.
constexpr int64_t kPanelBlockBytes = int64_t{96} << 10;
constexpr int64_t kMostBlockRows = 256;
// Fewer rows than this do not repay fetching a panel.
constexpr int64_t kFewestBlockRows = 48;
constexpr int64_t kBlockColumns = 64;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }
// The size of the fewest equal parts, each at most `limit`, that cover `extent`.
int64_t even_share(int64_t extent, int64_t limit) {
  return divide_up(extent, divide_up(extent, limit));
}

// In instructions, for one vector along `variable`, or for a scalar if there is none.
double vector_cost(const Expr& expr, const Expr& variable, int lanes) {
  double cost = ir::cost_of(expr);
  for (const Expr& load : collect(expr, ir::ScalarOp::kLoad)) {
    const std::optional<Expr> stride =
        variable ? stride_along(load.operand(0), variable.id()) : Expr(0);
    if (!stride) {
      cost += 3 * lanes;
    } else if (const auto step = stride->as_integer()) {
      cost += *step == 0 || *step == 1 ? 1 : lanes;
    } else {
      cost += stride->interval().max <= 1 ? 2 : lanes;
    }
  }
  return cost;
}

}  // namespace

std::string VectorSchedule::to_string() const {
  if (!variable) return "scalar";
  return fmt::format("{} x {} lanes along {}{}", unroll, lanes, ir::to_string(variable),
                     row ? fmt::format(", {} rows of {}", rows, ir::to_string(row)) : "");
}

VectorSchedule schedule_vectors(const Nest& nest, const CpuTarget& target) {
  const int lanes = target.lanes(ElementType::kF32);
  const auto terms = static_cast<double>(typical_count(extents_of(nest.reduced)));
  const auto term_cost = [&](const Expr& variable) {
    return nest.term ? terms * (1 + vector_cost(nest.term, variable, lanes)) : 0;
  };
  const auto body_cost = [&](const Expr& variable) {
    return vector_cost(nest.body, variable, lanes) +
           1.5 * vector_cost(nest.target, variable, lanes);
  };
  // A dynamic axis may turn out long, whatever its typical extent.
  const auto length = [&](const Expr& variable) {
    return std::max<int64_t>(typical_extent(variable),
                             extent_of(variable).as_integer() ? 1 : lanes);
  };
  const auto busy_lanes = [&](const Expr& variable) {
    return static_cast<double>(length(variable)) /
           static_cast<double>(divide_up(length(variable), lanes));
  };

  VectorSchedule best;
  double least = term_cost({}) + body_cost({});
  const auto consider = [&](const Expr& variable, double cost) {
    if (cost > least) return;
    least = cost;
    best = {variable, lanes, 1};
  };
  constexpr double kCombineCost = 8;
  for (const Expr& variable : nest.reduced) {
    if (!nest.term) break;
    consider(variable, term_cost(variable) / busy_lanes(variable) + kCombineCost + body_cost({}));
  }
  for (const Expr& variable : nest.axes) {
    if (nest.condition && nest.condition.uses(variable.id())) continue;
    consider(variable, (term_cost(variable) + body_cost(variable)) / busy_lanes(variable));
  }
  if (best.variable && nest.term) {
    const int most = ir::cost_of(nest.term) + ir::cost_of(nest.body) > 16 ? 2 : 4;
    while (best.unroll < most && length(best.variable) >= 2 * best.unroll * lanes) best.unroll *= 2;
  }
  return best;
}

// As in a product with 4-bit weights, which are then decoded once for all those rows.
void schedule_rows(VectorSchedule& schedule, const Nest& nest, const CpuTarget& target) {
  constexpr int64_t kFewestTerms = 16;
  if (!nest.term || std::ranges::count(nest.axes, schedule.variable) == 0 ||
      typical_count(extents_of(nest.reduced)) < kFewestTerms) {
    return;
  }
  uint64_t used_by_vectors = 0;
  for (const Expr& load : collect(nest.term, ir::ScalarOp::kLoad)) {
    if (load.uses(schedule.variable.id())) used_by_vectors |= load.variables();
  }
  for (const Expr& axis : nest.axes) {
    if (used_by_vectors == 0 || (used_by_vectors >> axis.id() & 1) != 0) continue;
    schedule.row = axis;
    schedule.rows = static_cast<int>(
        std::clamp<int64_t>(extent_of(axis).interval().max, 1, target.vector_registers / 4));
  }
}

std::vector<int64_t> schedule_workgroups(std::span<const Expr> axes, double work_per_point,
                                         const Expr& vector_axis, int granule) {
  std::vector<int64_t> shares(axes.size());
  double points = kWorkPerWorkgroup / std::max(work_per_point, 1.0);
  const auto share_out = [&](size_t axis, int64_t multiple) {
    int64_t share = std::max<int64_t>(static_cast<int64_t>(points), 1);
    if (extent_of(axes[axis]).as_integer()) share = even_share(typical_extent(axes[axis]), share);
    shares[axis] = round_up(share, multiple);
    points /= static_cast<double>(std::min(shares[axis], typical_extent(axes[axis])));
  };
  const size_t first = std::ranges::find(axes, vector_axis) - axes.begin();
  if (first < axes.size()) share_out(first, granule);
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (axis != first) share_out(axis, 1);
  }
  return shares;
}

Expr work_of_terms(std::span<const Expr> extents) {
  constexpr int kTermsWorthOneStore = 4;
  return ir::element_count(extents) + kTermsWorthOneStore;
}

Expr work_beyond(const ir::Function& function, std::span<const ir::ValueId> ops, int rank) {
  Expr work = 0;
  for (const ir::ValueId value : ops) {
    const ir::Op& op = function.ops[value];
    work = work + ir::element_count(std::span(op.type.shape).subspan(rank)) *
                      work_of_terms(op.reduction ? op.reduction->extents : ir::Shape());
  }
  return work;
}

std::vector<Expr> scale_shares(std::span<const Expr> axes, std::span<const int64_t> shares,
                               Expr work_per_point, const Expr& first,
                               const std::function<int(const Expr& axis)>& granule) {
  // Beyond this, a product with a share could overflow.
  constexpr int64_t kMostWork = int64_t{1} << 32;
  std::vector<Expr> scaled(shares.begin(), shares.end());
  const auto scale = [&](size_t axis) {
    const Expr work = min(max(work_per_point, 1), kMostWork);
    if (!work.as_integer()) {
      const int unit = granule(axes[axis]);
      const int64_t budget = std::min(shares[axis] / unit, kMostWork / 4) * ir::typical_value(work);
      scaled[axis] = max(floor_div(budget, work), 1) * unit;
    }
    work_per_point = work * min(extent_of(axes[axis]), scaled[axis]);
  };
  const size_t innermost = std::ranges::find(axes, first) - axes.begin();
  if (innermost < axes.size()) scale(innermost);
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (axis != innermost) scale(axis);
  }
  return scaled;
}

std::string ContractionSchedule::to_string() const {
  return fmt::format(
      "tiles of {} x {}; blocks of {} rows, {} panels, {} taps, depth {}; neighbours share {}",
      tile.rows, tile.columns(), block_rows, block_panels, block_taps, block_depth,
      shares_panels ? "panels" : "rows");
}

ContractionSchedule schedule_contraction(const Contraction& contraction, const CpuTarget& target) {
  ContractionSchedule schedule = {.tile = register_tile_for(contraction, target)};
  const int64_t rows = typical_count(extents_of(contraction.rows));
  const int64_t columns = typical_extent(contraction.column);
  const int64_t taps = typical_count(extents_of(contraction.taps));
  const int64_t depth = typical_extent(contraction.depth);
  const int64_t width = schedule.tile.columns();

  const int64_t steps = kPanelBlockBytes / (width * size_of(contraction.row_load.type()));
  const bool depth_is_static = extent_of(contraction.depth).as_integer().has_value();
  schedule.block_depth = depth_is_static ? even_share(depth, steps) : steps;
  schedule.block_taps = depth_is_static && depth <= steps ? even_share(taps, steps / depth) : 1;

  const double work_per_panel_row = 2.0 * static_cast<double>(taps * depth * width);
  const auto fewest_panel_rows = static_cast<int64_t>(kWorkPerWorkgroup / work_per_panel_row) + 1;
  const int64_t panels = divide_up(columns, width);
  schedule.block_panels =
      even_share(panels, std::max(divide_up(kBlockColumns, width),
                                  divide_up(fewest_panel_rows, std::min(rows, kMostBlockRows))));

  const int64_t others =
      typical_count(extents_of(contraction.batches)) * divide_up(panels, schedule.block_panels);
  const int64_t fewest_rows = std::max(kFewestBlockRows, fewest_panel_rows / schedule.block_panels);
  int64_t blocks = std::min(divide_up(kWantedWorkgroups, others), rows / fewest_rows);
  blocks = std::max(blocks, divide_up(rows, kMostBlockRows));
  // An odd count leaves a core idle at the end, if cores come in pairs.
  if (blocks > 1 && blocks * others % 2 != 0) ++blocks;
  schedule.block_rows = round_up(divide_up(rows, blocks), schedule.tile.rows);
  if (!ir::element_count(extents_of(contraction.rows)).as_integer()) {
    schedule.block_rows =
        std::max(schedule.block_rows, round_up(kFewestBlockRows, schedule.tile.rows));
  }
  schedule.widens_blocks = contraction.has_narrow_weights() && !target.converts_beside_products;
  // In a tie, a core then reads the panels that it may just have packed.
  schedule.shares_panels = columns * taps >= rows;
  return schedule;
}

}  // namespace plait::compiler
