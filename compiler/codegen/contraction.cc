#include "compiler/codegen/contraction.h"

#include <algorithm>
#include <tuple>

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;

constexpr int64_t kFewestColumns = 4;
// With fewer rows, packing an operand at run time costs more than tiles save.
constexpr int64_t kFewestRowsToPack = 4;
// Each tap takes an address for each row.
constexpr int64_t kMostTaps = 1024;
// Each row of a tile takes a general register.
constexpr int kMostTileRows = 8;

struct GuardedLoad {
  Expr load;
  Expr guard;
  Expr padding;
};

// The types of a sum and of its operands.
struct ProductTypes {
  ElementType sum;
  ElementType rows;
  ElementType columns;

  bool operator==(const ProductTypes&) const = default;
};

constexpr ProductTypes kProductTypes[] = {
    {ElementType::kF32, ElementType::kF32, ElementType::kF32},
    {ElementType::kF64, ElementType::kF64, ElementType::kF64},
    {ElementType::kF32, ElementType::kF32, ElementType::kF16},
    {ElementType::kF32, ElementType::kF32, ElementType::kI8},
    {ElementType::kF32, ElementType::kBF16, ElementType::kBF16},
    {ElementType::kI32, ElementType::kU8, ElementType::kI8}};

Expr without_cast(const Expr& expr) { return expr.is(ScalarOp::kCast) ? expr.operand(0) : expr; }

std::optional<GuardedLoad> match_guarded_load(const Expr& expr) {
  GuardedLoad result = {expr, ir::boolean(true), ir::number(expr.type(), 0)};
  if (expr.is(ScalarOp::kIf) && expr.operand(0).is_index() &&
      (expr.operand(2) == result.padding ||
       (expr.type() == ElementType::kU8 && expr.operand(2).as_integer()))) {
    result = {expr.operand(1), expr.operand(0), expr.operand(2)};
  }
  if (!result.load.is(ScalarOp::kLoad) ||
      !std::ranges::all_of(result.load.operands(), &Expr::is_index)) {
    return std::nullopt;
  }
  return result;
}

bool choose_depth(const ir::Function& function, const ir::Op& op, Contraction& contraction) {
  const Expr position = position_of(function, contraction.row_load);
  int64_t best = 0;
  for (const Expr& variable : ir::variables_over(op.reduction->extents, op.type.rank())) {
    if (!variable.is(ScalarOp::kVariable)) continue;
    contraction.taps.push_back(variable);
    const std::optional<Expr> stride = ir::stride_along(position, variable.id());
    if (!stride || !stride->is_dimension() || contraction.row_guard.uses(variable.id())) continue;
    // A last group can be filled up only where the depth is an axis of its own.
    if (mod(extent_of(variable), contraction.group()).as_integer() != 0 &&
        std::ranges::count(contraction.row_load.operands(), variable) == 0) {
      continue;
    }
    const int64_t merit = typical_extent(variable) * (stride->as_integer() == 1 ? 4 : 1);
    if (merit < best) continue;
    best = merit;
    contraction.depth = variable;
    contraction.row_stride = *stride;
  }
  std::erase(contraction.taps, contraction.depth);
  return contraction.depth && typical_count(extents_of(contraction.taps)) <= kMostTaps;
}

std::optional<Contraction> match_operands(const ir::Function& function, const ir::Op& op,
                                          const Expr& row_operand, const Expr& column_operand) {
  const ProductTypes types = {op.reduction->term.type(), row_operand.type(), column_operand.type()};
  if (std::ranges::count(kProductTypes, types) == 0) return std::nullopt;
  const auto row = match_guarded_load(row_operand);
  const auto column = match_guarded_load(column_operand);
  if (!row || !column) return std::nullopt;
  Contraction result = {.row_load = row->load,
                        .row_guard = row->guard,
                        .row_padding = row->padding,
                        .column_operand = column_operand,
                        .column_source = column->load.id()};
  if (result.has_narrow_weights() && !function.ops[result.column_source].is_constant())
    return std::nullopt;
  for (const Expr& variable : ir::variables_over(op.type.shape)) {
    if (!variable.is(ScalarOp::kVariable)) continue;
    const bool indexes_columns = column_operand.uses(variable.id());
    (indexes_columns ? result.batches : result.rows).push_back(variable);
    const bool is_wide =
        !extent_of(variable).as_integer() || typical_extent(variable) >= kFewestColumns;
    if (indexes_columns && is_wide && !row_operand.uses(variable.id())) result.column = variable;
  }
  if (!result.column || !choose_depth(function, op, result)) return std::nullopt;
  std::erase(result.batches, result.column);

  const std::optional<int64_t> rows = ir::element_count(extents_of(result.rows)).as_integer();
  if (rows && *rows < kFewestRowsToPack && !function.ops[result.column_source].is_constant()) {
    return std::nullopt;
  }
  return result;
}

