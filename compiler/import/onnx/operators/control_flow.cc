// Operators that run the graphs among their attributes.
#include <algorithm>
#include <array>
#include <exception>

#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/scope.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

constexpr std::array<std::string_view, 2> kIfSides = {"then_branch", "else_branch"};

Expr truth_of(const Tensor& condition) {
  if (condition.element() != ElementType::kBool) {
    reject("a condition must be i1, not {}", name_of(condition.element()));
  }
  return cast(ElementType::kBool, condition.builder().read(condition.item(), {0, 1}));
}

// One side of an If is not compiled.
struct SideLeftOut : std::exception {
  SideLeftOut(size_t which, std::string why) : side(which), reason(std::move(why)) {}

  size_t side;
  std::string reason;
};

// The ranks of its tensors, and -1 for other values.
std::vector<int> ranks_among(const ValueList& values) {
  std::vector<int> ranks;
  for (const Value& value : values) ranks.push_back(value.tensor ? value.tensor->rank() : -1);
  return ranks;
}

// Ranks are static, so just one of two such sides can be compiled. Exporters write them for
// squeezing an axis that is 1 in practice, which makes the lower rank the first guess.
void check_ranks_of_sides(const Node& node, std::span<const int> a, std::span<const int> b) {
  for (size_t n = 0; n < std::min(a.size(), b.size()); ++n) {
    if (a[n] < 0 || b[n] < 0 || a[n] == b[n]) continue;
    const size_t side = node.importer().guess() == (a[n] < b[n]) ? 1 : 0;
    throw SideLeftOut(side, fmt::format("output {} has rank {} there, and {} on the other side", n,
                                        side == 0 ? a[n] : b[n], side == 0 ? b[n] : a[n]));
  }
}

ValueList if_node(const Node& node) {
  Builder& builder = node.builder();
  const Expr condition = truth_of(node.input(0));
  if (condition.as_integer()) return node.run_graph(kIfSides[is_true(condition) ? 0 : 1], {});
  for (const std::string_view side : kIfSides) node.graph(side);

  const Origin origin = builder.origin();
  std::vector<int> first_ranks;
  const auto build = [&](size_t side) {
    ValueList values;
    try {
      values = node.run_graph(kIfSides[side], {});
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument && error.code() != ErrorCode::kFailedCheck)
        throw;
      throw SideLeftOut(side, error.what());
    }
    if (side == 0) first_ranks = ranks_among(values);
    check_ranks_of_sides(node, first_ranks, ranks_among(values));
    return values;
  };
  try {
    return branch_values(builder, condition, [&] { return build(0); }, [&] { return build(1); });
  } catch (const SideLeftOut& left_out) {
    builder.set_origin(origin);
    builder.rule_out(left_out.side == 0 ? condition : ~condition,
                     fmt::format("{}: its {} cannot run: {}", origin.place, kIfSides[left_out.side],
                                 left_out.reason));
    return node.run_graph(kIfSides[1 - left_out.side], {});
  }
}

// The outputs of a body from `first` on: `carried` values, and then tensors to gather.
Iteration iteration_of(const ValueList& outputs, size_t first, size_t carried) {
  if (outputs.size() < first + carried) {
    reject("its body has {} outputs, and needs at least {}", outputs.size(), first + carried);
  }
  Iteration iteration;
  for (size_t n = first; n < outputs.size(); ++n) {
    if (n < first + carried) {
      iteration.carried.push_back(outputs[n]);
    } else {
      iteration.gathered.push_back(outputs[n].as_tensor(fmt::format("output {} of its body", n)));
    }
  }
  return iteration;
}

// Of a body that has no trips. Nothing, unless the graph declares its type.
std::optional<Tensor> nothing_gathered(Builder& builder, const ValueInfoProto& declared) {
  if (!declared.shape) return std::nullopt;
  Shape shape = {0};
  for (const DimensionProto& extent : *declared.shape) shape.emplace_back(extent.value.value_or(0));
  return full(builder, shape, ir::number(element_type_of(declared.element_code), 0));
}

class GraphLoop {
 public:
  explicit GraphLoop(const Node& node)
      : node_(node),
        builder_(node.builder()),
        origin_(builder_.origin()),
        body_(node.graph("body")),
        limit_(node.optional_input(0) ? node.dimension(0) : Expr()),
        enter_(node.optional_input(1) ? truth_of(node.input(1)) : ir::boolean(true)),
        runs_(limit_ ? enter_ & less(0, limit_) : enter_),
        initial_(node.values(2)) {}

