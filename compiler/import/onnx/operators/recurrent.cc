// Recurrent layers. The product with the input is taken for all steps at once, and both directions
// advance in one loop, so a step is one product with the state and the arithmetic that follows it.
#include "compiler/import/onnx/operators/recurrent.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "compiler/import/compose/contractions.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/views.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

// A trip of a loop costs the host as much as a step of a small layer takes.
constexpr int kStepsInTrip = 4;
constexpr int64_t kFewestStepsToJoin = 16;

struct GateActivation {
  std::string_view name;
  Expr (*formula)(const Expr& x, double alpha, double beta);
  // The defaults of those that it takes.
  std::optional<double> alpha;
  std::optional<double> beta;
};

constexpr GateActivation kGateActivations[] = {
    {"sigmoid", [](const Expr& x, double, double) { return sigmoid(x); }},
    {"tanh", [](const Expr& x, double, double) { return tanh(x); }},
    {"relu", [](const Expr& x, double, double) { return relu(x); }},
    {"softsign", [](const Expr& x, double, double) { return softsign(x); }},
    {"softplus", [](const Expr& x, double, double) { return softplus(x); }},
    {"elu", [](const Expr& x, double a, double) { return elu(x, a); }, 1},
    {"leakyrelu", [](const Expr& x, double a, double) { return leaky_relu(x, like(x, a)); }, 0.01F},
    {"thresholdedrelu", [](const Expr& x, double a, double) { return thresholded_relu(x, a); }, 1},
    {"affine", [](const Expr& x, double a, double b) { return like(x, a) * x + like(x, b); }, 1, 0},
    {"scaledtanh",
     [](const Expr& x, double a, double b) { return like(x, a) * tanh(like(x, b) * x); }, 1, 1},
    {"hardsigmoid", hard_sigmoid, 0.2F, 0.5},
};

// Each takes the next alpha and the next beta only if it has a use for them.
std::vector<GateActivation> activations_of(const Node& node, const Names& names) {
  std::vector<double> alphas = node.reals("activation_alpha");
  std::vector<double> betas = node.reals("activation_beta");
  const auto take = [](std::optional<double>& value, std::vector<double>& given) {
    if (!value || given.empty()) return;
    value = given.front();
    given.erase(given.begin());
  };
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  std::vector<GateActivation> activations;
  for (const std::string_view name : names) {
    const auto* found = std::ranges::find_if(kGateActivations, [&](const GateActivation& known) {
      return std::ranges::equal(known.name, name, {}, lower, lower);
    });
    if (found == std::end(kGateActivations)) reject("there is no activation {}", quote(name));
    GateActivation& activation = activations.emplace_back(*found);
    take(activation.alpha, alphas);
    take(activation.beta, betas);
  }
  return activations;
}

void require_extents(const Tensor& x, std::string_view name, const Shape& expected) {
  Expr fits = equal(x.rank(), expected.size());
  for (int axis = 0; axis < x.rank() && !is_false(fits); ++axis) {
    fits = fits & equal(x.extent(axis), expected[axis]);
  }
  x.builder().require(fits, fmt::format("{} must be {{}}, but is {{}}", name),
                      {expected, x.shape()});
}

// What RNN, GRU and LSTM share. States are [direction, batch, hidden], in the working type, and an
// Index is a position in one.
class RecurrentLayer {
 public:
  // Gives the next states, the first of which is the output.
  using Cell = std::function<std::vector<Tensor>(const Expr& step, std::span<const Tensor> states)>;