// How many vectors wide a panel should be, up to `widest`.
int vectors_for(const Contraction& contraction, int lanes, int widest) {
  const std::optional<int64_t> columns = extent_of(contraction.column).as_integer();
  int vectors = widest;
  double best = 0;
  for (int candidate = 1; columns && candidate <= widest; ++candidate) {
    // Narrow tiles load more for each product, and wide ones compute more padding.
    const int64_t panels = (*columns - 1) / (candidate * lanes) + 1;
    const double speed = 1 / (static_cast<double>(panels) * (candidate + 0.3));
    if (speed > best) std::tie(best, vectors) = std::pair(speed, candidate);
  }
  return vectors;
}

// Whether the column operand lies as [panel, taps, steps of depth, column in the panel, group].
bool lies_in_groups(const ir::Function& function, const Contraction& contraction, int width) {
  const Expr& load = contraction.column_operand;
  const ir::Shape& shape = function.ops[load.id()].type.shape;
  const int group = contraction.group();
  std::vector<Expr> indices = contraction.taps;
  ir::Shape extents = extents_of(indices);
  const Expr& depth = contraction.depth;
  indices.insert(indices.end(),
                 {floor_div(depth, group), mod(contraction.column, width), mod(depth, group)});
  extents.insert(extents.end(), {floor_div(extent_of(depth), group), width, group});
  if (shape.size() < extents.size() || mod(extent_of(depth), group).as_integer() != 0) return false;
  const size_t outer = shape.size() - extents.size();
  const Expr lane = ir::variable(ir::kMaxAxes, width);
  const Expr panel = ir::variable(ir::kMaxAxes + 1, ceil_div(extent_of(contraction.column), width));
  const auto varies_in_panel = [&](const Expr& index) {
    return index.uses(depth.id()) ||
           std::ranges::any_of(contraction.taps,
                               [&](const Expr& tap) { return index.uses(tap.id()); }) ||
           substitute(index, contraction.column.id(), panel * width + lane).uses(lane.id());
  };
  return std::ranges::equal(std::span(shape).subspan(outer), extents) &&
         std::ranges::equal(std::span(load.operands()).subspan(outer), indices) &&
         std::ranges::none_of(std::span(load.operands()).first(outer), varies_in_panel);
}

}  // namespace

ElementType Contraction::type() const {
  if (row_load.type() == ElementType::kU8) return ElementType::kI32;
  return row_load.type() == ElementType::kBF16 ? ElementType::kF32 : row_load.type();
}

int Contraction::group() const {
  return static_cast<int>(size_of(type()) / size_of(row_load.type()));
}

std::optional<Contraction> match_contraction(const ir::Function& function, const ir::Op& op) {
  if (!op.runs_on_device() || !op.reduction || op.reduction->combiner != ir::Combiner::kSum)
    return std::nullopt;
  const Expr& term = op.reduction->term;
  if (!term.is(ScalarOp::kMul)) return std::nullopt;
  const Expr left = without_cast(term.operand(0));
  const Expr right = without_cast(term.operand(1));
  const auto forward = match_operands(function, op, left, right);
  const auto backward = match_operands(function, op, right, left);
  if (!forward || !backward) return forward ? forward : backward;
  // The column operand is the one that gets packed: best at compile time, and without repeats.
  const auto merit = [&](const Contraction& choice) {
    const bool repeats = std::ranges::any_of(
        choice.batches, [&](const Expr& variable) { return !choice.row_load.uses(variable.id()); });
    return std::tuple(function.ops[choice.column_source].is_constant(), !repeats,
                      choice.column.id());
  };
  return merit(*forward) >= merit(*backward) ? forward : backward;
}

