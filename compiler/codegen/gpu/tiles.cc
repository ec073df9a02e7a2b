// Contractions. A workgroup computes a tile of results, and each of its threads a block of that in
// registers. Slices of both operands pass through two stages of shared memory: the next slice is
// on its way from global memory while the present one is multiplied.
#include <fmt/core.h>

#include "compiler/codegen/compensated_sums.h"
#include "compiler/codegen/gpu/forms.h"
#include "compiler/codegen/gpu/quads.h"
#include "compiler/codegen/gpu/tiling.h"
#include "compiler/codegen/half_floats.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// Steps of depth in a slice. Eight f32 fill a sector of memory.
constexpr int kSliceDepth = 8;
// With fewer workgroups, small tiles or pieces of the depth keep more of a card busy.
constexpr int64_t kFewestLargeTiles = 24;
constexpr int64_t kAmpleTiles = 128;
// A piece is long enough that storing and combining it costs little.
constexpr int64_t kFewestSlicesInPiece = 32;
// Some drivers end a thread's loops after 65,535 trips.
constexpr int64_t kMostSlicesInPiece = 4096;

struct TileShape {
  int rows;
  int columns;
  int thread_rows;
  int thread_columns;

  int threads() const { return rows / thread_rows * columns / thread_columns; }
};
// A card reads one word of shared memory for every four FMAs, so a block of 8 x 8 would only just
// keep up.
constexpr TileShape kLargeTile = {128, 64, 16, 8};
constexpr TileShape kSmallTile = {32, 64, 4, 4};

Expr count_rows(const Contraction& contraction) {
  return ir::element_count(extents_of(contraction.rows));
}
Expr slices_per_tap(const Contraction& contraction) {
  return ceil_div(extent_of(contraction.depth), kSliceDepth);
}
Expr count_slices(const Contraction& contraction) {
  return ir::element_count(extents_of(contraction.taps)) * slices_per_tap(contraction);
}
ir::Shape tile_grid(const Contraction& contraction, const TileShape& shape) {
  ir::Shape grid = extents_of(contraction.batches);
  grid.push_back(ceil_div(count_rows(contraction), shape.rows));
  grid.push_back(ceil_div(extent_of(contraction.column), shape.columns));
  return grid;
}

// Where the shape is fixed, pieces can make up for too few large tiles.
bool may_split_large_tiles(const Contraction& contraction) {
  return ir::element_count(tile_grid(contraction, kLargeTile)).as_integer() &&
         count_slices(contraction).as_integer() >= 2 * kFewestSlicesInPiece;
}

constexpr int kFewestLargeTileRows = kLargeTile.rows * 3 / 4;

Expr takes_large_tiles(const Contraction& contraction) {
  // Only 4-byte elements leave room for large tiles in registers and in shared memory.
  Expr fills = ir::boolean(size_of(contraction.type()) == 4) &
               less_equal(kFewestLargeTileRows, count_rows(contraction)) &
               less_equal(kLargeTile.columns * 3 / 4, extent_of(contraction.column));
  if (may_split_large_tiles(contraction)) return fills;
  // A depth that must be split is left to small tiles.
  return fills &
         less_equal(kFewestLargeTiles, ir::element_count(tile_grid(contraction, kLargeTile))) &
         less_equal(count_slices(contraction), kMostSlicesInPiece);
}

class TileLowering {
 public:
  TileLowering(DispatchMemory& memory, ir::ValueId value, const Contraction& contraction,
               TileShape shape)
      : builder_(memory),
        contraction_(contraction),
        shape_(shape),
        type_(contraction.type()),
        nest_(Nest::of(memory.function(), value, builder_.addressing()).expanded()) {
    rows_ = {.variable = row_variable(contraction, kRowVariable),
             .extent = count_rows(contraction),
             .size = shape.rows,
             .per_thread = shape.thread_rows};
    columns_ = {.variable = contraction.column,
                .extent = extent_of(contraction.column),
                .size = shape.columns,
                .per_thread = shape.thread_columns};
    const std::vector<Expr> values = row_indices(contraction, rows_.variable);
    nest_.body = substitute(nest_.body, values);
    nest_.target = substitute(nest_.target, values);
    const auto widened = [&](const Expr& load) {
      return widen_halves(cast(type_, builder_.addressing()(load)));
    };
    rows_.load = substitute(widened(contraction.row_load), values);
    rows_.padding = cast(type_, contraction.row_padding);
    rows_.guard = substitute(contraction.row_guard, values);
    const Expr& operand = contraction.column_operand;
    const bool is_guarded = operand.is(ir::ScalarOp::kIf);
    columns_.load = widened(is_guarded ? operand.operand(1) : operand);
    columns_.padding = ir::number(type_, 0);
    columns_.guard = is_guarded ? operand.operand(0) : ir::boolean(true);
  }