  RecurrentLayer(const Node& node, int gates, const Names& default_activations,
                 GateProduct own_product = nullptr)
      : node_(node),
        own_product_(std::move(own_product)),
        builder_(node.builder()),
        batch_first_(node.flag("layout")),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == 2 ? 2 : 1),
        x_(in_layout(node.input(0))),
        steps_(x_.extent(0)),
        hidden_(node.has("hidden_size") ? node.integer("hidden_size") : node.input(2).extent(-1)),
        state_shape_{directions_, x_.extent(1), hidden_},
        rows_(hidden_ * gates),
        recurrence_(own_product_ ? node.input(2) : operand(2, "R", {directions_, rows_, hidden_})),
        projected_(project()),
        per_direction_(default_activations.size()) {
    if (node.optional_input(3)) bias_ = operand(3, "B", {directions_, 2 * rows_});
    if (node.optional_input(4)) lengths_ = checked_lengths();
    Names names = node.strings("activations");
    for (int n = 0; n < directions_ && !node.has("activations"); ++n) {
      names.insert(names.end(), default_activations.begin(), default_activations.end());
    }
    if (names.size() < directions_ * per_direction_) {
      reject("it needs {} activations, and has {}", directions_ * per_direction_, names.size());
    }
    activations_ = activations_of(node, names);
  }

  int directions() const { return directions_; }
  const Expr& hidden() const { return hidden_; }

  Tensor operand(size_t position, std::string_view name, const Shape& shape) const {
    check_same_element(node_.input(0), node_.input(position));
    require_extents(node_.input(position), name, shape);
    return widen(node_.input(position));
  }

  Tensor state(const std::function<Expr(const Index&)>& element) const {
    return builder_.compute(state_shape_, element);
  }

  // Of a state with the rows of R for `count` gates.
  Tensor product(const Tensor& state, int first, int count) const {
    if (own_product_) {
      return narrow(by_own_product(2, [&](int n) { return squeeze(narrow(state, 0, n, 1), {0}); }),
                    2, hidden_ * first, hidden_ * count);
    }
    return einsum("dbh,dgh->dbg",
                  {{state, narrow(recurrence_, 1, hidden_ * first, hidden_ * count)}});
  }
  Expr of_gate(const Tensor& product, int gate, const Index& i) const {
    return product(with(i, 2, hidden_ * gate + i[2]));
  }

  // The input's share of a gate, with W's bias.
  Expr from_input(const Expr& step, int gate, const Index& i) const {
    const Expr row = hidden_ * gate + i[2];
    const Expr share = projected_({position(step, i), i[1], i[0], row});
    return bias_ ? share + (*bias_)({i[0], row}) : share;
  }
  // Adds R's bias.
  Expr biased(const Expr& value, int gate, const Index& i) const {
    return bias_ ? value + (*bias_)({i[0], rows_ + hidden_ * gate + i[2]}) : value;
  }

  Expr activate(size_t which, const Expr& x, const Index& i) const {
    const auto in_direction = [&](size_t direction) {
      const auto& [name, formula, alpha, beta] = activations_[direction * per_direction_ + which];
      return formula(x, alpha.value_or(0), beta.value_or(0));
    };
    const Expr forward = in_direction(0);
    const Expr last = in_direction(directions_ - 1);
    return forward == last ? forward : select(equal(i[0], 0), forward, last);
  }
  Expr clipped(const Expr& x) const {
    if (!node_.has("clip")) return x;
    return clamp(x, like(x, -node_.real("clip")), like(x, node_.real("clip")));
  }

  Results run(std::initializer_list<std::string_view> state_names, const Cell& cell) const {
    ValueList initial;
    for (const std::string_view name : state_names) {
      const size_t position = 5 + initial.size();
      const Shape given =
          batch_first_ ? Shape{state_shape_[1], directions_, hidden_} : state_shape_;
      initial.emplace_back(node_.optional_input(position)
                               ? state(in_layout(operand(position, name, given)))
                               : full(builder_, state_shape_, ir::number(projected_.element(), 0)));
    }
    ValueList last = initial;
    std::vector<Tensor> outputs;
    Expr done = 0;
    if (steps_.interval().max >= kFewestStepsToJoin) {
      done = floor_div(steps_, kStepsInTrip) * kStepsInTrip;
      take_steps(0, floor_div(steps_, kStepsInTrip), kStepsInTrip, cell, last, outputs);
    }
    if (done != steps_ || steps_ == 0) take_steps(done, steps_ - done, 1, cell, last, outputs);
    // The first is a stand-in if the node does not ask for it.
    Results results = {node_.has_output(0) ? all_outputs(concatenate(outputs, 0)) : x_};
    for (size_t n = 0; n < initial.size(); ++n) {
      const Tensor end = cast(x_.element(), *last[n].tensor);
      // As in ONNX Runtime, an entry of length 0 ends with zeros.
      const auto unless_empty = [&](const Index& i) {
        return select(less(0, length(i)), end(i), like(end(i), 0));
      };
      results.push_back(in_layout(lengths_ ? state(unless_empty) : end));
    }
    return results;
  }

 private:
  Tensor in_layout(const Tensor& x) const {
    if (x.rank() != 3) reject("expected an input of rank 3, not {}", x.rank());
    return batch_first_ ? swap_axes(x, 0, 1) : x;
  }

  // [direction, operand's row, row].
  Tensor by_own_product(size_t weights, const std::function<Tensor(int)>& operand_for) const {
    std::vector<Tensor> parts;
    for (int n = 0; n < directions_; ++n) {
      const Tensor rows = operand_for(n);
      parts.push_back(reshape(own_product_(rows, weights, n), {1, rows.extent(0), rows_}));
    }
    return concatenate(parts, 0);
  }

  // [step, batch, direction, row].
  Tensor project() const {
    if (own_product_) {
      const Tensor rows = reshape(widen(x_), {steps_ * x_.extent(1), x_.extent(2)});
      const Tensor products = by_own_product(1, [&](int) -> const Tensor& { return rows; });
      return reshape(swap_axes(products, 0, 1), {steps_, x_.extent(1), directions_, rows_});
    }
    const Tensor weights = operand(1, "W", {directions_, rows_, x_.extent(2)});
    const Tensor all_rows = reshape(weights, {rows_ * directions_, x_.extent(2)});
    return reshape(einsum("tbi,gi->tbg", {{widen(x_), all_rows}}),
                   {steps_, x_.extent(1), directions_, rows_});
  }

  Tensor checked_lengths() const {
    require_extents(node_.input(4), "sequence_lens", {x_.extent(1)});
    return builder_.compute({x_.extent(1)}, [&](const Index& i) {
      const Expr length = cast(ElementType::kI64, node_.input(4)(i));
      return builder_.checked(is_within(length, steps_ + 1), length,
                              "sequence_lens is out of range");
    });
  }

  Expr length(const Index& i) const { return lengths_ ? (*lengths_)({i[1]}) : steps_; }

  // Where in the sequence a step is, and the reverse. Past an entry's length, anywhere.
  Expr position(const Expr& step, const Index& i) const {
    const Expr from_end = lengths_ ? max(length(i) - 1 - step, 0) : steps_ - 1 - step;
    if (direction_ != 2) return direction_ == 0 ? step : from_end;
    return step + i[0] * (from_end - step);
  }

  // Advances `states` by `count` steps in each of `trips`. If the node asks for the output of every
  // step, adds those to `outputs`.
  void take_steps(const Expr& first, const Expr& trips, int count, const Cell& cell,
                  ValueList& states, std::vector<Tensor>& outputs) const {
    const auto one_trip = [&](const Expr& trip, const ValueList& old) {
      Iteration iteration = {.carried = old};
      std::vector<Tensor> made;
      for (int n = 0; n < count; ++n) {
        iteration.carried = advance(first + trip * count + n, iteration.carried, cell);
        made.push_back(unsqueeze(*iteration.carried[0].tensor, {0}));
      }
      if (node_.has_output(0)) iteration.gathered = {concatenate(made, 0)};
      return iteration;
    };
    states = iterate(builder_, trips, ir::boolean(true), states, one_trip);
    if (!node_.has_output(0)) return;
    outputs.push_back(reshape(*states.back().tensor, join({{trips * count}}, state_shape_)));
    states.pop_back();
  }

  ValueList advance(const Expr& step, const ValueList& values, const Cell& cell) const {
    std::vector<Tensor> old;
    for (const Value& value : values) old.push_back(*value.tensor);
    const std::vector<Tensor> next = cell(step, old);
    ValueList states;
    for (size_t n = 0; n < next.size(); ++n) {
      const auto until_its_end = [&](const Index& i) {
        return select(less(step, length(i)), next[n](i), old[n](i));
      };
      states.emplace_back(lengths_ ? state(until_its_end) : next[n]);
    }
    return states;
  }

  // From the states in the order in which they were made.
  Tensor all_outputs(const Tensor& states) const {
    const Tensor made = cast(x_.element(), states);
    const auto in_order = [&](const Index& point) {
      const Index i = join(from(point, 1), {});
      const Expr value = made(with(point, 0, position(point[0], i)));
      return lengths_ ? select(less(point[0], length(i)), value, like(value, 0)) : value;
    };
    const Tensor y = direction_ == 0 && !lengths_
                         ? made
                         : builder_.compute(join({{steps_}}, state_shape_), in_order);
    return batch_first_ ? transpose(y, {2, 0, 1, 3}) : y;
  }

  const Node& node_;
  const GateProduct own_product_;
  Builder& builder_;
  const bool batch_first_;
  const size_t direction_;
  const int directions_;
  const Tensor x_;
  const Expr steps_;
  const Expr hidden_;
  const Shape state_shape_;
  const Expr rows_;
  const Tensor recurrence_;
  const Tensor projected_;
  const size_t per_direction_;
  std::optional<Tensor> bias_;
  std::optional<Tensor> lengths_;
  std::vector<GateActivation> activations_;
};