  ValueList results() const {
    const auto checked_trip = [&](const Expr& trip, const ValueList& values) {
      Iteration iteration = run_trip(trip, values);
      for (size_t n = 0; n < values.size(); ++n) {
        const std::optional<Tensor>& old = values[n].tensor;
        const std::optional<Tensor>& next = iteration.carried[n].tensor;
        if (old && next && old->rank() != next->rank()) throw RankChanged();
      }
      return iteration;
    };
    try {
      return iterate(builder_, limit_, enter_, initial_, checked_trip);
    } catch (const RankChanged&) {
      builder_.set_origin(origin_);
      return with_first_trip_apart();
    } catch (const Error& error) {
      // A body that does not run need not fit its operands. But a guessed rank is doubted first.
      const bool may_wait = error.code() == ErrorCode::kFailedCheck && !is_true(runs_) &&
                            node_.importer().guessers.empty();
      if (!is_false(runs_) && !may_wait) throw;
      builder_.set_origin(origin_);
      builder_.rule_out(runs_, error.what());
      ValueList values = initial_;
      while (values.size() + 1 < body_.outputs.size()) {
        const auto stack = nothing_gathered(builder_, body_.outputs[values.size() + 1]);
        if (!stack) throw;
        values.emplace_back(*stack);
      }
      return values;
    }
  }

 private:
  struct RankChanged : std::exception {};

  // The body's condition counts even if the node has none, as it does in ONNX Runtime.
  Iteration run_trip(const Expr& trip, ValueList inputs) const {
    const auto as_input = [&](size_t position, const Expr& value) {
      const bool is_declared = position < body_.inputs.size() && body_.inputs[position].shape;
      return full(builder_, Shape(is_declared ? body_.inputs[position].shape->size() : 0, 1),
                  value);
    };
    inputs.insert(inputs.begin(), {as_input(0, trip), as_input(1, ir::boolean(true))});
    const ValueList outputs = node_.run_graph("body", inputs);
    Iteration iteration = iteration_of(outputs, 1, initial_.size());
    iteration.again = truth_of(outputs[0].as_tensor("output 0 of its body"));
    return iteration;
  }

  // For a sum that starts as a scalar, say, and has its rank after one trip.
  ValueList with_first_trip_apart() const {
    builder_.require(runs_, "a value changes its rank in the first trip, so there must be one");
    const Iteration first = run_trip(0, initial_);
    ValueList values =
        iterate(builder_, limit_ ? limit_ - 1 : limit_, first.again, first.carried,
                [&](const Expr& trip, const ValueList& old) { return run_trip(trip + 1, old); });
    for (size_t n = 0; n < first.gathered.size(); ++n) {
      Value& stack = values[initial_.size() + n];
      stack = concatenate({{unsqueeze(first.gathered[n], {0}), *stack.tensor}}, 0);
    }
    return values;
  }

  const Node& node_;
  Builder& builder_;
  const Origin origin_;
  const GraphProto& body_;
  const Expr limit_;
  const Expr enter_;
  const Expr runs_;
  const ValueList initial_;
};

struct ScanOperands {
  ValueList states;
  std::vector<Tensor> scanned;
};

ScanOperands scan_operands(const Node& node, size_t first) {
  ScanOperands operands = {node.values(first)};
  const int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(operands.states)) {
    reject("num_scan_inputs is {}, and there are {} inputs", count, operands.states.size());
  }
  operands.states.resize(operands.states.size() - count);
  for (int64_t n = 0; n < count; ++n) {
    operands.scanned.push_back(node.input(first + operands.states.size() + n));
  }
  return operands;
}

// An attribute with an entry for each of `count` tensors. They default to 0.
std::vector<int64_t> entry_for_each(const Node& node, std::string_view name, size_t count) {
  std::vector<int64_t> entries = node.has(name) ? node.integers(name) : Axes(count);
  if (entries.size() != count) reject("{} has {} entries, not {}", name, entries.size(), count);
  return entries;
}

Expr shared_extent(std::span<const Tensor> tensors, std::span<const int64_t> axes) {
  Expr extent = tensors[0].extent(axes[0]);
  for (size_t n = 1; n < tensors.size(); ++n) {
    const Expr& other = tensors[n].extent(axes[n]);
    tensors[n].builder().require(equal(extent, other), "its inputs have lengths {} and {}",
                                 {extent, other});
    extent = simpler(extent, other);
  }
  return extent;
}

// Over the first `length` positions of each input's axis.
ValueList scan_along(const Node& node, const ScanOperands& operands, const Axes& axes,
                     std::string_view directions, const Expr& length) {
  const Axes reversed = entry_for_each(node, directions, axes.size());
  const auto body = [&](const Expr& trip, ValueList inputs) {
    for (size_t n = 0; n < axes.size(); ++n) {
      const Tensor& x = operands.scanned[n];
      inputs.emplace_back(
          item_along(x, x.axis(axes[n]), reversed[n] != 0 ? length - 1 - trip : trip));
    }
    return iteration_of(node.run_graph("body", inputs), 0, operands.states.size());
  };
  return iterate(node.builder(), length, ir::boolean(true), operands.states, body);
}

