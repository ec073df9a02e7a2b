#include "compiler/passes/sharding/shard.h"

#include <algorithm>
#include <map>

#include "compiler/passes/sharding/distribution.h"
#include "compiler/passes/sharding/exchanges.h"
#include "compiler/passes/sharding/expose_splits.h"
#include "compiler/passes/sharding/ordered_ops.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::Op;
using ir::ScalarOp;
using ir::ValueId;
using Device = std::optional<int>;

class Sharder {
 public:
  Sharder(ir::Function& function, int device_count, std::span<const int> on_host)
      : function_(function),
        device_count_(device_count),
        on_host_(on_host),
        old_count_(static_cast<ValueId>(function.ops.size())),
        is_fixed_(fixed_values(function)),
        distributions_(distribute(function, device_count)),
        exchanges_(function, distributions_,
                   [this](Op made) { return localised(std::move(made), /*is_piece=*/true); }) {}

  void run(const Handovers& handovers) {
    size_t inputs = 0;
    for (ValueId value = 0; value < old_count_; ++value) {
      const ir::OpKind kind = op(value).kind;
      if (kind == ir::OpKind::kInput && handovers.inputs[inputs++]) {
        receive(value, handovers.inputs[inputs - 1].value());
      } else if (distributions_[value] && kind == ir::OpKind::kUpdate) {
        split_update(value);
      } else if (distributions_[value] && op(value).runs_on_device() && !is_fixed_[value]) {
        split(value);
      } else {
        Op whole = localised(op(value), /*is_piece=*/false);
        function_.ops[value] = std::move(whole);
        exchanges_.keep(value);
      }
    }
    const std::vector<ir::Output> outputs = std::exchange(function_.outputs, {});
    for (size_t i = 0; i < outputs.size(); ++i) give(outputs[i], handovers.outputs[i]);
    exchanges_.finish();
    function_.tidy();
    for (Op& each : function_.ops) {
      if (each.kind == ir::OpKind::kInput) each.device.reset();
    }
  }

 private:
  const Op& op(ValueId value) const { return function_.ops[value]; }
  const Distribution& distribution(ValueId value) const { return distributions_[value].value(); }

  // Until the end, a piece that comes in has the device on which it lies.
  void receive(ValueId value, const Handover& handover) {
    Op piece = op(value);
    const ir::TensorType whole = piece.type;
    const Distribution& grid = distribution(value);
    int number = handover.gives_extents ? -1 : 0;
    for (const ir::TensorType& type : handover.types_for(whole)) {
      piece.type = type;
      if (number >= 0) piece.device = grid.devices[number];
      const ValueId made = function_.add(piece);
      exchanges_.keep(made);
      if (number >= 0) exchanges_.add_piece(value, {made, grid.box_of(number, whole.shape)});
      ++number;
    }
  }

  void give(const ir::Output& output, const std::optional<Handover>& handover) {
    const auto add = [&](ValueId value) { function_.outputs.push_back({output.name, value}); };
    const ir::TensorType type = op(output.value).type;
    if (!handover) {
      if (exchanges_.pieces(output.value).empty()) return add(output.value);
      const int device = distribution(output.value).devices[0];
      return add(exchanges_.assemble(output.value, box_over(type.shape), device).value);
    }
    const Distribution grid = distribution_of({.type = type}, handover->sharding, device_count_);
    if (handover->gives_extents) {
      add(exchanges_.add({.name = output.name,
                          .type = handover->types_for(type)[0],
                          .body = ir::boolean(false),
                          .device = grid.devices[0]}));
    }
    for (int number = 0; number < std::ssize(grid.devices); ++number)
      add(piece_in(grid, number, output.value));
  }

  // A value on that piece's device, which holds just its box of `source`.
  ValueId piece_in(const Distribution& grid, int number, ValueId source) {
    const Box box = grid.box_of(number, op(source).type.shape);
    const int device = grid.devices[number];
    Holding from = {source, box_over(op(source).type.shape)};
    if (!exchanges_.pieces(source).empty()) {
      if (distribution(source) == grid) return exchanges_.pieces(source)[number].value;
      from = exchanges_.assemble(source, box, device);
    } else if (op(source).device) {
      from = exchanges_.cut_out(from, box, device);
    }
    if (from.box == box && op(from.value).device == device) return from.value;
    return add_copy(source, from, box, device);
  }

  ValueId add_copy(ValueId source, const Holding& from, const Box& box, int device) {
    return exchanges_.add({.name = op(source).name,
                           .sources = op(source).sources,
                           .type = {op(source).type.element, shape_of_box(box)},
                           .body = exchanges_.read(from, points_of_box(box)),
                           .device = device});
  }

  void split_update(ValueId value) {
    const Op whole = op(value);
    const Distribution& grid = distribution(value);
    for (int number = 0; number < std::ssize(grid.devices); ++number) {
      const Box box = grid.box_of(number, whole.type.shape);
      ValueId made = piece_in(grid, number, whole.update.value().destination());
      if (op(made).type.elements() != Expr(0) || whole.type.elements() == Expr(0)) {
        Op piece = update_within(whole, box, made);
        piece.device = grid.devices[number];
        made = exchanges_.add(localised(std::move(piece), /*is_piece=*/true));
      }
      exchanges_.add_piece(value, {made, box});
    }
  }