  LoweredKernel run(const std::optional<Pieces>& pieces, const Expr& condition) && {
    ir::Shape grid = tile_grid(contraction_, shape_);
    grid.push_back(pieces ? pieces->count : 1);
    const std::vector<Expr> point = builder_.launch(grid, shape_.threads());
    const size_t batches = contraction_.batches.size();
    for (size_t axis = 0; axis < batches; ++axis)
      builder_.assign(contraction_.batches[axis], point[axis]);
    const int threads_in_row = shape_.columns / shape_.thread_columns;
    prepare(rows_, point[batches], floor_div(builder_.thread(), threads_in_row));
    prepare(columns_, point[batches + 1], mod(builder_.thread(), threads_in_row));

    Range slices = {0, count_slices(contraction_)};
    Expr compensated_slices = 0;
    if (pieces) {
      const Expr length = ceil_div(slices.count, pieces->count);
      // The longest depths come here, and only a small tile has the registers to spare.
      if (shape_.rows == kSmallTile.rows) compensated_slices = length;
      const Expr begin = builder_.hold(point.back() * length);
      slices = {begin, builder_.hold(min(slices.count - begin, length))};
      builder_.bind(pieces->variable(), point.back());
      pieces->redirect(builder_, nest_);
    }
    multiply(slices, compensated_slices);
    store_block();
    return std::move(builder_).finish(
        fmt::format("tiles of {} x {}, {} x {} for each thread{}", shape_.rows, shape_.columns,
                    shape_.thread_rows, shape_.thread_columns,
                    pieces ? ", in pieces of depth" : ""),
        condition);
  }

 private:
  // The rows of the tile and their operand, or its columns and theirs.
  struct Side {
    Expr variable;
    Expr extent;
    int size = 0;
    int per_thread = 0;
    Expr load;
    Expr guard;
    Expr padding;

    Expr first;                // Of the tile.
    Expr own_offset;           // Within the tile, of this thread's first quad.
    bool along_depth = false;  // Which way neighbouring threads fetch.
    int width = 1;             // How many elements each fetches at once.
    int stages = 0;            // The buffer in shared memory.
    std::vector<Expr> fetched;

    // A thread's quads lie apart, so that neighbouring threads read neighbouring quads.
    int quads() const { return per_thread / kQuad; }
    int quad_offset(int quad) const { return quad * size / quads(); }
    // The extra quad spreads stores along the depth over all banks.
    int pitch() const { return size + kQuad; }
    Expr stage_element(const KernelBuilder& builder, const Expr& stage, const Expr& step,
                       const Expr& offset) const {
      return builder.element(stages, (stage * kSliceDepth + step) * pitch() + offset);
    }
  };

  void prepare(Side& side, const Expr& tile, const Expr& position) {
    side.first = builder_.hold(tile * side.size);
    side.own_offset = position * kQuad;
    side.along_depth = transactions_along(side.load, contraction_.depth) <=
                       transactions_along(side.load, side.variable);
    const Expr& along = side.along_depth ? contraction_.depth : side.variable;
    if (divides_into_quads({side.load}, along) && side.load.uses(along.id()) &&
        !side.guard.uses(along.id()))
      side.width = kQuad;
    side.stages = builder_.shared(type_, 2 * kSliceDepth * side.pitch());
    side.fetched.resize(std::max(side.size * kSliceDepth / shape_.threads(), side.width));
    for (Expr& holder : side.fetched) holder = builder_.local(type_);
  }

  // Calls `action` with the offset and the step of depth of each run that this thread fetches.
  void each_run(
      const Side& side,
      const std::function<void(const Expr&, const Expr&, std::span<const Expr>)>& action) {
    for (size_t first = 0; first < side.fetched.size(); first += side.width) {
      const Expr index = builder_.thread() * side.width + first * shape_.threads();
      const int line = side.along_depth ? kSliceDepth : side.size;
      const Expr fast = mod(index, line);
      const Expr slow = floor_div(index, line);
      builder_.branch(less(index, side.size * kSliceDepth), [&] {
        action(side.along_depth ? slow : fast, side.along_depth ? fast : slow,
               std::span(side.fetched).subspan(first, side.width));
      });
    }
  }

