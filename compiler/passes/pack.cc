#include "compiler/passes/pack.h"

#include <algorithm>

#include "compiler/codegen/attention.h"
#include "compiler/codegen/contraction.h"
#include "compiler/passes/axis_order.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::Op;
using ir::ValueId;

// A longer panel, with gaps between its steps, would not stay in cache.
constexpr int64_t kMostUnpackedSteps = 512;
// So few terms take less time without tiles than the dispatch that would pack for them.
constexpr int64_t kMostTermsNotWorthPacking = 128;

// As wide as a GPU's tile, unless most of that would be padding.
RegisterTile gpu_panel(const Contraction& contraction) {
  constexpr int kLanes = 16;
  constexpr int64_t kMostVectors = 4;
  const int64_t columns =
      std::min(extent_of(contraction.column).interval().max, kMostVectors * kLanes);
  return {.vectors = static_cast<int>((columns + kLanes - 1) / kLanes), .lanes = kLanes};
}

class Packer {
 public:
  Packer(ir::Function& function, std::span<const Target> targets)
      : function_(function), targets_(targets) {
    for (const Op& op : function.ops)
      next_dispatch_ = std::max(next_dispatch_, op.dispatch.value_or(-1) + 1);
  }

  void run() {
    const auto count = static_cast<ValueId>(function_.ops.size());
    // An attention packs its keys and values itself, a block at a time.
    std::vector<bool> packs_itself(count);
    for (const ir::Dispatch& dispatch : ir::dispatches_of(function_)) {
      if (!match_attention(function_, dispatch)) continue;
      for (const ValueId value : dispatch.ops) packs_itself[value] = true;
    }
    for (ValueId value = 0; value < count; ++value) {
      const std::optional<int> dispatch = function_.ops[value].dispatch;
      if (!dispatch || (value > 0 && dispatch != function_.ops[value - 1].dispatch)) end_dispatch();
      if (!packs_itself[value]) pack_operands(value);
      current_.push_back(value);
    }
    end_dispatch();
    function_.reorder(order_);
    function_.tidy();
  }

 private:
  void end_dispatch() {
    order_.insert(order_.end(), current_.begin(), current_.end());
    current_.clear();
  }

  void pack_operands(ValueId value) {
    std::optional<Contraction> contraction = match_contraction(function_, function_.ops[value]);
    // What is packed must exist before the dispatch starts.
    if (!contraction || is_current(contraction->column_source)) return;
    const Target& target = targets_[function_.ops[value].device.value_or(0) % targets_.size()];
    const int group = target.cpu ? contraction->group() : 1;
    const bool must_be_dense = !is_true(contraction->row_guard) || group > 1;
    if ((must_be_dense && contraction->row_stride.as_integer() != 1) ||
        mod(extent_of(contraction->depth), group).as_integer() != 0) {
      if (!make_depth_contiguous(value, *contraction, group)) return;
      contraction = match_contraction(function_, function_.ops[value]);
      if (!contraction || mod(extent_of(contraction->depth), group).as_integer() != 0) return;
    }

    const RegisterTile tile =
        target.cpu ? register_tile_for(*contraction, *target.cpu) : gpu_panel(*contraction);
    if (!reads_well(value, *contraction, tile, target))
      pack_columns(value, *contraction, tile.columns(), group);
  }

  bool reads_well(ValueId value, const Contraction& contraction, const RegisterTile& tile,
                  const Target& target) const {
    const std::optional<Expr> stride = panel_stride(function_, contraction, tile);
    if (stride == Expr(tile.columns())) return true;
    if (function_.ops[contraction.column_source].is_constant()) return false;
    // What is updated in place is large, and lasts: packing would copy all of it at each call.
    if (stride && function_.ops[contraction.column_source].update) return true;
    const Op& op = function_.ops[value];
    const Expr terms = op.type.elements() * ir::element_count(op.reduction->extents);
    if (terms.interval().max <= kMostTermsNotWorthPacking) return true;
    if (target.cpu) return stride && typical_count(op.reduction->extents) <= kMostUnpackedSteps;
    // A GPU rearranges tiles in shared memory, as long as it can fetch them in runs.
    const Expr position =
        position_of(function_, collect(contraction.column_operand, ir::ScalarOp::kLoad).back());
    return stride_along(position, contraction.column.id()) == Expr(1) ||
           stride_along(position, contraction.depth.id()) == Expr(1);
  }

  bool is_current(ValueId value) const { return std::ranges::count(current_, value) > 0; }