  // A compute op or a sort.
  void split(ValueId value) {
    const Op whole = op(value);
    const Distribution& grid = distribution(value);
    const auto rank = static_cast<size_t>(whole.type.rank());
    const ir::Shape extents = whole.all_extents();
    for (int number = 0; number < std::ssize(grid.devices); ++number) {
      Box box = grid.box_of(number, extents);
      Op piece = whole;
      piece.device = grid.devices[number];
      piece.type.shape = shape_of_box(std::span(box).first(rank));
      if (piece.reduction) {
        piece.reduction->extents = shape_of_box(std::span(box).subspan(rank));
        if (exchanges_.is_partial(value)) {
          piece.type.element = piece.reduction->term.type();
          piece.body = ir::accumulator(piece.type.element);
        }
      }
      std::vector<Expr> points = points_of_box(box);
      if (piece.sort) points.pop_back();  // That variable counts the keys.
      piece.transform([&](const Expr& expr) { return substitute(expr, points); });
      box.resize(rank);
      const ValueId made = exchanges_.add(localised(std::move(piece), /*is_piece=*/true));
      exchanges_.add_piece(value, {made, std::move(box)});
    }
  }

  // `reader`, with its loads of old values led to what its device can have of them.
  Op localised(Op reader, bool is_piece) {
    std::map<ValueId, std::vector<Expr>> loads;
    for (const Expr& load : reader.loads()) {
      if (load.id() < old_count_) loads[load.id()].push_back(load);
    }
    std::map<ValueId, Holding> holdings;
    for (const auto& [source, of_source] : loads) {
      // An update's destination is named by a load whose indices mean nothing.
      const bool is_written = reader.updates(source);
      if (exchanges_.pieces(source).empty() && (!is_piece || is_written)) continue;
      holdings[source] =
          is_written ? exchanges_.assemble(source, box_over(op(source).type.shape), reader.device)
                     : fetch(source, of_source, reader.device);
    }
    if (holdings.empty()) return reader;
    reader.rewrite_loads([&](const Expr& load) {
      const auto holding = holdings.find(load.id());
      return holding == holdings.end() ? load : exchanges_.read(holding->second, load.operands());
    });
    return reader;
  }

  Holding fetch(ValueId source, std::span<const Expr> loads, const Device& device) {
    const Box whole = box_over(op(source).type.shape);
    for (const Holding& piece : exchanges_.pieces(source)) {
      const bool is_near = !device || op(piece.value).device == device;
      if (is_near && !exchanges_.is_partial(source) && holds_all(piece.box, whole, loads))
        return piece;
    }
    Box box;
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      std::vector<Expr> indices;
      for (const Expr& load : loads) indices.push_back(load.operand(axis));
      box.push_back(range_of(indices, whole[axis].end));
    }
    if (!exchanges_.pieces(source).empty()) return exchanges_.assemble(source, box, device);
    if (is_worth_cutting_on_host(source, box, device))
      return {add_copy(source, {source, whole}, box, on_host_[0]), box};
    if (!is_fixed_[source])
      return op(source).device ? exchanges_.cut_out({source, whole}, box, device)
                               : Holding{source, whole};
    // What is stored cannot depend on a dimension.
    for (size_t axis = 0; axis < box.size(); ++axis) {
      if (!box[axis].begin.as_integer() || !box[axis].end.as_integer()) box[axis] = whole[axis];
    }
    return exchanges_.cut_out({source, whole}, box, device);
  }

  // A device is otherwise sent the application's input from the box's first element to its last.
  bool is_worth_cutting_on_host(ValueId source, const Box& box, const Device& device) const {
    // What a dispatch costs, in bytes sent. A byte costs half as much to copy as to send.
    constexpr int64_t kDispatchBytes = 32 << 10;
    if (function_.linkage != ir::Linkage::kExported || op(source).kind != ir::OpKind::kInput ||
        !device || on_host_.empty() || std::ranges::count(on_host_, *device) > 0) {
      return false;
    }
    const ir::TensorType& type = op(source).type;
    const int64_t wanted = ir::typical_value(ir::element_count(shape_of_box(box)));
    const int64_t gaps = ir::typical_value(stretch_of(box, type.shape).count()) - wanted;
    return gaps - wanted / 2 > kDispatchBytes / size_of(type.element);
  }

  // A load is in bounds wherever it is evaluated, so the ends of an axis need no proof.
  static bool holds_all(const Box& box, const Box& whole, std::span<const Expr> loads) {
    return std::ranges::all_of(loads, [&](const Expr& load) {
      for (size_t axis = 0; axis < box.size(); ++axis) {
        const Expr& index = load.operand(axis);
        const auto& [begin, end] = box[axis];
        if (begin != whole[axis].begin && !is_true(less_equal(begin, index))) return false;
        if (end != whole[axis].end && !is_true(less(index, end))) return false;
      }
      return true;
    });
  }

  ir::Function& function_;
  const int device_count_;
  const std::span<const int> on_host_;
  const ValueId old_count_;
  const std::vector<bool> is_fixed_;
  const std::vector<std::optional<Distribution>> distributions_;
  Exchanges exchanges_;
};

}  // namespace

void shard(ir::Function& function, int device_count, const Handovers& handovers,
           std::span<const int> on_host) {
  const std::vector<ValueId> inputs = function.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const std::optional<Handover>& handover = handovers.inputs[i])
      function.ops[inputs[i]].sharding = handover->sharding;
  }
  const auto is_split = [](const std::optional<Handover>& output) { return output.has_value(); };
  if (!has_shardings(function) && std::ranges::none_of(handovers.outputs, is_split)) return;
  expose_splits(function, device_count);
  Sharder(function, device_count, on_host).run(handovers);
  for (Op& op : function.ops) op.sharding.reset();
}

}  // namespace plait::compiler
