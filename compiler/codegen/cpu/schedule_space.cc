#include "compiler/codegen/cpu/schedule_space.h"

#include <algorithm>

namespace plait::compiler {
namespace {

// Scratch memory grows with a share, so that has a limit even where its axis has none.
constexpr int64_t kMostTimesUsualShare = 16;
constexpr int64_t kLongestDepthBlock = 8192;

// How many times `granule` a workgroup takes of `extent`.
int64_t choose_share(Choices& choices, std::string_view name, int64_t usual, const ir::Expr& extent,
                     int64_t granule) {
  const int64_t count = (usual - 1) / granule + 1;
  const int64_t whole = (extent.interval().max - 1) / granule + 1;
  return choices.within(name, count, 1, std::min(whole, kMostTimesUsualShare * count)) * granule;
}

}  // namespace

VectorSchedule choose_vectors(Choices& choices, const VectorSchedule& usual, const Nest& nest,
                              const CpuTarget& target) {
  // The first stands for scalar code.
  std::vector<ir::Expr> variables(1);
  std::ranges::copy_if(nest.axes, std::back_inserter(variables), [&](const ir::Expr& axis) {
    return !nest.condition || !nest.condition.uses(axis.id());
  });
  if (nest.term) std::ranges::copy(nest.reduced, std::back_inserter(variables));
  std::vector<int64_t> places(variables.size());
  std::ranges::generate(places, [next = 0]() mutable { return next++; });
  const auto usual_place = std::ranges::find(variables, usual.variable) - variables.begin();

  VectorSchedule schedule = usual;
  schedule.variable =
      variables[choices.among("vector_axis", static_cast<int>(usual_place), places)];
  const int full = schedule.variable ? target.lanes(ElementType::kF32) : 1;
  std::vector<int64_t> widths;
  for (int lanes = full; lanes >= 4; lanes /= 2) widths.push_back(lanes);
  schedule.lanes = choices.among("lanes", usual.variable && full > 1 ? usual.lanes : full, widths);
  schedule.unroll = schedule.variable ? choices.among("unroll", usual.unroll, {1, 2, 4})
                                      : choices.among("unroll", 1, {});
  return schedule;
}

std::vector<int64_t> choose_shares(Choices& choices, std::span<const ir::Expr> axes,
                                   double work_per_point, const ir::Expr& vector_axis,
                                   int granule) {
  std::vector<int64_t> shares = schedule_workgroups(axes, work_per_point, vector_axis, granule);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    shares[axis] = choose_share(choices, "share", shares[axis], extent_of(axes[axis]),
                                axes[axis] == vector_axis ? granule : 1);
  }
  return shares;
}

void choose_tiles(Choices& choices, const Contraction& contraction, ContractionSchedule& schedule) {
  int& rows = schedule.tile.rows;
  rows = static_cast<int>(choices.within("tile_rows", rows, 1, rows));
  const int64_t depth = extent_of(contraction.depth).interval().max;
  schedule.block_depth =
      choices.within("block_depth", schedule.block_depth, 1, std::min(depth, kLongestDepthBlock));
  // Taps follow one another in a panel, so a block of several needs all of their depth.
  const int64_t taps =
      schedule.block_depth < depth ? 1 : typical_count(extents_of(contraction.taps));
  schedule.block_taps = choices.within("block_taps", std::min(schedule.block_taps, taps), 1, taps);
}

void choose_blocks(Choices& choices, const Contraction& contraction,
                   ContractionSchedule& schedule) {
  schedule.block_rows =
      choose_share(choices, "block_tiles", schedule.block_rows,
                   ir::element_count(extents_of(contraction.rows)), schedule.tile.rows);
  schedule.block_panels =
      choose_share(choices, "block_panels", schedule.block_panels,
                   ceil_div(extent_of(contraction.column), schedule.tile.columns()), 1);
  schedule.shares_panels = choices.whether("shares_panels", schedule.shares_panels);
}

}  // namespace plait::compiler
