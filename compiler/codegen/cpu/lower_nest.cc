#include "compiler/codegen/cpu/lower_nest.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/codegen/compensated_sums.h"
#include "compiler/codegen/cpu/lower_cases.h"
#include "compiler/codegen/cpu/schedule_space.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// A multiple of every Range::multiple.
constexpr int64_t kTermsInBlock = 512;

// A workgroup reads at least a cache line of each row that it transposes.
constexpr int kShortestTransposedRun = 16;

// By their number of lanes, and then by row.
using Totals = std::map<int, std::vector<Expr>>;

class NestLowering {
 public:
  NestLowering(KernelBuilder& builder, const Nest& nest, std::span<const Range> ranges,
               const VectorSchedule& schedule)
      : builder_(builder), nest_(nest.expanded()), ranges_(ranges), schedule_(schedule) {
    if (nest_.term && !nest_.reduced.empty()) take_limits();
  }

  // The vector axis goes innermost, and the others keep their order.
  void axes_from(size_t axis) {
    if (axis == nest_.axes.size()) return innermost();
    if (nest_.axes[axis] == schedule_.variable) return axes_from(axis + 1);
    if (nest_.axes[axis] == schedule_.row) return rows_in_blocks(axis);
    builder_.loop(nest_.axes[axis], ranges_[axis], 1, [&] { axes_from(axis + 1); });
  }

 private:
  // Turns the guards of a split reduction into the bounds of its loops.
  void take_limits() {
    const bool across_lanes = std::ranges::count(nest_.reduced, schedule_.variable) > 0;
    const Expr inner = across_lanes ? schedule_.variable : nest_.reduced.back();
    const auto take = [&](const Expr& variable) {
      if (limits_.contains(variable)) return false;
      // Only the innermost loop may take its bound from the others.
      std::vector<Expr> spread = {schedule_.variable, schedule_.row};
      if (variable != inner) std::ranges::copy(nest_.reduced, std::back_inserter(spread));
      const std::optional<Expr> limit = nest_.take_limit(variable, spread);
      if (limit) limits_[variable] = *limit;
      return limit.has_value();
    };
    while (std::ranges::any_of(nest_.reduced, take)) {
    }
  }

  Range reduced_range(const Expr& variable) const {
    const auto limit = limits_.find(variable);
    return limit != limits_.end() ? Range{0, limit->second} : Range::whole(extent_of(variable));
  }

  // What whole blocks leave is taken in pairs, and then singly.
  void rows_in_blocks(size_t axis) {
    Range rest = ranges_[axis];
    for (const int rows : std::set<int, std::greater<>>{schedule_.rows, 2, 1}) {
      const Expr left = builder_.hold(mod(rest.count, rows));
      rows_ = rows;
      builder_.loop(schedule_.row, {rest.begin, rest.count - left}, rows,
                    [&] { axes_from(axis + 1); });
      rest = {rest.end() - left, left};
    }
  }

  Expr in_row(const Expr& expr, int row) const {
    return row == 0 ? expr : substitute(expr, schedule_.row.id(), schedule_.row + row);
  }

  void innermost() {
    const size_t axis = std::ranges::find(nest_.axes, schedule_.variable) - nest_.axes.begin();
    if (nest_.condition) return write_in_order(axis);
    if (!schedule_.variable) return one_result(1);
    if (axis == nest_.axes.size()) return reduce_across_lanes();
    vector_loop(ranges_[axis], [&](int lanes) { one_result(lanes); });
  }

  // An update's serial axes go around the vector axis, whose points are independent.
  void write_in_order(size_t vector_axis) {
    builder_.loops(nest_.reduced, [&] {
      builder_.branch(nest_.condition, [&] {
        if (!schedule_.variable) return store({});
        vector_loop(ranges_[vector_axis], [&](int) { store({}); });
      });
    });
  }

  void one_result(int lanes) {
    if (!nest_.cases.empty()) return store_cases(builder_, nest_, schedule_.variable, lanes);
    if (!nest_.term) return store({});
    const Totals totals = start_totals({lanes});
    if (nest_.reduced.empty()) {
      accumulate(totals.at(lanes));
    } else {
      const Expr& last = nest_.reduced.back();
      reduce_in_blocks(last, kTermsInBlock, totals, [&](const Range& range, const Totals& sums) {
        builder_.loop(last, range, 1, [&] { accumulate(sums.at(lanes)); });
      });
    }
    store(totals.at(lanes));
  }

  // Loops over the reduced axes, and leaves `variable` to `body`. A long sum of floats is made of
  // short ones, since its error grows with the number of terms that are added one by one.
  void reduce_in_blocks(const Expr& variable, int64_t block, const Totals& totals,
                        const std::function<void(const Range&, const Totals&)>& body) {
    std::vector<Expr> others = nest_.reduced;
    std::erase(others, variable);
    std::vector<Range> ranges;
    for (const Expr& other : others) ranges.push_back(reduced_range(other));
    const Range whole = reduced_range(variable);
    if (nest_.combiner != ir::Combiner::kSum || !is_float(nest_.term.type()) ||
        ir::element_count(extents_of(nest_.reduced)).interval().max <= 2 * block) {
      return builder_.loops(others, ranges, [&] { body(whole, totals); });
    }

    std::set<int> widths;
    std::vector<Expr> running;
    for (const auto& [lanes, total] : totals) {
      widths.insert(lanes);
      std::ranges::copy(total, std::back_inserter(running));
    }
    CompensatedSums compensated(
        builder_, nest_.combiner, running,
        ir::element_count(extents_of(others)) * ceil_div(extent_of(variable), block));
    builder_.loops(others, ranges, [&] {
      const Expr begin = builder_.local();
      builder_.loop(begin, whole, block, [&] {
        const Totals sums = start_totals(widths);
        body({begin, builder_.hold(min(whole.count - begin, block)), whole.multiple}, sums);
        for (const auto& [lanes, total] : totals) {
          for (int row = 0; row < rows_; ++row)
            builder_.accumulate(nest_.combiner, total[row], sums.at(lanes)[row]);
        }
        compensated.end_step();
      });
    });
    compensated.finish();
  }

