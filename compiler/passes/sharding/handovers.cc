#include "compiler/passes/sharding/handovers.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_set>

#include "compiler/ir/control.h"
#include "compiler/ir/effects.h"
#include "compiler/passes/sharding/distribution.h"
#include "compiler/passes/sharding/expose_splits.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::Sharding;
using ir::ValueId;

// Finds the sharding that gives a distribution, so that it can be told to a function with other
// symbols.
class ShardingFinder {
 public:
  explicit ShardingFinder(const ir::Program& program) {
    for (const ir::Global& global : program.globals) learn(global.sharding);
    for (const ir::Function& function : program.functions) {
      for (const ir::Op& op : function.ops) learn(op.sharding);
    }
  }

  // Partial results become copies of their total.
  std::optional<Sharding> find(const ir::TensorType& type, const Distribution& distribution) const {
    Sharding result = {.devices = distribution.devices};
    for (const auto& [count, axis, bounds] : distribution.cuts) {
      std::optional<Sharding::Cut> cut = Sharding::Cut{.shares = std::vector<int64_t>(count, 1)};
      if (axis && *axis < type.rank()) cut = cut_with(*axis, bounds);
      if (!cut) return std::nullopt;
      result.cuts.push_back(std::move(*cut));
    }
    return result;
  }

 private:
  void learn(const std::optional<Sharding>& sharding) {
    if (!sharding) return;
    for (const Sharding::Cut& cut : sharding->cuts) known_.emplace(cut.granule, cut.shares);
  }

  std::optional<Sharding::Cut> cut_with(int axis, const ir::Shape& bounds) const {
    for (const auto& [granule, shares] : known_) {
      Sharding::Cut cut = {axis, shares, granule};
      if (shares.size() + 1 == bounds.size() && bounds_of(cut, bounds.back()) == bounds) return cut;
    }
    Sharding::Cut cut = {axis};
    int64_t unit = 0;
    for (size_t piece = 1; piece < bounds.size(); ++piece) {
      const std::optional<int64_t> end = bounds[piece].as_integer();
      if (!end) return std::nullopt;
      unit = std::gcd(unit, cut.shares.emplace_back(*end - bounds[piece - 1].as_integer().value()));
    }
    for (int64_t& share : cut.shares) share = unit == 0 ? 1 : share / unit;
    return std::ranges::max(cut.shares) <= ir::kMostShare ? std::optional(cut) : std::nullopt;
  }

  std::set<std::pair<int64_t, std::vector<int64_t>>> known_;
};

// A global, or an input or an output of a function. Those that must agree are one: the two ends of
// what a loop carries, and the two sides of a branch.
struct Port {
  std::optional<Sharding> sharding;
  bool is_whole = false;
  bool is_extended = false;
  bool is_carried = false;
  // Pieces are worth having here even if they come from a whole tensor, or go to make one.
  bool is_supplied = false;
  bool is_wanted = false;
  // Its sharding is only what some readers would like.
  bool is_from_readers = false;

  bool is_held = false;
  bool gives_extents = false;
};

class HandoverChooser {
 public:
  HandoverChooser(ir::Program& program, int device_count)
      : program_(program), device_count_(device_count), finder_(program) {
    for (size_t global = 0; global < program.globals.size(); ++global) add_port();
    for (const ir::Function& function : program.functions) {
      numbers_[function.name] = ends_.size();
      Ends& ends = ends_.emplace_back(function.inputs());
      for (size_t i = 0; i < ends.values.size(); ++i) ends.inputs.push_back(add_port());
      for (size_t i = 0; i < function.outputs.size(); ++i) ends.outputs.push_back(add_port());
    }
  }