Results simple_recurrence(const Node& node) {
  const RecurrentLayer layer(node, 1, {"Tanh"});
  return layer.run({"initial_h"}, [&](const Expr& step, std::span<const Tensor> old) -> Results {
    const Tensor product = layer.product(old[0], 0, 1);
    return {layer.state([&](const Index& i) {
      const Expr sum = layer.from_input(step, 0, i) + layer.biased(product(i), 0, i);
      return layer.activate(0, layer.clipped(sum), i);
    })};
  });
}

Results gated_recurrent_unit(const Node& node) {
  constexpr int kUpdate = 0, kReset = 1, kCandidate = 2;
  const RecurrentLayer layer(node, 3, {"Sigmoid", "Tanh"});
  const bool resets_last = node.flag("linear_before_reset");
  return layer.run({"initial_h"}, [&](const Expr& step, std::span<const Tensor> old) -> Results {
    const Tensor& h = old[0];
    const Tensor product = layer.product(h, 0, resets_last ? 3 : 2);
    const auto from_state = [&](int gate, const Index& i) {
      return layer.biased(layer.of_gate(product, gate, i), gate, i);
    };
    const auto opening = [&](int gate, const Index& i) {
      const Expr sum = layer.from_input(step, gate, i) + from_state(gate, i);
      return layer.activate(0, layer.clipped(sum), i);
    };
    std::optional<Tensor> of_reset;
    if (!resets_last) {
      const Tensor reset = layer.state([&](const Index& i) { return opening(kReset, i) * h(i); });
      of_reset = layer.product(reset, kCandidate, 1);
    }
    return {layer.state([&](const Index& i) {
      const Expr recurrent = resets_last ? opening(kReset, i) * from_state(kCandidate, i)
                                         : layer.biased((*of_reset)(i), kCandidate, i);
      const Expr sum = layer.from_input(step, kCandidate, i) + recurrent;
      const Expr kept = opening(kUpdate, i);
      return (like(kept, 1) - kept) * layer.activate(1, layer.clipped(sum), i) + kept * h(i);
    })};
  });
}

