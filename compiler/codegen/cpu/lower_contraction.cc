#include "compiler/codegen/cpu/lower_contraction.h"

#include <numeric>

#include "compiler/codegen/compensated_sums.h"
#include "compiler/codegen/half_floats.h"
#include "compiler/ir/dispatch.h"

namespace plait::compiler {
namespace {

using ir::Expr;

constexpr int kShortEpilogue = 12;
constexpr int64_t kMostRowsToWidenInRegisters = 48;

class ContractionLowering {
 public:
  ContractionLowering(KernelBuilder& builder, Routines& routines, const TiledContraction& tiled,
                      Nest nest, const Addressing& addressing, Range rows)
      : builder_(builder),
        routines_(routines),
        contraction_(tiled.contraction),
        schedule_(tiled.schedule),
        routine_{contraction_.type(), schedule_.tile,       contraction_.row_stride,
                 tiled.panel_stride,  contraction_.group(), contraction_.column_operand.type()},
        nest_(std::move(nest)),
        rows_(std::move(rows)),
        all_rows_(ir::element_count(extents_of(contraction_.rows))),
        taps_(ir::element_count(extents_of(contraction_.taps))),
        depth_(floor_div(extent_of(contraction_.depth), routine_.group)),
        block_depth_(ceil_div(Expr(schedule_.block_depth), routine_.group)),
        // Never zero, so that an empty sum still stores its result.
        tap_range_{0, max(taps_, 1)},
        depth_range_{0, max(depth_, 1)},
        row_(row_variable(contraction_, ir::kMaxAxes)) {
    std::vector<Expr> values = row_indices(contraction_, row_);
    values[contraction_.depth.id()] = 0;
    nest_.body = substitute(nest_.body, values);
    nest_.target = substitute(nest_.target, values);
    row_start_ = substitute(addressing(contraction_.row_load), values);
    row_guard_ = substitute(contraction_.row_guard, values);
    for (const Expr& tap : contraction_.taps) values[tap.id()] = 0;
    panel_start_ = substitute(addressing(contraction_.column_operand), values);

    // Partial sums wait in memory only if the reduction takes several blocks.
    in_one_pass_ = is_true(less_equal(tap_range_.count, schedule_.block_taps) &
                           less_equal(depth_range_.count, block_depth_));
    table_ = builder.scratch(ElementType::kI64, tap_range_.count * schedule_.block_rows);
    totals_ = builder.scratch(
        routine_.type, (in_one_pass_ ? tile().rows : schedule_.block_rows) * tile().columns());
    if (needs_compensation(ir::Combiner::kSum, routine_.type,
                           ceil_div(tap_range_.count, schedule_.block_taps) *
                               ceil_div(depth_range_.count, block_depth_))) {
      settled_ = builder.scratch(routine_.type, schedule_.block_rows * tile().columns());
      blocks_begun_ = builder.local();
    }
    if (schedule_.widens_blocks && routine_.panel_stride == Expr(tile().columns()))
      widens_blocks_ = less(kMostRowsToWidenInRegisters, all_rows_);
    if (!is_false(widens_blocks_)) {
      widened_ =
          builder.scratch(routine_.type, schedule_.block_taps * block_depth_ * tile().columns());
    }
  }

  void list_rows() {
    Expr row_address = address_of(row_start_);
    if (!is_true(row_guard_)) {
      const Expr& depth = contraction_.depth;
      const Expr filling = widen_halves(as_stored(contraction_.row_padding));
      const int padding = builder_.scratch(filling.type(), extent_of(depth));
      builder_.vector_loop(
          depth, Range::whole(extent_of(depth)), tile().lanes, tile().lanes,
          [&](int) { builder_.assign(builder_.element(padding, depth), filling); });
      row_address = select(row_guard_, row_address, ir::address(padding, 0));
    }
    const Expr tap = ir::flatten_index(extents_of(contraction_.taps), contraction_.taps);
    const Expr entry = builder_.element(table_, tap * schedule_.block_rows + row_ - rows_.begin);
    if (contraction_.taps.empty())
      return builder_.loop(row_, rows_, 1, [&] { builder_.assign(entry, row_address); });
    // With a short depth, listing takes as long as multiplying, unless it is done in vectors and
    // the divisions that find a row's position stay outside the loops over the taps.
    const int lanes = tile().lanes * size_of(routine_.type) / size_of(ElementType::kI64);
    builder_.loop(row_, rows_, lanes, [&] {
      builder_.lanes(row_, lanes, rows_.end() - row_, [&] {
        builder_.loops(contraction_.taps, [&] { builder_.assign(entry, row_address); });
      });
    });
  }

  void multiply_panel(const Expr& panel) {
    const Expr first_column = panel * tile().columns();
    builder_.assign(contraction_.column, first_column);
    const Expr start = builder_.hold(address_of(panel_start_));
    const Expr tap = builder_.local();
    const Expr depth = builder_.local();
    if (blocks_begun_) builder_.assign(blocks_begun_, 0);
    builder_.loop(tap, tap_range_, schedule_.block_taps, [&] {
      builder_.loop(depth, depth_range_, block_depth_, [&] {
        if (blocks_begun_) builder_.assign(blocks_begun_, blocks_begun_ + 1);
        multiply_block(start, first_column, tap, depth);
      });
    });
  }

