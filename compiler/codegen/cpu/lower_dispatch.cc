#include "compiler/codegen/cpu/lower_dispatch.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "compiler/codegen/cpu/lower_attention.h"
#include "compiler/codegen/cpu/lower_contraction.h"
#include "compiler/codegen/cpu/lower_nest.h"
#include "compiler/codegen/cpu/lower_sort.h"
#include "compiler/codegen/cpu/polling.h"
#include "compiler/codegen/cpu/schedule_space.h"
#include "compiler/codegen/cpu/streaming.h"
#include "compiler/ir/text.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ValueId;

// Each takes an entry in a table, and perhaps a row of partial sums.
constexpr int64_t kMostInnerRows = 256;

class DispatchLowering {
 public:
  DispatchLowering(const ir::Function& function, const ir::Dispatch& dispatch,
                   const CpuTarget& target, Choices& choices, Routines& routines)
      : function_(function),
        dispatch_(dispatch),
        target_(target),
        choices_(choices),
        routines_(routines) {
    result_.values = dispatch.reads;
    std::ranges::copy(dispatch.writes, std::back_inserter(result_.values));
    for (const ValueId value : result_.values)
      buffers_[value] = builder_.buffer(op(value).type.element, builder_.parameter());
  }

  LoweredKernel run() && {
    if (const std::optional<Attention> attention = match_attention(function_, dispatch_)) {
      const AttentionLaunch launch =
          lower_attention(builder_, routines_, *attention, addressing_, target_, choices_);
      result_.workgroups = launch.workgroups;
      result_.schedule.push_back(launch.schedule);
    } else if (dispatch_.ops.size() > 1) {
      lower_rows();
    } else if (dispatch_.writes.empty()) {
      result_.workgroups = 0;
    } else if (op(dispatch_.ops[0]).sort) {
      lower_one_sort();
    } else if (const auto tiled = TiledContraction::of(function_, op(dispatch_.ops[0]), target_)) {
      lower_one_contraction(*tiled);
    } else {
      lower_one_nest();
    }
    result_.scratch_bytes = builder_.scratch_bytes();
    result_.kernel = std::move(builder_).finish();
    stream_large_tensors(function_, result_, choices_);
    poll_in_long_loops(result_.kernel);
    return std::move(result_);
  }

 private:
  // An axis, and the most of it that one workgroup takes.
  struct Share {
    Expr extent;
    Expr size;
  };

  // An op of a dispatch that has several.
  struct Stage {
    Nest nest;
    std::optional<TiledContraction> tiled;
    NestSchedule schedule;
  };

  const ir::Op& op(ValueId value) const { return function_.ops[value]; }

  // Sets the count of workgroups, and gives this one's part of each axis. The last varies fastest.
  std::vector<Range> share_out(std::span<const Share> shares) {
    ir::Shape counts;
    for (const Share& share : shares) counts.push_back(ceil_div(share.extent, share.size));
    result_.workgroups = ir::element_count(counts);
    const std::vector<Expr> position = ir::unflatten_index(counts, builder_.workgroup());
    std::vector<Range> ranges;
    for (size_t axis = 0; axis < shares.size(); ++axis) {
      const auto& [extent, size] = shares[axis];
      Range range = Range::whole(extent);
      if (counts[axis].interval().max > 1) {
        range.begin = builder_.hold(position[axis] * size);
        const bool is_even = mod(extent, size).as_integer() == 0;
        range.count = builder_.hold(is_even ? size : min(extent - range.begin, size));
        range.multiple = std::gcd(range.multiple, Range::whole(size).multiple);
      }
      ranges.push_back(range);
    }
    return ranges;
  }

  std::vector<Range> share_out(std::span<const Expr> axes, const ir::Shape& sizes) {
    std::vector<Share> shares;
    for (size_t axis = 0; axis < axes.size(); ++axis)
      shares.push_back({extent_of(axes[axis]), sizes[axis]});
    result_.schedule.push_back(fmt::format("workgroups take {} of {}", ir::to_string(sizes),
                                           ir::to_string(extents_of(axes))));
    return share_out(shares);
  }

  double work_per_point(std::span<const Expr> axes) const {
    return dispatch_.work / static_cast<double>(typical_count(extents_of(axes)));
  }

  NestSchedule schedule_for(const Nest& nest) {
    NestSchedule schedule = NestSchedule::choose(choices_, nest, target_);
    result_.schedule.push_back(schedule.to_string());
    return schedule;
  }