Expr row_variable(const Contraction& contraction, int id) {
  const Expr rows = ir::element_count(extents_of(contraction.rows));
  return ir::variable(id, rows.as_integer() == 1 ? 2 : rows);
}

std::vector<Expr> row_indices(const Contraction& contraction, const Expr& row) {
  std::vector<Expr> values(ir::kMaxAxes);
  const std::vector<Expr> indices = ir::unflatten_index(extents_of(contraction.rows), row);
  for (size_t axis = 0; axis < indices.size(); ++axis)
    values[contraction.rows[axis].id()] = indices[axis];
  return values;
}

RegisterTile register_tile_for(const Contraction& contraction, const CpuTarget& target) {
  const int lanes = target.lanes(contraction.type());
  const int panel_lanes = lanes * target.panel_vector_bytes / target.vector_bytes;
  // A single row must take a whole line of narrow weights at each step, to keep up with memory.
  const int widest = contraction.has_narrow_weights() ? kWidestPanel / panel_lanes
                                                      : target.panel_vector_registers / 8;
  const int panel_vectors = vectors_for(contraction, panel_lanes, widest) * panel_lanes / lanes;
  int vectors = target.vector_registers / 8;
  while (panel_vectors % vectors != 0) --vectors;
  // A quarter of the registers hold operands. Without FMA, products need registers too.
  int accumulators = target.name == "x86-64-v2" ? 10 : target.vector_registers * 3 / 4;
  // Without an instruction for groups, each operand is split in two, by a mask. NEON also holds
  // products before it adds them.
  if (contraction.group() > 1 && !target.multiplies_groups_of(contraction.row_load.type()))
    accumulators = target.has("neon") ? 12 : target.vector_registers - 2 * vectors - 4;
  return {std::min(accumulators / vectors, kMostTileRows), vectors, lanes, panel_vectors / vectors};
}

std::optional<Expr> panel_stride(const ir::Function& function, const Contraction& contraction,
                                 const RegisterTile& tile) {
  const Expr& load = contraction.column_operand;
  if (!load.is(ScalarOp::kLoad)) return std::nullopt;
  if (contraction.group() > 1) {
    if (!lies_in_groups(function, contraction, tile.columns())) return std::nullopt;
    return tile.columns();
  }
  const Expr& columns = extent_of(contraction.column);
  const int64_t block = function.ops[load.id()].type.shape.back().as_integer().value_or(0);
  const bool is_padded = block > 0 && block % tile.columns() == 0 &&
                         load.operands().back() == mod(contraction.column, block);
  if (!is_padded && mod(columns, tile.columns()).as_integer() != 0) return std::nullopt;

  const Expr position = position_of(function, load);
  const Expr lane = ir::variable(ir::kMaxAxes, tile.columns());
  const Expr panel = ir::variable(ir::kMaxAxes + 1, ceil_div(columns, tile.columns()));
  const Expr in_panel =
      substitute(position, contraction.column.id(), panel * tile.columns() + lane);
  if (stride_along(in_panel, lane.id()) != Expr(1)) return std::nullopt;

  std::optional<Expr> stride = stride_along(position, contraction.depth.id());
  if (!stride || !stride->is_dimension()) return std::nullopt;
  Expr expected = *stride * extent_of(contraction.depth);
  for (size_t tap = contraction.taps.size(); tap-- > 0;) {
    if (stride_along(position, contraction.taps[tap].id()) != expected) return std::nullopt;
    expected = expected * extent_of(contraction.taps[tap]);
  }
  return stride;
}

ir::Shape extents_of(std::span<const Expr> variables) {
  ir::Shape extents;
  for (const Expr& variable : variables) extents.push_back(extent_of(variable));
  return extents;
}

Expr position_of(const ir::Function& function, const Expr& load) {
  return ir::flatten_index(function.ops[load.id()].type.shape, load.operands());
}

}  // namespace plait::compiler