 private:
  static Expr address_of(const Expr& element) {
    return ir::address(element.id(), element.operand(0));
  }
  const RegisterTile& tile() const { return schedule_.tile; }

  // Takes every row through one block of the panel, and meanwhile fetches the next block.
  void multiply_block(const Expr& panel_start, const Expr& first_column, const Expr& tap,
                      const Expr& depth) {
    const Expr step_bytes = routine_.panel_stride * routine_.column_bytes();
    TileRoutine::Arguments arguments = {
        .table_step = schedule_.block_rows * size_of(ElementType::kI64),
        .taps = builder_.hold(min(taps_ - tap, schedule_.block_taps)),
        .depth_begin = depth,
        .depth_count = builder_.hold(min(depth_ - depth, block_depth_)),
        .panel = builder_.hold(panel_start + (tap * depth_ + depth) * step_bytes),
        .resumes = tap + depth};
    const Expr steps = builder_.hold(arguments.taps * arguments.depth_count);
    const bool is_dense = routine_.panel_stride.as_integer() == tile().columns();
    const Expr calls = max(ceil_div(rows_.count, tile().rows), 1) * tile().parts;
    arguments.prefetch_step = is_dense ? builder_.hold(ceil_div(step_bytes, calls)) : 0;
    arguments.prefetch = builder_.local();
    builder_.assign(arguments.prefetch,
                    is_dense ? arguments.panel + steps * step_bytes : arguments.panel);
    const Expr is_last = in_one_pass_ ? ir::boolean(true)
                                      : less_equal(tap_range_.count, tap + schedule_.block_taps) &
                                            less_equal(depth_range_.count, depth + block_depth_);
    builder_.branch(widens_blocks_, [&] { widen_block(arguments.panel, steps); });

    const Expr offset = builder_.local();
    builder_.loop(offset, {0, rows_.count}, tile().rows, [&] {
      const Range rows = {rows_.begin + offset,
                          builder_.hold(min(rows_.count - offset, tile().rows))};
      const Expr first_total = in_one_pass_ ? 0 : offset * tile().columns();
      arguments.table = ir::address(table_, tap * schedule_.block_rows + offset);
      arguments.result = ir::address(totals_, first_total);
      builder_.branch(~widens_blocks_,
                      [&] { call_routine(routine_, rows.count, first_column, arguments); });
      builder_.branch(widens_blocks_, [&] {
        TileRoutine plain = routine_;
        plain.column_type = plain.type;
        TileRoutine::Arguments on_copy = arguments;
        on_copy.panel = ir::address(widened_, 0);
        call_routine(plain, rows.count, first_column, on_copy);
      });
      builder_.assign(arguments.prefetch,
                      arguments.prefetch + steps * arguments.prefetch_step * tile().parts);
      if (blocks_begun_) compensate_tile(rows.count, first_total, is_last);
      builder_.branch(is_last, [&] { store_tile(rows, first_column, first_total); });
    });
  }

  // As CompensatedSums does, with a block for a step. A short depth never gets to settle.
  void compensate_tile(const Expr& rows, const Expr& first_total, const Expr& is_last) {
    const Expr is_due = equal(mod(blocks_begun_, kStepsPerSettling), 0) | is_last;
    builder_.branch(less_equal(kStepsPerSettling, blocks_begun_) & is_due, [&] {
      const Expr place = ir::variable(ir::kMaxAxes + 1, schedule_.block_rows * tile().columns());
      const Range places = {first_total, rows * tile().columns(), tile().columns()};
      builder_.vector_loop(place, places, tile().lanes, tile().lanes, [&](int lanes) {
        const Expr running = builder_.local(routine_.type, lanes);
        const Expr settled = builder_.local(routine_.type, lanes);
        builder_.assign(running, builder_.element(totals_, place));
        builder_.assign(
            settled, if_else(equal(blocks_begun_, kStepsPerSettling), ir::number(routine_.type, 0),
                             builder_.element(settled_, place)));
        settle(builder_, settled, running);
        builder_.assign(builder_.element(settled_, place), settled);
        builder_.assign(builder_.element(totals_, place),
                        select(is_last, settled + running, running));
      });
    });
  }

  void widen_block(const Expr& address, const Expr& steps) {
    const int block = builder_.buffer(routine_.column_type, address);
    const Expr step = builder_.local();
    const Expr lane = ir::variable(ir::kMaxAxes + 1, tile().lanes);
    builder_.assign(lane, 0);
    builder_.lanes(lane, tile().lanes, {}, [&] {
      builder_.loop(step, {0, steps}, 1, [&] {
        for (int column = 0; column < tile().columns(); column += tile().lanes) {
          const Expr position = step * tile().columns() + column + lane;
          builder_.assign(builder_.element(widened_, position),
                          cast(routine_.type, builder_.element(block, position)));
        }
      });
    });
  }