  void lower_one_nest() {
    Nest nest = Nest::of(function_, dispatch_.ops[0], addressing_);
    nest.straighten();
    nest.take_cases();
    const NestSchedule schedule = schedule_for(nest);
    const std::vector<int64_t> sizes =
        schedule.shares(choices_, nest.axes, work_per_point(nest.axes));
    const VectorSchedule& vectors = schedule.vectors;
    const ir::Shape scaled = scale_shares(nest.axes, sizes, work_of_terms(extents_of(nest.reduced)),
                                          vectors.variable, [&](const Expr& axis) {
                                            return schedule.granule(axis) *
                                                   (axis == vectors.variable ? vectors.unroll : 1);
                                          });
    schedule.lower(builder_, nest, share_out(nest.axes, scaled));
  }

  void lower_one_sort() {
    const SortRows rows(function_, dispatch_.ops[0], addressing_);
    const std::vector<int64_t> sizes =
        choose_shares(choices_, rows.axes(), work_per_point(rows.axes()), {}, 1);
    const ir::Shape scaled =
        scale_shares(rows.axes(), sizes, rows.length(), {}, [](const Expr&) { return 1; });
    lower_sort(builder_, rows, share_out(rows.axes(), scaled));
  }

  void lower_one_contraction(TiledContraction tiled) {
    auto& [contraction, schedule, panel_stride] = tiled;
    choose_tiles(choices_, contraction, schedule);
    choose_blocks(choices_, contraction, schedule);
    result_.schedule.push_back(schedule.to_string());
    const Expr all_rows = ir::element_count(extents_of(contraction.rows));
    // Blocks of rows come out even, however many rows there are.
    const Expr row_tiles = max(ceil_div(all_rows, schedule.tile.rows), 1);
    const Expr blocks = ceil_div(row_tiles, schedule.block_rows / schedule.tile.rows);
    const Share rows = {all_rows, ceil_div(row_tiles, blocks) * schedule.tile.rows};
    const Share panels = {ceil_div(extent_of(contraction.column), schedule.tile.columns()),
                          schedule.block_panels};

    std::vector<Share> shares;
    for (const Expr& batch : contraction.batches) shares.push_back({extent_of(batch), 1});
    shares.push_back(schedule.shares_panels ? panels : rows);
    shares.push_back(schedule.shares_panels ? rows : panels);
    std::vector<Range> ranges = share_out(shares);
    const size_t batches = contraction.batches.size();
    for (size_t axis = 0; axis < batches; ++axis)
      builder_.assign(contraction.batches[axis], ranges[axis].begin);
    if (schedule.shares_panels) std::swap(ranges[batches], ranges[batches + 1]);
    lower_contraction(builder_, routines_, tiled,
                      Nest::of(function_, dispatch_.ops[0], addressing_), addressing_,
                      ranges[batches], ranges[batches + 1]);
  }

  // Several ops: each in turn computes the workgroup's rows, which run along the last shared axis.
  void lower_rows() {
    shared_rank_ = ir::shared_rank(function_, dispatch_.ops);
    std::vector<Expr> shared =
        loop_variables(std::span(op(dispatch_.ops[0]).type.shape).first(shared_rank_));
    if (!shared.empty()) row_ = shared.back();
    first_row_ = builder_.local();

    // The size of scratch buffers follows from the schedule, which needs the nests, which need
    // the buffers. So those start with a local for an address.
    std::vector<std::pair<ValueId, Expr>> temporaries;
    for (const ValueId value : dispatch_.ops) {
      if (buffers_.contains(value)) continue;
      temporaries.emplace_back(value, builder_.local());
      temporaries_[value] = builder_.buffer(op(value).type.element, temporaries.back().second);
    }
    std::vector<Stage> stages;
    int granule = 1;
    for (const ValueId value : dispatch_.ops) {
      const Stage& stage = stages.emplace_back(plan_stage(value));
      if (stage.tiled) granule = std::lcm(granule, fewest_rows_for(*stage.tiled));
      if (row_) granule = std::lcm(granule, stage.schedule.granule(row_));
    }
    const std::vector<int64_t> sizes =
        choose_shares(choices_, shared, work_per_point(shared), row_, granule);
    // Tiles need to know the most rows that they get.
    const bool has_tiles =
        std::ranges::any_of(stages, [](const Stage& stage) { return stage.tiled.has_value(); });
    const ir::Shape scaled =
        has_tiles
            ? ir::Shape(sizes.begin(), sizes.end())
            : scale_shares(shared, sizes, work_beyond(function_, dispatch_.ops, shared_rank_), row_,
                           [&](const Expr& axis) { return axis == row_ ? granule : 1; });
    const std::vector<Range> ranges = share_out(shared, scaled);
    const Range rows = row_ ? ranges.back() : Range::whole(1);
    const int64_t most_rows = row_ ? sizes.back() : 1;
    builder_.assign(first_row_, rows.begin);
    for (const auto& [value, address] : temporaries) {
      const Expr count = ir::element_count(std::span(op(value).type.shape).subspan(shared_rank_));
      const Expr held_rows = row_ ? min(extent_of(row_), scaled.back()) : 1;
      builder_.assign(address,
                      ir::address(builder_.scratch(op(value).type.element, count * held_rows), 0));
    }

    if (row_) shared.pop_back();
    builder_.loops(shared, ranges, [&] {
      for (Stage& stage : stages) lower_stage(stage, rows, most_rows);
    });
  }

