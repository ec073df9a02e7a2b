#include "compiler/codegen/cpu/lower_attention.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "compiler/codegen/cpu/lower_nest.h"
#include "compiler/codegen/cpu/masked_keys.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;

constexpr ElementType kSingle = ElementType::kF32;
constexpr int kQueriesInTile = 6;
// A workgroup's queries repay its packing, and stay in cache along with their sums.
constexpr int64_t kFewestQueryTiles = 6;
constexpr int64_t kMostQueryTiles = 48;
constexpr int64_t kWantedQueryBlocks = 8;
// Of packed keys and values together.
constexpr int64_t kMostBlockElements = int64_t{1} << 15;
// Smaller blocks follow the edge of a mask more closely.
constexpr int64_t kMostBlockKeys = 256;
constexpr int64_t kMostMaskedBlockKeys = 128;
// Smaller heads than this many products share a workgroup.
constexpr int64_t kFewestProductsInWorkgroup = 100'000;

Expr single(double value) { return ir::number(kSingle, value); }

// A tile's speed goes with its width, less a little for loading its rows.
int vectors_to_cover(int64_t columns, int lanes, int widest) {
  const auto cost = [&](int vectors) {
    return *ir::ceil_div(columns, vectors * lanes).as_integer() * (10 * vectors + 3);
  };
  int best = widest;
  for (int vectors = widest - 1; vectors > 0; --vectors) {
    if (cost(vectors) < cost(best)) best = vectors;
  }
  return best;
}

class AttentionLowering {
 public:
  AttentionLowering(KernelBuilder& builder, Routines& routines, const Attention& attention,
                    const Addressing& addressing, const CpuTarget& target, Choices& choices)
      : builder_(builder),
        routines_(routines),
        target_(target),
        total_(builder.local(kSingle)),
        attention_(attention.addressed(addressing, total_)),
        score_(expand_for_kernel(attention_.score)),
        lanes_(target.lanes(kSingle)),
        depth_(*extent_of(attention.depth).as_integer()),
        columns_(*extent_of(attention.column).as_integer()),
        key_panel_(lanes_ * target.vector_registers / 8),
        value_panel_(lanes_ * vectors_to_cover(columns_, lanes_, target.vector_registers / 8)),
        padded_columns_(*ir::ceil_div(columns_, value_panel_).as_integer() * value_panel_),
        is_few_(less(extent_of(attention.row), kQueriesInTile)) {
    const bool has_mask = may_mask_keys(attention);
    const int64_t keys = std::min(has_mask ? kMostMaskedBlockKeys : kMostBlockKeys,
                                  kMostBlockElements / (depth_ + padded_columns_));
    const int64_t panels = std::max<int64_t>(keys / key_panel_, 1);
    block_keys_ = key_panel_ * choices.within("key_panels", panels, 1, 4 * panels);
    most_tiles_ = choices.within("query_tiles", kMostQueryTiles, 1, 4 * kMostQueryTiles);
    may_skip_ = has_mask && extent_of(key()).interval().max > block_keys_ &&
                choices.whether("skips_masked_keys", true);
  }

  AttentionLaunch run() {
    const Expr& all_rows = extent_of(row());
    const Expr batches = ir::element_count(extents_of(attention_.batches));
    const Expr tiles = max(ceil_div(all_rows, kQueriesInTile), 1);
    const Expr wanted =
        min(ceil_div(kWantedQueryBlocks, max(batches, 1)), floor_div(tiles, kFewestQueryTiles));
    const Expr block_rows =
        ceil_div(tiles, max(ceil_div(tiles, most_tiles_), wanted)) * kQueriesInTile;
    const Expr blocks = ceil_div(all_rows, block_rows);
    // Packing a key is about as much work as a tile's products with it.
    const Expr products = (min(all_rows, kFewestProductsInWorkgroup) + kQueriesInTile) *
                          min(extent_of(key()), kFewestProductsInWorkgroup) * (depth_ + columns_);
    const Expr block_batches = ceil_div(kFewestProductsInWorkgroup, max(products, 1));
    allocate(min(tiles, most_tiles_) * kQueriesInTile);

    // The last queries go first, since under a causal mask they have the most to do.
    const Expr first_row =
        builder_.hold((blocks - 1 - mod(builder_.workgroup(), max(blocks, 1))) * block_rows);
    rows_ = blocks == Expr(1)
                ? Range{0, all_rows}
                : Range{first_row, builder_.hold(min(all_rows - first_row, block_rows))};
    const Expr first_batch =
        builder_.hold(floor_div(builder_.workgroup(), max(blocks, 1)) * block_batches);
    const Expr batch = builder_.local();
    builder_.loop(batch, {first_batch, builder_.hold(min(batches - first_batch, block_batches))}, 1,
                  [&] { attend(batch); });
    return {ceil_div(batches, block_batches) * blocks,
            fmt::format("attention in one pass; blocks of {} keys{}", block_keys_,
                        may_skip_ ? ", skipped where they are masked" : "")};
  }