  // Whatever lies outside an operand is its padding, which for the columns is zero.
  void fetch(const Expr& slice) {
    const Expr per_tap = slices_per_tap(contraction_);
    Items{contraction_.taps}.go_to(builder_, floor_div(slice, per_tap));
    const Expr first_step =
        builder_.hold((contraction_.taps.empty() ? slice : mod(slice, per_tap)) * kSliceDepth);
    for (const Side* side : {&rows_, &columns_}) {
      each_run(*side, [&](const Expr& offset, const Expr& step, std::span<const Expr> holders) {
        for (const Expr& holder : holders) builder_.assign(holder, side->padding);
        builder_.assign(side->variable, side->first + offset);
        builder_.assign(contraction_.depth, first_step + step);
        const Expr is_inside =
            is_within(side->first + offset, side->extent, side->size) &
            is_within(first_step + step, extent_of(contraction_.depth), kSliceDepth);
        builder_.branch(is_inside & side->guard, [&] {
          const std::vector<Expr> values =
              read_steps(builder_, side->load,
                         side->along_depth ? contraction_.depth : side->variable, side->width);
          for (int i = 0; i < side->width; ++i) builder_.assign(holders[i], values[i]);
        });
      });
    }
  }

  // `index` lies in a span of `size` that starts at a multiple of that, below the extent.
  static Expr is_within(const Expr& index, const Expr& extent, int size) {
    return mod(extent, size).as_integer() == 0 ? ir::boolean(true) : less(index, extent);
  }

  void share_fetched(const Side& side, const Expr& stage) {
    each_run(side, [&](const Expr& offset, const Expr& step, std::span<const Expr> holders) {
      if (!side.along_depth)
        return builder_.store_vector(side.stage_element(builder_, stage, step, offset), holders);
      for (int i = 0; i < side.width; ++i)
        builder_.assign(side.stage_element(builder_, stage, step + i, offset), holders[i]);
    });
  }

  std::vector<Expr> own_factors(const Side& side, const Expr& stage, const Expr& step) {
    std::vector<Expr> factors;
    for (int quad = 0; quad < side.quads(); ++quad) {
      const Expr element =
          side.stage_element(builder_, stage, step, side.own_offset + side.quad_offset(quad));
      std::ranges::copy(builder_.load_vector(element, kQuad), std::back_inserter(factors));
    }
    return factors;
  }

  void multiply(const Range& slices, const Expr& compensated_slices) {
    totals_.resize(static_cast<size_t>(rows_.per_thread) * columns_.per_thread);
    for (Expr& total : totals_) total = builder_.new_total(ir::Combiner::kSum, type_);
    CompensatedSums compensated(builder_, ir::Combiner::kSum, totals_, compensated_slices);
    builder_.branch(less(0, slices.count), [&] { fetch(slices.begin); });
    const Expr slice = builder_.local();
    builder_.loop(slice, slices, 1, [&] {
      const Expr stage = builder_.hold(slice & 1);
      share_fetched(rows_, stage);
      share_fetched(columns_, stage);
      builder_.add(Barrier{});
      builder_.branch(less(slice + 1, slices.end()), [&] { fetch(slice + 1); });
      const Expr step = builder_.local();
      builder_.unrolled_loop(step, kSliceDepth, 1, [&] {
        const std::vector<Expr> row_factors = own_factors(rows_, stage, step);
        const std::vector<Expr> column_factors = own_factors(columns_, stage, step);
        for (size_t i = 0; i < totals_.size(); ++i) {
          const Expr& a = row_factors[i / columns_.per_thread];
          const Expr& b = column_factors[i % columns_.per_thread];
          builder_.assign(totals_[i], is_float(type_)
                                          ? ir::apply(ir::ScalarOp::kFma, {a, b, totals_[i]})
                                          : a * b + totals_[i]);
        }
      });
      compensated.end_step();
    });
    compensated.finish();
  }

  // A loop over the block's quads, so that the kernel spells out its epilogue only once.
  void store_block() {
    const bool along_rows = transactions_along(nest_.target, rows_.variable) <
                            transactions_along(nest_.target, columns_.variable);
    const Side& fast = along_rows ? rows_ : columns_;
    const Side& slow = along_rows ? columns_ : rows_;
    std::vector<Expr> totals(kQuad);
    for (Expr& total : totals) total = builder_.local(type_);
    const Expr slow_offset = builder_.local();
    const Expr fast_offset = builder_.local();
    const Expr part = builder_.local();
    builder_.unrolled_loop(part, slow.per_thread * fast.quads(), 1, [&] {
      for (int line = 0; line < slow.per_thread; ++line) {
        for (int quad = 0; quad < fast.quads(); ++quad) {
          builder_.branch(equal(part, line * fast.quads() + quad), [&] {
            builder_.assign(slow_offset, slow.quad_offset(line / kQuad) + line % kQuad);
            builder_.assign(fast_offset, fast.quad_offset(quad));
            for (int i = 0; i < kQuad; ++i) {
              const int place = quad * kQuad + i;
              builder_.assign(totals[i], totals_[along_rows ? place * columns_.per_thread + line
                                                            : line * columns_.per_thread + place]);
            }
          });
        }
      }
      const Expr slow_index = slow.first + slow.own_offset + slow_offset;
      builder_.branch(is_within(slow_index, slow.extent, slow.size), [&] {
        builder_.assign(slow.variable, slow_index);
        store_quad(fast, fast.first + fast.own_offset + fast_offset, totals);
      });
    });
  }