  void reduce_across_lanes() {
    const int wide = schedule_.lanes * schedule_.unroll;
    const Totals totals = start_totals({schedule_.lanes, wide});
    Totals used;
    reduce_in_blocks(schedule_.variable, kTermsInBlock * wide, totals,
                     [&](const Range& range, const Totals& sums) {
                       vector_loop(range, [&](int lanes) {
                         used[lanes] = totals.at(lanes);
                         accumulate(sums.at(lanes));
                       });
                     });
    Expr result;
    for (const auto& [lanes, total] : used) {
      const Expr part = builder_.combine_lanes(nest_.combiner, total[0]);
      result = result ? ir::apply(scalar_op_of(nest_.combiner), {result, part}) : part;
    }
    store({result ? result : identity_of(nest_.combiner, nest_.term.type())});
  }

  void vector_loop(const Range& range, const std::function<void(int)>& body) {
    const int unroll = rows_ > 1 ? 1 : schedule_.unroll;
    builder_.vector_loop(schedule_.variable, range, schedule_.lanes * unroll, schedule_.lanes,
                         body);
  }

  Totals start_totals(const std::set<int>& widths) {
    Totals totals;
    for (const int lanes : widths) {
      for (int row = 0; row < rows_; ++row)
        totals[lanes].push_back(builder_.new_total(nest_.combiner, nest_.term.type(), lanes));
    }
    return totals;
  }

  // LLVM computes once what the rows' terms have in common.
  void accumulate(const std::vector<Expr>& totals) {
    for (int row = 0; row < rows_; ++row)
      builder_.accumulate(nest_.combiner, totals[row], in_row(nest_.term, row));
  }

  // Without a reduction, there are no totals.
  void store(const std::vector<Expr>& totals) {
    for (int row = 0; row < rows_; ++row) {
      const Expr body = in_row(nest_.body, row);
      builder_.assign(in_row(nest_.target, row),
                      totals.empty() ? body : with_total(body, totals[row]));
    }
  }

  KernelBuilder& builder_;
  Nest nest_;
  ir::ExprMap<Expr> limits_;  // By reduced variable.
  std::span<const Range> ranges_;
  const VectorSchedule& schedule_;
  int rows_ = 1;  // Of the block that is being written.
};

}  // namespace

void lower_nest(KernelBuilder& builder, const Nest& nest, std::span<const Range> ranges,
                const VectorSchedule& schedule) {
  NestLowering(builder, nest, ranges, schedule).axes_from(0);
}

NestSchedule NestSchedule::choose(Choices& choices, const Nest& nest, const CpuTarget& target) {
  NestSchedule schedule = {choose_vectors(choices, schedule_vectors(nest, target), nest, target)};
  VectorSchedule& vectors = schedule.vectors;
  if (auto window = WindowBlock::of(nest, vectors.variable, vectors.lanes, target);
      window && choices.whether("window", true)) {
    window->size = static_cast<int>(choices.within("window_size", window->size, 1, window->size));
    schedule.window = window;
    vectors.unroll = 1;
  } else if (const auto tiles = TransposedTiles::of(nest, target.lanes(ElementType::kF32));
             tiles && choices.whether("transposes", true)) {
    schedule.tiles = tiles;
    vectors = {tiles->along, tiles->side, 1};
  } else {
    schedule_rows(vectors, nest, target);
    if (vectors.row)
      vectors.rows = static_cast<int>(choices.within("rows", vectors.rows, 1, vectors.rows));
  }
  return schedule;
}

int NestSchedule::granule(const Expr& axis) const {
  if (tiles && axis == tiles->across) return std::max(tiles->side, kShortestTransposedRun);
  if (window && axis == window->position) return window->size;
  if (window && axis == window->outputs) return static_cast<int>(typical_extent(axis));
  if (axis == vectors.row) return vectors.rows;
  return axis == vectors.variable ? vectors.lanes : 1;
}

std::vector<int64_t> NestSchedule::shares(Choices& choices, std::span<const Expr> axes,
                                          double work_per_point) const {
  // The other axes are shared out in whole blocks.
  const auto block_along = [&](const Expr& axis) {
    return axis == vectors.variable ? 1 : granule(axis);
  };
  for (const Expr& axis : axes) work_per_point *= block_along(axis);
  std::vector<int64_t> sizes = choose_shares(choices, axes, work_per_point, vectors.variable,
                                             vectors.lanes * vectors.unroll);
  for (size_t axis = 0; axis < axes.size(); ++axis) sizes[axis] *= block_along(axes[axis]);
  return sizes;
}

std::string NestSchedule::to_string() const {
  if (tiles) return tiles->to_string();
  return vectors.to_string() + (window ? "; " + window->to_string() : "");
}

void NestSchedule::lower(KernelBuilder& builder, const Nest& nest,
                         std::span<const Range> ranges) const {
  if (tiles) return lower_transpose(builder, nest, ranges, *tiles);
  if (window) return lower_window(builder, nest, ranges, *window);
  lower_nest(builder, nest, ranges, vectors);
}

}  // namespace plait::compiler