 private:
  const Expr& row() const { return attention_.row; }
  const Expr& key() const { return attention_.key; }
  const Expr& depth() const { return attention_.depth; }
  const Expr& column() const { return attention_.column; }

  // The elements of scratch memory, at the present variables.
  Expr own_row() const { return row() - rows_.begin; }
  Expr query() const { return builder_.element(queries_, own_row() * depth_ + depth()); }
  Expr peak() const { return builder_.element(peaks_, own_row()); }
  Expr total() const { return builder_.element(totals_, own_row()); }
  Expr sum() const { return builder_.element(sums_, own_row() * padded_columns_ + column()); }
  Expr shrink() const { return builder_.element(shrinks_, row() - tile_.begin); }
  // It holds a product, then a score, and then a term.
  Expr weight(const Expr& at) const {
    return builder_.element(weights_, (row() - tile_.begin) * block_keys_ + at - keys_.begin);
  }

  // Tiles read and write whole rows and panels. What they make of the padding is never used.
  void allocate(const Expr& rows) {
    queries_ = builder_.scratch(kSingle, rows * depth_);
    sums_ = builder_.scratch(kSingle, rows * padded_columns_);
    peaks_ = builder_.scratch(kSingle, rows);
    totals_ = builder_.scratch(kSingle, rows);
    shrinks_ = builder_.scratch(kSingle, kQueriesInTile);
    weights_ = builder_.scratch(kSingle, kQueriesInTile * block_keys_);
    packed_keys_ = builder_.scratch(kSingle, block_keys_ * depth_);
    packed_values_ = builder_.scratch(kSingle, block_keys_ * padded_columns_);
    query_table_ = builder_.scratch(ElementType::kI64, rows);
    weight_table_ = builder_.scratch(ElementType::kI64, kQueriesInTile);
    const Expr entry = builder_.local();
    builder_.loop(entry, {0, rows}, 1, [&] {
      builder_.assign(builder_.element(query_table_, entry), ir::address(queries_, entry * depth_));
    });
    for (int line = 0; line < kQueriesInTile; ++line) {
      builder_.assign(builder_.element(weight_table_, line),
                      ir::address(weights_, line * block_keys_));
    }
  }

  void attend(const Expr& batch) {
    const std::vector<Expr> indices = ir::unflatten_index(extents_of(attention_.batches), batch);
    for (size_t axis = 0; axis < indices.size(); ++axis)
      builder_.assign(attention_.batches[axis], indices[axis]);
    builder_.loop(row(), rows_, 1, [&] {
      builder_.assign(peak(), first_peak());
      builder_.assign(total(), single(0));
      each_vector(column(), whole(column()), [&] { builder_.assign(sum(), single(0)); });
      compute({.axes = {depth()}, .body = attention_.query_operand, .target = query()},
              {whole(depth())});
    });

    const Expr& all_keys = extent_of(key());
    const int64_t multiple = std::gcd(whole(key()).multiple, key_panel_);
    if (all_keys.interval().max <= block_keys_) {
      block_ = 0;
      keys_ = {0, all_keys, multiple};
      builder_.branch(less(0, all_keys), [&] { take_block(); });
    } else {
      block_ = ir::variable(Attention::kVariables, ceil_div(all_keys, block_keys_));
      builder_.loop(block_, whole(block_), 1, [&] {
        const Expr first = block_ * block_keys_;
        keys_ = {first, count_from(first, all_keys, block_keys_), multiple};
        take_block();
      });
    }

    builder_.loop(row(), rows_, 1, [&] {
      builder_.assign(total_, final_total(attention_, total()));
      compute({.axes = {column()},
               .body = with_total(attention_.output, sum()),
               .target = attention_.target},
              {whole(column())});
    });
  }