  void call_routine(TileRoutine routine, const Expr& rows, const Expr& first_column,
                    const TileRoutine::Arguments& arguments) {
    std::optional<int64_t> all_rows = rows_.count.as_integer();
    if (!all_rows && schedule_.block_rows % tile().rows == 0) all_rows = all_rows_.as_integer();
    for (int count = tile().rows; count > 0; --count) {
      if (count > std::min(all_rows_.interval().max, schedule_.block_rows)) continue;
      if (all_rows && count != tile().rows && count != *all_rows % tile().rows) continue;
      routine.tile = tile_of(count);
      builder_.branch(equal(rows, count), [&] { call_on_parts(routine, first_column, arguments); });
    }
  }

  // Few rows leave registers for several parts at once. A single row needs none for its operands.
  RegisterTile tile_of(int rows) const {
    int joined = rows == 1 ? tile().rows : (tile().rows + 1) / (rows + 1);
    while (tile().parts % joined != 0) --joined;
    return {rows, tile().vectors * joined, tile().lanes, tile().parts / joined};
  }

  // Calls it for each part of the panel that is not all padding.
  void call_on_parts(const TileRoutine& routine, const Expr& first_column,
                     TileRoutine::Arguments arguments) {
    arguments.prefetch_step = arguments.prefetch_step * (tile().parts / routine.tile.parts);
    if (routine.tile.parts == 1) return builder_.add(routine.call(routines_, arguments));
    const int width = routine.tile.part_columns();
    const Expr columns = min(extent_of(contraction_.column) - first_column, tile().columns());
    const Expr part = builder_.local();
    builder_.loop(part, {0, builder_.hold(ceil_div(columns, width))}, 1, [&] {
      arguments.panel = arguments.panel + part * width * routine.column_bytes();
      arguments.result = arguments.result + part * width * size_of(routine.type);
      arguments.prefetch = arguments.prefetch +
                           part * arguments.taps * arguments.depth_count * arguments.prefetch_step;
      builder_.add(routine.call(routines_, arguments));
    });
  }

  void store_tile(const Range& rows, const Expr& first_column, const Expr& first_total) {
    const Expr& column = contraction_.column;
    Range columns = {first_column, tile().columns(), tile().columns()};
    if (mod(extent_of(column), tile().columns()).as_integer() != 0) {
      columns.count = builder_.hold(min(extent_of(column) - first_column, tile().columns()));
      columns.multiple = std::gcd(columns.multiple, Range::whole(extent_of(column)).multiple);
    }
    const Expr total = builder_.element(
        totals_, first_total + (row_ - rows.begin) * tile().columns() + column - first_column);
    // An activation is one long chain of instructions, so several vectors go through it together.
    const int wide =
        ir::cost_of(nest_.body) > kShortEpilogue ? tile().part_columns() : tile().lanes;
    builder_.loop(row_, rows, 1, [&] {
      builder_.vector_loop(column, columns, wide, tile().lanes, [&](int) {
        builder_.assign(nest_.target, with_total(nest_.body, total));
      });
    });
  }

  KernelBuilder& builder_;
  Routines& routines_;
  const Contraction& contraction_;
  const ContractionSchedule& schedule_;
  TileRoutine routine_;
  Nest nest_;
  Range rows_;
  Expr all_rows_;
  Expr taps_;
  // In steps, each of which takes a group.
  Expr depth_;
  Expr block_depth_;
  Range tap_range_;
  Range depth_range_;
  Expr row_;
  Expr row_start_;
  Expr row_guard_;
  Expr panel_start_;
  bool in_one_pass_ = false;
  int table_ = 0;
  int totals_ = 0;
  // Only where the totals need compensation.
  int settled_ = 0;
  Expr blocks_begun_;
  Expr widens_blocks_ = ir::boolean(false);
  int widened_ = 0;
};

}  // namespace

std::optional<TiledContraction> TiledContraction::of(const ir::Function& function, const ir::Op& op,
                                                     const CpuTarget& target) {
  std::optional<Contraction> contraction = match_contraction(function, op);
  if (!contraction) return std::nullopt;
  if (contraction->needs_dense_rows() && contraction->row_stride.as_integer() != 1)
    return std::nullopt;
  const ContractionSchedule schedule = schedule_contraction(*contraction, target);
  const std::optional<Expr> stride = compiler::panel_stride(function, *contraction, schedule.tile);
  if (!stride) return std::nullopt;
  return TiledContraction{std::move(*contraction), schedule, *stride};
}

void lower_contraction(KernelBuilder& builder, Routines& routines, const TiledContraction& tiled,
                       const Nest& nest, const Addressing& addressing, const Range& rows,
                       const Range& panels) {
  ContractionLowering lowering(builder, routines, tiled, nest.expanded(), addressing, rows);
  lowering.list_rows();
  const Expr panel = builder.local();
  builder.loop(panel, panels, 1, [&] { lowering.multiply_panel(panel); });
}

}  // namespace plait::compiler