  ProgramHandovers run() && {
    for (const ir::Function& function : program_.functions) {
      for (ValueId value = 0; value < std::ssize(function.ops); ++value) unite(function, value);
    }
    describe_globals();
    for (size_t number = 0; number < ends_.size(); ++number) connect(number);
    // What a loop's body makes has more say than what the loop starts with.
    while (flow_forward(/*into_loops=*/false) || follow_work(/*of_readers=*/false) ||
           flow_forward(/*into_loops=*/true) || follow_work(/*of_readers=*/true) ||
           flow_backward()) {
    }
    choose_held();
    choose_extents();

    ProgramHandovers result;
    for (size_t global = 0; global < program_.globals.size(); ++global)
      result.globals.push_back(handover_at(global));
    for (size_t number = 0; number < ends_.size(); ++number) {
      Handovers& handovers = result.functions.emplace_back();
      for (const size_t id : ends_[number].inputs) handovers.inputs.push_back(handover_at(id));
      for (const size_t id : ends_[number].outputs) handovers.outputs.push_back(handover_at(id));
      if (program_.functions[number].is_straight()) give_inputs_shardings(number);
    }
    return result;
  }

 private:
  // What the work of a straight function would have at a port.
  struct Wish {
    size_t port;
    Sharding sharding;
    bool is_of_readers;
  };

  // Of a function.
  struct Ends {
    std::vector<ValueId> values;  // Its inputs.
    std::vector<size_t> inputs;
    std::vector<size_t> outputs;
    std::optional<std::vector<Wish>> wishes;
  };

  // An input or a result, and its axes whose extents are symbols that it defines.
  struct Arrival {
    size_t port;
    std::set<int> defining_axes;
  };

  size_t add_port(Port port = {}) {
    ports_.push_back(std::move(port));
    return leaders_.emplace_back(leaders_.size());
  }
  size_t leader_of(size_t id) {
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }
  Port& port(size_t id) { return ports_[leader_of(id)]; }
  const Ends& ends_of(const std::string& function) const { return ends_[numbers_.at(function)]; }

  void unite(const ir::Function& function, ValueId value) {
    const ir::Op& op = function.ops[value];
    const auto unite_each = [&](std::span<const size_t> a, std::span<const size_t> b) {
      for (size_t i = 0; i < a.size(); ++i) leaders_[leader_of(a[i])] = leader_of(b[i]);
    };
    if (op.is(ir::Call::Form::kLoop))
      unite_each(ends_of(op.call.callee).outputs, ends_of(op.call.callee).inputs);
    if (!op.is(ir::Call::Form::kBranch)) return;
    unite_each(ends_of(op.call.callee).inputs, ends_of(op.call.otherwise).inputs);
    unite_each(ends_of(op.call.callee).outputs, ends_of(op.call.otherwise).outputs);
  }

  void describe_globals() {
    for (size_t id = 0; id < program_.globals.size(); ++id) {
      const ir::Global& global = program_.globals[id];
      ports_[id].is_supplied = ports_[id].is_wanted = true;
      ports_[id].is_whole |= !global.pieces.empty() || global.type.rank() == ir::kMaxAxes;
      if (global.pieces.empty()) ports_[id].sharding = global.sharding;
      for (const std::string& piece : global.pieces)
        ports_[ir::find_global(program_, piece)].is_whole = true;
    }
  }