  void take_block() {
    builder_.branch(~is_few_, [&] { pack_block(); });
    const Expr energy = builder_.new_total(ir::Combiner::kSum, kSingle);
    const Expr offset = builder_.local();
    builder_.loop(offset, {0, rows_.count}, kQueriesInTile, [&] {
      tile_ = {builder_.hold(rows_.begin + offset),
               builder_.hold(min(rows_.count - offset, kQueriesInTile))};
      builder_.branch(may_skip_ ? is_needed(energy) : ir::boolean(true), [&] {
        builder_.branch(is_few_, [&] { score_in_place(); });
        builder_.branch(~is_few_, [&] { score_by_tiles(offset); });
        turn_products_into_terms();
        builder_.branch(is_few_, [&] { weigh_in_place(); });
        builder_.branch(~is_few_, [&] { weigh_by_tiles(offset); });
      });
    });
  }

  // A panel of keys or of columns.
  struct Panel {
    Expr number;
    Expr lane;
    Range lanes;
    Expr index;  // Of the key or the column, at that lane.
  };

  // Panels and lanes are variables, so that keys which are stored in blocks are read as vectors.
  void each_panel(const Range& range, int64_t most, int64_t width,
                  const std::function<void(const Panel&)>& body) {
    const Expr number = ir::variable(Attention::kVariables + 1, ir::ceil_div(most, width));
    const Expr lane = ir::variable(Attention::kVariables + 2, width);
    const auto run = [&] {
      const Range lanes = {0, count_from(number * width, range.count, width),
                           std::gcd(range.multiple, width)};
      body({number, lane, lanes, range.begin + number * width + lane});
    };
    if (!number.is(ScalarOp::kVariable)) return run();
    builder_.loop(number, {0, builder_.hold(ceil_div(range.count, width))}, 1, run);
  }
  void each_key_panel(const std::function<void(const Panel&)>& body) {
    each_panel(keys_, block_keys_, key_panel_, body);
  }
  void each_value_panel(const std::function<void(const Panel&)>& body) {
    each_panel(whole(column()), columns_, value_panel_, body);
  }
  Expr packed_key(const Panel& panel) const {
    return builder_.element(packed_keys_,
                            (panel.number * depth_ + depth()) * key_panel_ + panel.lane);
  }
  Expr packed_value(const Panel& panel) const {
    return builder_.element(
        packed_values_,
        (panel.number * block_keys_ + key() - keys_.begin) * value_panel_ + panel.lane);
  }

  void pack_block() {
    each_key_panel([&](const Panel& panel) {
      compute({.axes = {depth(), panel.lane},
               .body = substitute(attention_.key_operand, key().id(), panel.index),
               .target = packed_key(panel)},
              {whole(depth()), panel.lanes});
    });
    each_value_panel([&](const Panel& panel) {
      compute({.axes = {key(), panel.lane},
               .body = substitute(attention_.value_operand, column().id(), panel.index),
               .target = packed_value(panel)},
              {keys_, panel.lanes});
    });
  }

  Expr is_needed(const Expr& energy) {
    const auto queries = [&](const TileOfScores::Visitor& visit) {
      builder_.loop(row(), tile_, 1, [&] { visit(query(), depth(), whole(depth())); });
    };
    const auto keys_and_values = [&](const TileOfScores::Visitor& visit) {
      each_key_panel([&](const Panel& panel) {
        builder_.loop(depth(), whole(depth()), 1,
                      [&] { visit(packed_key(panel), panel.lane, panel.lanes); });
      });
      each_value_panel([&](const Panel& panel) {
        builder_.loop(key(), keys_, 1,
                      [&] { visit(packed_value(panel), panel.lane, panel.lanes); });
      });
    };
    return may_have_terms(builder_, lanes_, energy,
                          {.row = row(),
                           .rows = tile_,
                           .key = key(),
                           .keys = keys_,
                           .score = score_,
                           .peak = peak(),
                           .is_packed = ~is_few_,
                           .queries = queries,
                           .keys_and_values = keys_and_values});
  }