ValueList scan_node(const Node& node) {
  const ScanOperands operands = scan_operands(node, 0);
  const Axes input_axes = entry_for_each(node, "scan_input_axes", operands.scanned.size());
  const Expr length = shared_extent(operands.scanned, input_axes);
  ValueList outputs = scan_along(node, operands, input_axes, "scan_input_directions", length);
  const std::span stacks = std::span(outputs).subspan(operands.states.size());
  const Axes axes = entry_for_each(node, "scan_output_axes", stacks.size());
  const Axes reversed = entry_for_each(node, "scan_output_directions", stacks.size());
  for (size_t n = 0; n < stacks.size(); ++n) {
    Tensor stack = *stacks[n].tensor;
    if (reversed[n] != 0) {
      stack = node.builder().compute(
          stack.shape(), [&](const Index& i) { return stack(with(i, 0, length - 1 - i[0])); });
    }
    Axes order = axes_between(1, stack.rank());
    order.insert(order.begin() + stack.axis(axes[n]), 0);
    stacks[n] = transpose(stack, order);
  }
  return outputs;
}

// Everything has a batch axis, and each entry of the batch may have a length of its own.
ValueList batched_scan(const Node& node) {
  Builder& builder = node.builder();
  const Tensor* lengths = node.optional_input(0);
  const ScanOperands operands = scan_operands(node, 1);
  std::vector<Tensor> batched = operands.scanned;
  const Expr longest = shared_extent(batched, Axes(batched.size(), 1));
  for (const Value& state : operands.states) batched.push_back(state.as_tensor("a state"));
  if (lengths) batched.push_back(*lengths);
  const Expr batch = shared_extent(batched, Axes(batched.size(), 0));
  const auto one_entry = [&](const Expr& entry, const ValueList&) {
    ScanOperands own = operands;
    for (Value& state : own.states) state = item_along(*state.tensor, 0, entry);
    for (Tensor& x : own.scanned) x = item_along(x, 0, entry);
    const Expr length = lengths ? builder.read(item_along(*lengths, 0, entry).item()) : longest;
    builder.require(less_equal(0, length) & less_equal(length, longest),
                    "a sequence has length {}, and the inputs {}", {length, longest});
    Iteration iteration;
    for (const Value& output :
         scan_along(node, own, Axes(own.scanned.size()), "directions", length)) {
      const Tensor& y = output.as_tensor("a state");
      const auto padded = [&](const Index& i) {
        return if_else(less(i[0], y.extent(0)), y(i), ir::number(y.element(), 0));
      };
      const bool is_state = iteration.gathered.size() < own.states.size();
      iteration.gathered.push_back(is_state ? y
                                            : builder.compute(with(y.shape(), 0, longest), padded));
    }
    return iteration;
  };
  return iterate(builder, batch, ir::boolean(true), {}, one_entry);
}

ValueList sequence_map(const Node& node) {
  Builder& builder = node.builder();
  const ValueList inputs = node.values(0);
  const Sequence& first = node.sequence(0);
  for (const Value& input : inputs) {
    if (!input.sequence) continue;
    builder.require(equal(input.sequence->length(), first.length()),
                    "its sequences have lengths {} and {}",
                    {first.length(), input.sequence->length()});
  }
  const auto map_one = [&](const Expr& position, const ValueList& so_far) {
    ValueList items = inputs;
    for (Value& item : items) {
      if (item.sequence) item = item.sequence->at(position);
    }
    const std::vector<Tensor> mapped = iteration_of(node.run_graph("body", items), 0, 0).gathered;
    Iteration iteration;
    for (size_t n = 0; n < so_far.size(); ++n) {
      const Sequence& sequence = *so_far[n].sequence;
      iteration.carried.emplace_back(sequence.length() == 0
                                         ? Sequence(builder, mapped[n].element(), {mapped[n]})
                                         : sequence.insert(mapped[n], sequence.length()));
    }
    return iteration;
  };
  ValueList outputs;
  for (const ValueInfoProto& output : node.graph("body").outputs) {
    const ElementType element =
        output.element_code != 0 ? element_type_of(output.element_code) : first.element();
    outputs.emplace_back(Sequence(builder, element, {}));
  }
  if (!first.items()) return iterate(builder, first.length(), ir::boolean(true), outputs, map_one);
  for (size_t n = 0; n < first.items()->size(); ++n) outputs = map_one(n, outputs).carried;
  return outputs;
}

constexpr Operator kControlFlowOperators[] = {
    {"If", 1, if_node},
    {"Loop", 1, [](const Node& n) { return GraphLoop(n).results(); }},
    {"Scan", 8, batched_scan},
    {"Scan", 9, scan_node},
    {"SequenceMap", 17, sequence_map},
};

}  // namespace

std::span<const Operator> control_flow_operators() { return kControlFlowOperators; }

}  // namespace plait::compiler::onnx