constexpr Operator kRecurrentOperators[] = {
    {"RNN", 7, simple_recurrence},
    {"GRU", 7, gated_recurrent_unit},
    {"LSTM", 7, [](const Node& n) { return long_short_term_memory(n, nullptr); }},
};

}  // namespace

Results long_short_term_memory(const Node& node, const GateProduct& own_product) {
  constexpr int kInput = 0, kOutput = 1, kForget = 2, kCandidate = 3;
  const RecurrentLayer layer(node, 4, {"Sigmoid", "Tanh", "Tanh"}, own_product);
  std::optional<Tensor> peepholes;
  if (node.optional_input(7)) {
    peepholes = layer.operand(7, "P", {layer.directions(), 3 * layer.hidden()});
  }
  const auto cell = [&](const Expr& step, std::span<const Tensor> old) -> Results {
    const Tensor product = layer.product(old[0], 0, 4);
    const auto opening = [&](int gate, const Tensor& memory, const Index& i) {
      Expr sum =
          layer.from_input(step, gate, i) + layer.biased(layer.of_gate(product, gate, i), gate, i);
      if (peepholes && gate != kCandidate) {
        sum = sum + (*peepholes)({i[0], layer.hidden() * gate + i[2]}) * memory(i);
      }
      return layer.activate(gate == kCandidate ? 1 : 0, layer.clipped(sum), i);
    };
    const Tensor memory = layer.state([&](const Index& i) {
      const Expr taken = opening(kInput, old[1], i);
      const Expr kept =
          node.flag("input_forget") ? like(taken, 1) - taken : opening(kForget, old[1], i);
      return kept * old[1](i) + taken * opening(kCandidate, old[1], i);
    });
    const Tensor output = layer.state([&](const Index& i) {
      return opening(kOutput, memory, i) * layer.activate(2, memory(i), i);
    });
    return {output, memory};
  };
  return layer.run({"initial_h", "initial_c"}, cell);
}

std::span<const Operator> recurrent_operators() { return kRecurrentOperators; }

}  // namespace plait::compiler::onnx