  void score_in_place() {
    each_key_panel([&](const Panel& panel) {
      builder_.loop(row(), tile_, 1, [&] {
        compute({.axes = {panel.lane},
                 .reduced = {depth()},
                 .term = query() * substitute(attention_.key_operand, key().id(), panel.index),
                 .body = ir::accumulator(kSingle),
                 .target = weight(panel.index)},
                {panel.lanes});
      });
    });
  }

  void score_by_tiles(const Expr& offset) {
    each_key_panel([&](const Panel& panel) {
      const auto multiply_from = [&](const Expr& first, int64_t width) {
        multiply(width, key_panel_, block_keys_,
                 {.table = ir::address(query_table_, offset),
                  .depth_count = depth_,
                  .panel = ir::address(packed_keys_, panel.number * depth_ * key_panel_ + first),
                  .result = ir::address(weights_, panel.number * key_panel_ + first),
                  .resumes = 0});
      };
      const Expr is_short = less_equal(panel.lanes.count, key_panel_ / 2);
      builder_.branch(~is_short, [&] { multiply_from(0, key_panel_); });
      builder_.branch(is_short, [&] {
        const Expr first = builder_.local();
        builder_.loop(first, panel.lanes, lanes_, [&] { multiply_from(first, lanes_); });
      });
    });
  }

  // The rows take each step together, so that none waits for its own peak.
  void turn_products_into_terms() {
    builder_.loop(row(), tile_, 1, [&] {
      const Expr peaks = builder_.local(kSingle, lanes_);
      const Expr score = builder_.local(kSingle, lanes_);
      builder_.assign(peaks, peak());
      each_vector(key(), keys_, [&] {
        builder_.assign(score, with_total(score_, weight(key())));
        builder_.assign(weight(key()), score);
        builder_.assign(peaks, raised_peak(peaks, score));
      });
      const Expr raised = builder_.combine_lanes(ir::Combiner::kMax, peaks);
      builder_.assign(shrink(), peak() - raised);
      builder_.assign(peak(), raised);
    });
    const bool has_earlier_terms = block_.is(ScalarOp::kVariable);
    if (has_earlier_terms)
      each_vector(row(), tile_, [&] { builder_.assign(shrink(), exp_for_kernel(shrink())); });
    builder_.loop(row(), tile_, 1, [&] {
      const Expr terms = builder_.new_total(ir::Combiner::kSum, kSingle, lanes_);
      const Expr term = builder_.local(kSingle, lanes_);
      each_vector(key(), keys_, [&] {
        builder_.assign(term, exp_for_kernel(weight(key()) - peak()));
        builder_.assign(weight(key()), term);
        builder_.accumulate(ir::Combiner::kSum, terms, term);
      });
      const Expr added = builder_.combine_lanes(ir::Combiner::kSum, terms);
      builder_.assign(total(), has_earlier_terms ? total() * shrink() + added : added);
      if (has_earlier_terms)
        each_vector(column(), whole(column()), [&] { builder_.assign(sum(), sum() * shrink()); });
    });
  }

  void weigh_in_place() {
    const Expr term = expand_for_kernel(weight(key()) * attention_.value_operand);
    builder_.loop(row(), tile_, 1, [&] {
      builder_.vector_loop(column(), whole(column()), value_panel_, lanes_, [&](int lanes) {
        const Expr added = builder_.new_total(ir::Combiner::kSum, kSingle, lanes);
        builder_.loop(key(), keys_, 1,
                      [&] { builder_.accumulate(ir::Combiner::kSum, added, term); });
        builder_.assign(sum(), sum() + added);
      });
    });
  }