  // Notes where each tensor of the function comes from, and where it goes.
  void connect(size_t number) {
    const ir::Function& function = program_.functions[number];
    const Ends& ends = ends_[number];
    if (function.linkage != ir::Linkage::kPrivate) {
      for (const size_t id : ends.inputs) port(id).is_whole = true;
      for (const size_t id : ends.outputs) port(id).is_whole = true;
    }
    if (function.linkage == ir::Linkage::kImported) return;

    std::map<ValueId, size_t> sources;
    std::unordered_set<Expr, ir::ExprHash> defined(function.arguments.begin(),
                                                   function.arguments.end());
    const auto arrive = [&](ValueId value, size_t id) {
      const ir::Op& op = function.ops[value];
      sources[value] = id;
      port(id).is_whole |= op.type.rank() == ir::kMaxAxes;
      if (!port(id).sharding) port(id).sharding = op.sharding;
      Arrival& arrival = arrivals_.emplace_back(id);
      for (int axis = 0; axis < op.type.rank(); ++axis) {
        const Expr& extent = op.type.shape[axis];
        if (extent.is(ir::ScalarOp::kSymbol) && !defined.contains(extent))
          arrival.defining_axes.insert(axis);
      }
      defined.insert(op.type.shape.begin(), op.type.shape.end());
    };
    const auto leave = [&](ValueId value, size_t id) {
      if (sources.contains(value)) edges_.emplace_back(sources.at(value), id);
    };
    for (size_t i = 0; i < ends.values.size(); ++i) arrive(ends.values[i], ends.inputs[i]);
    for (ValueId value = 0; value < std::ssize(function.ops); ++value) {
      const ir::Op& op = function.ops[value];
      defined.insert(op.defines.begin(), op.defines.end());
      if (op.is_constant() && op.sharding && !function.is_straight())
        sources[value] = add_port({.sharding = op.sharding, .is_whole = true});
      if (op.runs_on_device()) {
        for (const ValueId operand : op.operands()) {
          if (sources.contains(operand)) port(sources.at(operand)).is_wanted = true;
        }
      } else if (op.uses_global()) {
        const size_t global = ir::find_global(program_, op.call.callee);
        port(global).is_extended |= op.is(ir::Call::Form::kExtend);
        if (op.is(ir::Call::Form::kLoad)) arrive(value + 1, global);
        if (op.is(ir::Call::Form::kStore)) leave(op.call.tensors[0], global);
        if (port(global).sharding && !fits(port(global), *port(global).sharding))
          port(global).sharding.reset();
      } else if (!ir::callees_of(op).empty()) {
        const Ends& callee = ends_of(op.call.callee);
        for (size_t i = 0; i < callee.inputs.size(); ++i)
          leave(op.call.tensors[i], callee.inputs[i]);
        for (const ValueId result : ir::results_of(function, value))
          arrive(result, callee.outputs[result - value - 1]);
        if (!op.is(ir::Call::Form::kLoop)) continue;
        // A loop's tensors are split once, before the first trip.
        for (const size_t id : callee.inputs) port(id).is_supplied = true;
        for (const size_t id : callee.outputs) port(id).is_carried = true;
      }
    }
    for (size_t i = 0; i < ends.outputs.size(); ++i)
      leave(function.outputs[i].value, ends.outputs[i]);
  }

  static bool fits(const Port& port, const Sharding& sharding) {
    return !port.is_extended || std::ranges::count(sharding.cuts, 0, &Sharding::Cut::axis) == 0;
  }

  // Gives whether the port took it.
  bool offer(size_t id, const Sharding& sharding, bool is_from_readers) {
    Port& target = port(id);
    if (target.sharding || target.is_whole || !fits(target, sharding)) return false;
    target.sharding = sharding;
    target.is_from_readers = is_from_readers;
    return true;
  }

  bool flow_forward(bool into_loops) {
    bool has_changed = false;
    for (const auto& [from, to] : edges_) {
      if (const Port& source = port(from); source.sharding && (into_loops || !port(to).is_carried))
        has_changed |= offer(to, *source.sharding, source.is_from_readers);
    }
    return has_changed;
  }

  bool flow_backward() {
    return std::ranges::any_of(edges_, [&](const auto& edge) {
      const std::optional<Sharding>& wanted = port(edge.second).sharding;
      return wanted && offer(edge.first, *wanted, /*is_from_readers=*/true);
    });
  }

  // One function at a time, since the next may read what this one makes.
  bool follow_work(bool of_readers) {
    for (size_t number = 0; number < ends_.size(); ++number) {
      if (!program_.functions[number].is_straight()) continue;
      std::optional<std::vector<Wish>>& wishes = ends_[number].wishes;
      if (give_inputs_shardings(number) || !wishes) wishes = wishes_of(number);
      bool has_changed = false;
      for (const Wish& wish : *wishes) {
        if (!wish.is_of_readers) port(wish.port).is_supplied = true;
        if (wish.is_of_readers == of_readers)
          has_changed |= offer(wish.port, wish.sharding, of_readers);
      }
      if (has_changed) return true;
    }
    return false;
  }