  // Padding is read from a dense row of zeros, so the rows beside it must be dense too. Zeros
  // fill up the last group of the depth.
  bool make_depth_contiguous(ValueId user, const Contraction& contraction, int group) {
    const Expr& load = contraction.row_load;
    const int axis =
        static_cast<int>(std::ranges::find_if(load.operands(),
                                              [&](const Expr& index) {
                                                return index.uses(contraction.depth.id());
                                              }) -
                         load.operands().begin());
    if (axis == load.operands().size() || is_current(load.id())) return false;
    const AxisOrder order = order_ending_with(function_.ops[load.id()].type.rank(), {&axis, 1});
    Op copy = reordered_copy(function_, load.id(), order);
    const Expr& depth = contraction.depth;
    const Expr whole = ceil_div(extent_of(depth), group) * group;
    const bool grows = mod(extent_of(depth), group).as_integer() != 0;
    if (grows) {
      if (load.operands()[axis] != depth || copy.type.shape.back() != extent_of(depth))
        return false;
      copy.type.shape.back() = whole;
      copy.body =
          lengthened(copy.body, ir::variable(copy.type.rank() - 1, whole), extent_of(depth));
    }
    const Expr copied =
        function_.load(add_before(user, std::move(copy)), permuted(load.operands(), order));
    Op& op = function_.ops[user];
    Expr& term = op.reduction->term;
    term = rewrite(term, ir::ScalarOp::kLoad,
                   [&](const Expr& other) { return other == load ? copied : other; });
    if (!grows) return true;
    const Expr longer = ir::variable(depth.id(), whole);
    const Expr rows = if_else(contraction.row_guard, copied, contraction.row_padding);
    term = cast(term.type(), substitute(rows, depth.id(), longer)) *
           cast(term.type(), lengthened(contraction.column_operand, longer, extent_of(depth)));
    op.reduction->extents[depth.id() - op.type.rank()] = whole;
    return true;
  }

  // With `longer` for the variable of its number, and zeros from `extent` on.
  static Expr lengthened(const Expr& operand, const Expr& longer, const Expr& extent) {
    return if_else(less(longer, extent), substitute(operand, longer.id(), longer),
                   ir::number(operand.type(), 0));
  }

  // The packed axes are: batches, panel, taps, depth, and the column within the panel. A group of
  // the depth comes after those.
  void pack_columns(ValueId user, const Contraction& contraction, int width, int group) {
    const Expr& columns = extent_of(contraction.column);
    std::vector<Expr> indices = contraction.batches;
    const size_t panel_axis = indices.size();
    indices.push_back(contraction.column);
    indices.insert(indices.end(), contraction.taps.begin(), contraction.taps.end());
    indices.push_back(contraction.depth);
    if (indices.size() + 1 >= ir::kMaxAxes) return;

    Op packed = {.type = {contraction.column_operand.type(), extents_of(indices)}};
    packed.type.shape[panel_axis] = ceil_div(columns, width);
    packed.type.shape.back() = floor_div(extent_of(contraction.depth), group);
    packed.type.shape.emplace_back(width);
    if (group > 1) packed.type.shape.emplace_back(group);
    const std::vector<Expr> variables = ir::variables_over(packed.type.shape);
    const Expr column = variables[panel_axis] * width + variables[indices.size()];
    std::vector<Expr> values(ir::kMaxAxes);
    for (size_t axis = 0; axis < indices.size(); ++axis)
      values[indices[axis].id()] = axis == panel_axis ? column : variables[axis];
    Expr& depth = values[contraction.depth.id()];
    if (group > 1) depth = depth * group + variables.back();
    packed.body = if_else(less(column, columns), substitute(contraction.column_operand, values),
                          ir::number(packed.type.element, 0));

    indices[panel_axis] = floor_div(contraction.column, width);
    indices.back() = floor_div(contraction.depth, group);
    indices.push_back(mod(contraction.column, width));
    if (group > 1) indices.push_back(mod(contraction.depth, group));
    const Expr load = function_.load(add_before(user, std::move(packed)), std::move(indices));
    Expr& term = function_.ops[user].reduction->term;
    const Expr operand = cast(term.type(), load);
    term = term.operand(0) == cast(term.type(), contraction.column_operand)
               ? operand * term.operand(1)
               : term.operand(0) * operand;
  }

  // Adds an op before the present dispatch, unless there already is one that does the same.
  ValueId add_before(ValueId user, Op op) {
    const std::vector<ValueId> operands = op.operands();
    op.precomputed =
        std::ranges::all_of(
            operands, [&](ValueId operand) { return function_.ops[operand].is_constant(); }) &&
        !op.body.contains(ir::ScalarOp::kSymbol) && op.type.elements().as_integer();
    op.name = (operands.empty() ? "" : function_.ops[operands[0]].name) + ".packed";
    if (!op.precomputed) {
      op.device = function_.ops[user].device;
      if (function_.ops[user].dispatch) op.dispatch = next_dispatch_++;
      op.sources = function_.ops[user].sources;
      op.sources.resize(std::min<size_t>(op.sources.size(), 1));
      op.sources.emplace_back("packing");
    }
    std::vector<ValueId>& alike = added_[op.body];
    for (const ValueId other : alike) {
      if (function_.ops[other].type == op.type && function_.ops[other].device == op.device)
        return other;
    }
    return order_.emplace_back(alike.emplace_back(function_.add(std::move(op))));
  }

  ir::Function& function_;
  std::span<const Target> targets_;
  int next_dispatch_ = 0;
  std::vector<ValueId> order_;
  std::vector<ValueId> current_;  // The ops so far of the present dispatch.
  ir::ExprMap<std::vector<ValueId>> added_;
};

}  // namespace

void pack(ir::Function& function, std::span<const Target> targets) {
  Packer(function, targets).run();
}

}  // namespace plait::compiler