  void weigh_by_tiles(const Expr& offset) {
    each_value_panel([&](const Panel& panel) {
      multiply(
          value_panel_, value_panel_, padded_columns_,
          {.table = ir::address(weight_table_, 0),
           .depth_count = keys_.count,
           .panel = ir::address(packed_values_, panel.number * block_keys_ * value_panel_),
           .result = ir::address(sums_, offset * padded_columns_ + panel.number * value_panel_),
           .resumes = block_});
    });
  }

  // Multiplies the tile's rows by `width` columns of a panel. A last few rows take half a tile.
  void multiply(int64_t width, int64_t panel_stride, int64_t result_stride,
                TileRoutine::Arguments arguments) {
    arguments.taps = 1;
    arguments.table_step = arguments.depth_begin = arguments.prefetch_step = 0;
    arguments.prefetch = arguments.panel;
    const auto call = [&](int rows) {
      const TileRoutine routine = {.tile = {rows, static_cast<int>(width / lanes_), lanes_,
                                            static_cast<int>(result_stride / width)},
                                   .row_stride = 1,
                                   .panel_stride = panel_stride};
      builder_.add(routine.call(routines_, arguments));
    };
    const std::optional<int64_t> last = mod(extent_of(row()) - 1, kQueriesInTile).as_integer();
    const Expr is_half = last >= kQueriesInTile / 2 ? ir::boolean(false)
                                                    : less_equal(tile_.count, kQueriesInTile / 2);
    builder_.branch(~is_half, [&] { call(kQueriesInTile); });
    builder_.branch(is_half, [&] { call(kQueriesInTile / 2); });
  }

  static Range whole(const Expr& variable) { return Range::whole(extent_of(variable)); }

  // Of a part of at most `size`, which starts at a multiple of that.
  Expr count_from(const Expr& first, const Expr& extent, int64_t size) {
    return mod(extent, size).as_integer() == 0 ? size : builder_.hold(min(extent - first, size));
  }

  void each_vector(const Expr& variable, const Range& range, const KernelBuilder::Body& body) {
    builder_.vector_loop(variable, range, lanes_, lanes_, [&](int) { body(); });
  }

  // What Nest::of would give, but for loops that are around it already.
  struct Part {
    std::vector<Expr> axes;
    std::vector<Expr> reduced;
    Expr term;
    Expr body;
    Expr target;
  };

  void compute(const Part& part, const std::vector<Range>& ranges) {
    Nest nest;
    nest.axes = part.axes;
    nest.reduced = part.reduced;
    nest.term = part.term;
    nest.body = part.body;
    nest.target = part.target;
    if (nest.term) return lower_nest(builder_, nest, ranges, schedule_vectors(nest, target_));
    Choices usual;
    NestSchedule::choose(usual, nest, target_).lower(builder_, nest, ranges);
  }

  KernelBuilder& builder_;
  Routines& routines_;
  const CpuTarget& target_;
  const Expr total_;
  const Attention attention_;
  const Expr score_;
  const int lanes_;
  const int64_t depth_;
  const int64_t columns_;
  const int key_panel_;
  const int value_panel_;
  const int64_t padded_columns_;
  const Expr is_few_;
  int64_t block_keys_ = 0;
  int64_t most_tiles_ = 0;
  bool may_skip_ = false;

  // The workgroup's queries, the present tile of them, and the present block of keys.
  Range rows_;
  Range tile_;
  Expr block_;
  Range keys_;

  int queries_ = 0;
  int sums_ = 0;
  int peaks_ = 0;
  int totals_ = 0;
  int shrinks_ = 0;
  int weights_ = 0;
  int packed_keys_ = 0;
  int packed_values_ = 0;
  int query_table_ = 0;
  int weight_table_ = 0;
};

}  // namespace

AttentionLaunch lower_attention(KernelBuilder& builder, Routines& routines,
                                const Attention& attention, const Addressing& addressing,
                                const CpuTarget& target, Choices& choices) {
  return AttentionLowering(builder, routines, attention, addressing, target, choices).run();
}

}  // namespace plait::compiler