  // Gives whether any is new.
  bool give_inputs_shardings(size_t number) {
    const Ends& ends = ends_[number];
    bool has_changed = false;
    for (size_t i = 0; i < ends.inputs.size(); ++i) {
      const Port& input = port(ends.inputs[i]);
      ir::Op& op = program_.functions[number].ops[ends.values[i]];
      if (op.sharding || op.device || !input.sharding || input.is_from_readers) continue;
      op.sharding = input.sharding;
      has_changed = true;
    }
    return has_changed;
  }

  std::vector<Wish> wishes_of(size_t number) {
    ir::Function& function = program_.functions[number];
    if (function.linkage != ir::Linkage::kPrivate || !has_shardings(function)) return {};
    expose_splits(function, device_count_);
    Ends& ends = ends_[number];
    ends.values = function.inputs();
    const std::vector<std::optional<Distribution>> distributions =
        distribute(function, device_count_);
    std::vector<Wish> wishes;
    const auto wish = [&](size_t id, ValueId value, bool is_of_readers) {
      if (!distributions[value]) return;
      if (auto sharding = finder_.find(function.ops[value].type, *distributions[value]))
        wishes.push_back({id, std::move(*sharding), is_of_readers});
    };
    for (size_t i = 0; i < ends.outputs.size(); ++i) {
      const ValueId value = function.outputs[i].value;
      if (function.ops[value].kind != ir::OpKind::kInput) wish(ends.outputs[i], value, false);
    }
    for (size_t i = 0; i < ends.inputs.size(); ++i) wish(ends.inputs[i], ends.values[i], true);
    return wishes;
  }

  void choose_held() {
    for (Port& each : ports_) each.is_held = each.sharding && !each.is_whole;
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      std::vector<bool> gets(ports_.size());
      std::vector<bool> gives(ports_.size());
      for (const auto& [from, to] : edges_) {
        if (port(from).is_held && port(to).is_held)
          gives[leader_of(from)] = gets[leader_of(to)] = true;
      }
      for (size_t id = 0; id < ports_.size(); ++id) {
        Port& each = ports_[id];
        if (!((each.is_supplied || gets[id]) && (each.is_wanted || gives[id])))
          has_changed |= std::exchange(each.is_held, false);
      }
    }
  }

  void choose_extents() {
    for (const auto& [id, defining_axes] : arrivals_) {
      Port& each = port(id);
      if (!each.is_held) continue;
      for (const Sharding::Cut& cut : each.sharding.value().cuts)
        each.gives_extents |= cut.axis && defining_axes.contains(*cut.axis);
    }
    // Passing them on costs less than making them anew.
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      for (const auto& [from, to] : edges_) {
        if (port(to).gives_extents && port(from).is_held)
          has_changed |= !std::exchange(port(from).gives_extents, true);
      }
    }
  }

  std::optional<Handover> handover_at(size_t id) {
    const Port& each = port(id);
    if (!each.is_held) return std::nullopt;
    return Handover{each.sharding.value(), each.gives_extents};
  }

  ir::Program& program_;
  const int device_count_;
  const ShardingFinder finder_;

  std::vector<Port> ports_;  // The globals' come first.
  std::vector<size_t> leaders_;
  std::map<std::string, size_t> numbers_;
  std::vector<Ends> ends_;
  std::vector<std::pair<size_t, size_t>> edges_;  // A tensor goes from one port to the other.
  std::vector<Arrival> arrivals_;
};

}  // namespace

std::vector<ir::TensorType> Handover::types_for(const ir::TensorType& whole) const {
  std::vector<ir::TensorType> types;
  if (gives_extents) types.emplace_back(ElementType::kBool, whole.shape).shape.emplace_back(0);
  const Distribution grid = distribution_of({.type = whole}, sharding, /*device_count=*/1);
  for (int piece = 0; piece < std::ssize(grid.devices); ++piece) {
    ir::TensorType& type = types.emplace_back(whole.element);
    for (const IndexRange& range : grid.box_of(piece, whole.shape))
      type.shape.push_back(range.count());
  }
  return types;
}

ProgramHandovers choose_handovers(ir::Program& program, int device_count) {
  return HandoverChooser(program, device_count).run();
}

}  // namespace plait::compiler