  void store_quad(const Side& side, const Expr& first, std::span<const Expr> totals) {
    const auto at_step = [&](int step, const KernelBuilder::Body& body) {
      builder_.branch(is_within(first + step, side.extent, side.size), [&] {
        builder_.assign(side.variable, first + step);
        body();
      });
    };
    if (mod(side.extent, kQuad).as_integer() == 0) {
      return at_step(0, [&] {
        std::vector<Expr> values = read_steps(builder_, nest_.body, side.variable, kQuad);
        for (int step = 0; step < kQuad; ++step)
          values[step] = with_total(values[step], totals[step]);
        write_steps(builder_, nest_.target, side.variable, values);
      });
    }

    // Whether this quad is a whole, aligned vector shows only at run time.
    std::vector<Expr> values(kQuad);
    for (int step = 0; step < kQuad; ++step) {
      values[step] = builder_.local(nest_.body.type());
      at_step(step, [&] { builder_.assign(values[step], with_total(nest_.body, totals[step])); });
    }
    const Expr& position = nest_.target.operand(0);
    builder_.assign(side.variable, first);
    const Expr is_whole =
        stride_along(position, side.variable.id()) == Expr(1)
            ? less(first + (kQuad - 1), side.extent) & equal(position & (kQuad - 1), 0)
            : ir::boolean(false);
    builder_.branch(is_whole, [&] { builder_.store_vector(nest_.target, values); });
    builder_.branch(~is_whole, [&] {
      for (int step = 0; step < kQuad; ++step)
        at_step(step, [&] { builder_.assign(nest_.target, values[step]); });
    });
  }

  GpuKernelBuilder builder_;
  const Contraction& contraction_;
  TileShape shape_;
  ElementType type_;
  Nest nest_;
  Side rows_;
  Side columns_;
  std::vector<Expr> totals_;
};

}  // namespace

TiledWork tiled_work(const Contraction& contraction) {
  // Placement asks this many times, so it spares itself symbolic division where it can.
  const int64_t rows = ir::typical_value(count_rows(contraction));
  const bool is_large = rows >= kFewestLargeTileRows &&
                        ir::typical_value(select(takes_large_tiles(contraction), 1, 0)) != 0;
  const TileShape shape = is_large ? kLargeTile : kSmallTile;
  ir::Shape extents = extents_of(contraction.batches);
  extents.insert(extents.end(), {ceil_div(Expr(rows), shape.rows),
                                 ceil_div(extent_of(contraction.column), shape.columns), shape.rows,
                                 shape.columns, count_slices(contraction), kSliceDepth});
  return {is_large, std::move(extents)};
}

void lower_tiles(DispatchMemory& memory, ir::ValueId value, const Contraction& contraction,
                 LoweredKernels& kernels) {
  const Expr slices = count_slices(contraction);
  // For both, 0 leaves it to the shape.
  const int tile_rows = memory.choices().among(
      "tile_rows", 0, {kSmallTile.rows, size_of(contraction.type()) == 4 ? kLargeTile.rows : 0});
  const int piece_count = memory.choices().among("pieces", 0, {1, 2, 3, 4, 8, 16});
  const auto add_variants = [&](const TileShape& shape, const Expr& condition, bool may_split) {
    const Expr tiles = max(ir::element_count(tile_grid(contraction, shape)), 1);
    const Expr wanted = piece_count > 0 ? min(slices, piece_count)
                                        : min(floor_div(slices, kFewestSlicesInPiece),
                                              floor_div(kAmpleTiles, tiles));
    const Expr count = may_split || piece_count > 0
                           ? max(max(wanted, ceil_div(slices, kMostSlicesInPiece)), 1)
                           : 1;
    if (const Expr is_whole = condition & less_equal(count, 1); !is_false(is_whole)) {
      kernels.push_back(
          TileLowering(memory, value, contraction, shape).run(std::nullopt, is_whole));
    }
    if (const Expr is_split = condition & less(1, count); !is_false(is_split)) {
      const Pieces pieces = Pieces::reserve(memory, value, count, is_split);
      kernels.push_back(TileLowering(memory, value, contraction, shape).run(pieces, is_split));
      kernels.push_back(pieces.combine(memory, value, is_split));
    }
  };

  const Expr is_large =
      tile_rows > 0 ? ir::boolean(tile_rows == kLargeTile.rows) : takes_large_tiles(contraction);
  add_variants(kLargeTile, is_large, tile_rows > 0 || may_split_large_tiles(contraction));
  add_variants(kSmallTile, ~is_large, /*may_split=*/true);
}

}  // namespace plait::compiler