  Stage plan_stage(ValueId value) {
    Stage stage = {Nest::of(function_, value, addressing_, shared_rank_),
                   TiledContraction::of(function_, op(value), target_)};
    if (stage.tiled && fits_rows(stage.tiled->contraction)) {
      Contraction& contraction = stage.tiled->contraction;
      std::erase_if(contraction.rows, [&](const Expr& axis) { return axis.id() < row_.id(); });
      std::erase_if(contraction.batches, [&](const Expr& axis) { return axis.id() < row_.id(); });
      choose_tiles(choices_, contraction, stage.tiled->schedule);
      result_.schedule.push_back(stage.tiled->schedule.to_string());
      return stage;
    }
    stage.tiled.reset();
    if (row_) stage.nest.axes.insert(stage.nest.axes.begin(), row_);
    stage.nest.straighten(row_ ? 1 : 0);
    stage.nest.take_cases(row_ ? 1 : 0);
    stage.schedule = schedule_for(stage.nest);
    return stage;
  }

  // How many rows of a contraction lie within one of the dispatch.
  Expr inner_rows(const Contraction& contraction) const {
    Expr count = 1;
    for (const Expr& axis : contraction.rows) {
      if (axis.id() > row_.id()) count = count * extent_of(axis);
    }
    return count;
  }

  bool fits_rows(const Contraction& contraction) const {
    return row_ && contraction.column.id() > row_.id() &&
           !contraction.column_operand.uses(row_.id()) &&
           inner_rows(contraction).as_integer() > 0 &&
           inner_rows(contraction).as_integer() <= kMostInnerRows &&
           !temporaries_.contains(contraction.column_source);
  }

  // Those that make whole tiles, or else that make two.
  int fewest_rows_for(const TiledContraction& tiled) const {
    const Expr inner = inner_rows(tiled.contraction);
    const int rows = tiled.schedule.tile.rows;
    return inner == Expr(1) ? rows : static_cast<int>(*ceil_div(2 * rows, inner).as_integer());
  }

  void lower_stage(Stage& stage, const Range& rows, int64_t most_rows) {
    if (stage.tiled) {
      const Contraction& contraction = stage.tiled->contraction;
      const int64_t inner = *inner_rows(contraction).as_integer();
      stage.tiled->schedule.block_rows = most_rows * inner;
      const Expr panels =
          ceil_div(extent_of(contraction.column), stage.tiled->schedule.tile.columns());
      return builder_.loops(contraction.batches, [&] {
        lower_contraction(builder_, routines_, *stage.tiled, stage.nest, addressing_,
                          {rows.begin * inner, rows.count * inner}, {0, panels});
      });
    }
    std::vector<Range> ranges;
    for (const Expr& axis : stage.nest.axes)
      ranges.push_back(axis == row_ ? rows : Range::whole(extent_of(axis)));
    stage.schedule.lower(builder_, stage.nest, ranges);
  }

  Expr element_for(const Expr& load) const {
    const auto temporary = temporaries_.find(load.id());
    if (temporary == temporaries_.end())
      return builder_.element(buffers_.at(load.id()), position_of(function_, load));
    // It is read at the reader's own position on the shared axes.
    const auto shape = std::span(op(load.id()).type.shape).subspan(shared_rank_);
    const Expr row = row_ ? row_ - first_row_ : 0;
    return builder_.element(
        temporary->second,
        row * ir::element_count(shape) +
            ir::flatten_index(shape, std::span(load.operands()).subspan(shared_rank_)));
  }

  const ir::Function& function_;
  const ir::Dispatch& dispatch_;
  const CpuTarget& target_;
  Choices& choices_;
  Routines& routines_;
  KernelBuilder builder_{KernelBuilder::Kind::kDispatch};
  const Addressing addressing_ = [this](const Expr& load) { return element_for(load); };
  std::unordered_map<ValueId, int> buffers_;
  std::unordered_map<ValueId, int> temporaries_;
  int shared_rank_ = 0;
  Expr row_;
  Expr first_row_;
  LoweredKernel result_;
};

}  // namespace

LoweredKernel lower_for_cpu(const ir::Function& function, const ir::Dispatch& dispatch,
                            const CpuTarget& target, Choices& choices, Routines& routines) {
  return DispatchLowering(function, dispatch, target, choices, routines).run();
}

}  // namespace plait::compiler
