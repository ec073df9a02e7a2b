#include "compiler/ir/interpreter.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "compiler/ir/collective.h"
#include "compiler/ir/control.h"
#include "compiler/ir/draw.h"
#include "compiler/ir/effects.h"
#include "compiler/ir/element_stream.h"
#include "compiler/ir/tensor_ops.h"
#include "compiler/ir/text.h"
#include "compiler/ir/verifier.h"

namespace plait::ir {
namespace {

// Of a stored constant, between evictions.
constexpr size_t kStreamedBytes = size_t{8} << 20;

// None if an extent is negative, or if the product overflows.
std::optional<int64_t> byte_count(ElementType element, std::span<const int64_t> shape) {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) return std::nullopt;
  if (std::ranges::count(shape, 0) > 0) return 0;
  int64_t bytes = size_of(element);
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return std::nullopt;
  }
  return bytes;
}

// What passes into or out of a function.
struct Passed {
  std::vector<int64_t> dimensions;
  std::vector<Tensor> tensors;
};

// What a function can reach beyond its arguments.
struct Surroundings {
  const Callees& callees;
  const Parameters& parameters;
  const Program& program;
  Environment& environment;
  int64_t& draws;
  int depth = 0;
};

// Keeps the bytes that it has, and adds zeros.
void grow_to_shape(Tensor& tensor) {
  const std::optional<int64_t> size = byte_count(tensor.element, tensor.shape);
  if (!size || *size < std::ssize(tensor.data.bytes())) {
    fail(ErrorCode::kFailedCheck, "a global cannot get the extents [{}]",
         fmt::join(tensor.shape, ", "));
  }
  std::vector<std::byte> bytes(*size);
  std::ranges::copy(tensor.data.bytes(), bytes.begin());
  tensor.data = Data(std::move(bytes));
}

Passed use_global(const Op& op, Passed passed, const Surroundings& surroundings) {
  const auto [entry, is_new] = surroundings.environment.state.try_emplace(op.call.callee);
  Tensor& tensor = entry->second;
  if (is_new) {
    const Program& program = surroundings.program;
    const Global& global = program.globals[find_global(program, op.call.callee)];
    tensor = {global.type.element, {}, global.data.value_or(Data())};
    for (const Expr& extent : global.type.shape) tensor.shape.push_back(*extent.as_integer());
    if (op.is(Call::Form::kLoad) && !op.details.empty())
      tensor = {tensor.element, passed.dimensions};
    grow_to_shape(tensor);
  }
  if (op.is(Call::Form::kLoad)) return {.tensors = {tensor}};
  if (op.is(Call::Form::kStore)) {
    tensor = std::move(passed.tensors[0]);
  } else {
    if (__builtin_add_overflow(tensor.shape[0], passed.dimensions[0], tensor.shape.data()))
      fail(ErrorCode::kFailedCheck, "a global cannot grow by {}", passed.dimensions[0]);
    grow_to_shape(tensor);
  }
  return {};
}

class Interpreter {
 public:
  explicit Interpreter(const Function& function) : function_(function) {}

  Passed run(const Passed& arguments, const Surroundings& surroundings) {
    bind(function_.arguments, arguments.dimensions);
    bind(arguments.tensors);
    if (function_.linkage == Linkage::kImported) return run_import(arguments, surroundings);
    bind(surroundings.parameters);
    const Definitions definitions(function_);
    std::multimap<ValueId, ValueId> requirements;
    std::vector<ValueId> wanted;
    for (ValueId value = 0; value < std::ssize(function_.ops); ++value) {
      const Op& op = function_.ops[value];
      if (op.kind == OpKind::kRequire) requirements.emplace(definitions.latest(op), value);
      if (op.is_control()) wanted.push_back(value);
    }
    const auto check_after = [&](ValueId value) {
      for (auto [at, end] = requirements.equal_range(value); at != end; ++at) {
        check(function_.ops[at->second]);
      }
    };
    check_after(Definitions::kAtEntry);
    for (const Output& output : function_.outputs) wanted.push_back(output.value);
    materialise(wanted, [&](ValueId value) {
      control(value, surroundings);
      check_after(value);
    });
    Passed results = {evaluate(function_.returned_dimensions)};
    for (const Output& output : function_.outputs) results.tensors.push_back(tensor(output.value));
    return results;
  }

  void bind(std::span<const Tensor> inputs) {
    const std::vector<ValueId> values = function_.inputs();
    if (inputs.size() != values.size()) {
      reject("expected {} inputs, got {}", values.size(), inputs.size());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      try {
        bind_input(function_.ops[values[i]].type, inputs[i]);
      } catch (const Error& error) {
        throw error.at(fmt::format("input {} {}", i, quote(function_.ops[values[i]].name)));
      }
      tensors_[values[i]] = inputs[i];
    }
  }

  void bind(const Parameters& parameters) {
    for (ValueId value = 0; value < std::ssize(function_.ops); ++value) {
      const Op& op = function_.ops[value];
      if (op.kind != OpKind::kParameter) continue;
      try {
        const auto found = parameters.find(op.parameter);
        if (found == parameters.end()) fail(ErrorCode::kNotFound, "is missing");
        bind_input(op.type, found->second);
        tensors_[value] = found->second;
      } catch (const Error& error) {
        throw error.at("parameter " + quote(op.parameter.name));
      }
    }
  }

  void check(const Op& requirement) const {
    if (evaluate(requirement.body) != 0) return;
    std::string message;
    std::string_view rest = requirement.message;
    for (const Expr& detail : requirement.details) {
      const size_t hole = rest.find("{}");
      if (hole == rest.npos) break;
      message += fmt::format("{}{}", rest.substr(0, hole), evaluate(detail));
      rest.remove_prefix(hole + 2);
    }
    throw Error(ErrorCode::kFailedCheck, message.append(rest));
  }

  // Evaluates `wanted` and what they need. Other values go as soon as their last user is done.
  void materialise(std::span<const ValueId> wanted,
                   const std::function<void(ValueId)>& do_control = nullptr) {
    std::map<ValueId, int> uses;
    std::vector<ValueId> pending(wanted.begin(), wanted.end());
    while (!pending.empty()) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (++uses[value] > 1) continue;
      for (const ValueId operand : function_.ops[value].operands()) pending.push_back(operand);
    }
    for (const auto& [value, count] : uses) {
      if (function_.ops[value].is_control()) {
        do_control(value);
      } else if (const std::optional<Collective>& collective = function_.ops[value].collective) {
        for (const ValueId source : collective->sources) sent_[value].push_back(tensor(source));
      } else if (!tensors_.contains(value)) {
        tensors_[value] = tensor_of(value);
      }
      for (const ValueId operand : function_.ops[value].operands()) {
        if (--uses.at(operand) == 0) release(operand);
      }
    }
  }

  // Needs the op's operands to be materialised.
  void compute(ValueId value, const ByteSink& sink) const {
    const Op& op = function_.ops[value];
    const std::vector<int64_t> shape = extents_of(value, op.type.shape);
    const Shape reduced = op.reduction ? op.reduction->extents : Shape();
    interpret_compute(op, shape, extents_of(value, reduced), leaves_of(value), sink);
  }

  const Tensor& tensor(ValueId value) const { return tensors_.at(value); }

  void release(ValueId value) {
    if (sent_.erase(value) != 0) return;
    tensor(value).data.evict();
    tensors_.erase(value);
  }

 private:
  Passed run_import(const Passed& arguments, const Surroundings& surroundings) {
    const std::string name = quote(function_.name);
    const auto supplied = surroundings.environment.imports.find(function_.name);
    if (supplied == surroundings.environment.imports.end()) {
      fail(ErrorCode::kNotFound, "nothing provides the import {}", name);
    }
    std::vector<Tensor> results = supplied->second(arguments.tensors);
    if (results.size() != function_.outputs.size()) {
      reject("{} gave {} results, not {}", name, results.size(), function_.outputs.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      bind_input(function_.ops[function_.outputs[i].value].type, results[i]);
    }
    return {.tensors = std::move(results)};
  }

  void control(ValueId value, const Surroundings& surroundings) {
    const Op& op = function_.ops[value];
    if (op.kind == OpKind::kResult) return bind_input(op.type, tensor(value));
    if (op.kind == OpKind::kRead) {
      const Symbol& symbol = op.defines[0].symbol();
      int64_t element = ElementStream(op.body, {}, leaves_of(value)).next()[0].integer;
      if (op.body.type() == ElementType::kU64 && element < 0) element = INT64_MAX;
      symbols_[symbol.name] = std::clamp(element, symbol.min, symbol.max);
      return;
    }
    Passed results = call(op, surroundings);
    results.dimensions.resize(op.defines.size());
    bind(op.defines, results.dimensions);
    const size_t count = results_of(function_, value).size();
    for (size_t i = 0; i < count; ++i) tensors_[++value] = std::move(results.tensors[i]);
  }

  Passed call(const Op& op, Surroundings surroundings) const {
    if (++surroundings.depth > limits::kInterpretedCallDepth) {
      fail(ErrorCode::kResourceExhausted, "calls nest more than {} deep",
           limits::kInterpretedCallDepth);
    }
    Passed arguments = {evaluate(op.details)};
    for (const ValueId value : op.call.tensors) arguments.tensors.push_back(tensor(value));
    if (op.uses_global()) return use_global(op, std::move(arguments), surroundings);
    if (is_draw(op)) return {{0, surroundings.draws++}};
    const auto invoke = [&](const std::string& name) {
      return Interpreter(surroundings.callees.at(name)).run(arguments, surroundings);
    };
    bool holds = op.call.form == Call::Form::kOnce || evaluate(op.body) != 0;
    if (op.call.form != Call::Form::kLoop)
      return invoke(holds ? op.call.callee : op.call.otherwise);
    while (holds) {
      Passed next = invoke(op.call.callee);
      holds = next.dimensions[0] != 0;
      std::ranges::copy(std::span(next.dimensions).subspan(1), arguments.dimensions.begin());
      std::ranges::move(next.tensors, arguments.tensors.begin());
    }
    return arguments;
  }

  // Whether `value` fits `dimension`, which it defines if that is a new symbol.
  bool match(const Expr& dimension, int64_t value) {
    if (!dimension.is(ScalarOp::kSymbol)) return evaluate(dimension) == value;
    const Symbol& symbol = dimension.symbol();
    return symbols_.try_emplace(symbol.name, value).first->second == value && value >= symbol.min &&
           value <= symbol.max;
  }

  void bind(std::span<const Expr> dimensions, std::span<const int64_t> values) {
    PLAIT_ASSERT(dimensions.size() == values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (match(dimensions[i], values[i])) continue;
      fail(ErrorCode::kFailedCheck, "function {}: {} cannot be {}", quote(function_.name),
           to_string(dimensions[i]), values[i]);
    }
  }

  void bind_input(const TensorType& type, const Tensor& input) {
    const auto mismatch = [&](const std::string& detail) {
      reject("expected {}{}, got {}[{}]", to_string(type), detail, name_of(input.element),
             fmt::join(input.shape, ", "));
    };
    if (input.element != type.element || input.shape.size() != type.shape.size()) mismatch("");
    for (int axis = 0; axis < type.rank(); ++axis) {
      const int64_t extent = input.shape[axis];
      if (match(type.shape[axis], extent)) continue;
      if (!type.shape[axis].is(ScalarOp::kSymbol)) mismatch("");
      const Symbol& symbol = type.shape[axis].symbol();
      const int64_t known = symbols_.at(symbol.name);
      if (extent != known) mismatch(fmt::format(" with {} = {}", printable(symbol.name), known));
      mismatch(fmt::format(" with {} in {}..{}", printable(symbol.name), symbol.min, symbol.max));
    }
    if (byte_count(input.element, input.shape) != std::ssize(input.data.bytes())) {
      reject("{} bytes do not fit its shape", input.data.bytes().size());
    }
  }

  Leaves leaves_of(ValueId user) const {
    return {
        .symbol = [this](const Symbol& symbol) { return symbols_.at(symbol.name); },
        .tensor =
            [this](int value) {
              return TensorView{tensor(value).shape, tensor(value).data.bytes().data()};
            },
        .out_of_bounds =
            [this, user](int value) {
              return fmt::format("op {} loads out of the bounds [{}] of {}",
                                 describe_op(function_, user), fmt::join(tensor(value).shape, ", "),
                                 describe_op(function_, value));
            },
    };
  }

  int64_t evaluate(const Expr& dimension) const {
    if (const auto fixed = dimension.as_integer()) return *fixed;
    return ElementStream(dimension, {}, leaves_of(0)).next()[0].integer;
  }

  std::vector<int64_t> evaluate(std::span<const Expr> dimensions) const {
    std::vector<int64_t> values;
    for (const Expr& dimension : dimensions) values.push_back(evaluate(dimension));
    return values;
  }

  std::vector<int64_t> extents_of(ValueId value, const Shape& shape) const {
    std::vector<int64_t> extents = evaluate(shape);
    if (!byte_count(function_.ops[value].type.element, extents)) {
      fail(ErrorCode::kFailedCheck, "op {} has the impossible extents [{}]",
           describe_op(function_, value), fmt::join(extents, ", "));
    }
    return extents;
  }

  std::vector<int64_t> rows_of(ValueId collective) const {
    std::vector<int64_t> rows;
    for (const Expr& count : function_.ops[collective].details)
      rows.push_back(extents_of(collective, {count})[0]);
    return rows;
  }

  Tensor tensor_of(ValueId value) const {
    const Op& op = function_.ops[value];
    Tensor result = {op.type.element, extents_of(value, op.type.shape), op.data};
    if (op.kind == OpKind::kConstant) return result;
    if (op.member) {
      const auto [collective, place] = *op.member;
      const Op& whole = function_.ops[collective];
      result.data = interpret_collective(whole.collective.value(), sent_.at(collective),
                                         rows_of(collective), place);
      return result;
    }
    if (op.update || op.sort) {
      const std::vector<int64_t> points = extents_of(value, op.points());
      const std::string name = "op " + describe_op(function_, value);
      result.data =
          Data(op.update ? interpret_update(op, points, leaves_of(value), name)
                         : interpret_sort(op, points, result.shape.back(), leaves_of(value), name));
      return result;
    }
    PLAIT_ASSERT(op.kind == OpKind::kCompute);
    std::vector<std::byte> bytes;
    bytes.reserve(*byte_count(result.element, result.shape));
    compute(value, [&](std::span<const std::byte> piece) {
      bytes.insert(bytes.end(), piece.begin(), piece.end());
    });
    result.data = Data(std::move(bytes));
    return result;
  }

  const Function& function_;
  std::unordered_map<std::string, int64_t> symbols_;
  std::unordered_map<ValueId, Tensor> tensors_;
  std::unordered_map<ValueId, std::vector<Tensor>> sent_;  // The sources of collectives.
};

}  // namespace

std::vector<Tensor> interpret(const Function& function, std::span<const Tensor> inputs,
                              const Parameters& parameters) {
  return interpret(Program(), function, inputs, parameters);
}

std::vector<Tensor> interpret(const Program& program, const Function& function,
                              std::span<const Tensor> inputs, const Parameters& parameters,
                              Environment* environment) {
  const Passed arguments = {.tensors = {inputs.begin(), inputs.end()}};
  Environment fresh;
  int64_t draws = 0;
  const Callees callees(program);
  const Surroundings surroundings = {callees, parameters, program,
                                     environment != nullptr ? *environment : fresh, draws};
  return Interpreter(function).run(arguments, surroundings).tensors;
}

Data evaluate_constant(const Function& function, ValueId value) {
  Interpreter interpreter(function);
  interpreter.materialise({&value, 1});
  return interpreter.tensor(value).data;
}

void stream_constant(const Function& function, ValueId value, const ByteSink& sink) {
  const Op& op = function.ops[value];
  PLAIT_ASSERT(op.is_constant());
  if (op.kind == OpKind::kConstant) {
    for (auto rest = op.data.bytes(); !rest.empty();) {
      const size_t size = std::min(rest.size(), kStreamedBytes);
      sink(rest.first(size));
      rest = rest.subspan(size);
      op.data.evict();
    }
    return;
  }
  Interpreter interpreter(function);
  const std::vector<ValueId> operands = op.operands();
  interpreter.materialise(operands);
  interpreter.compute(value, sink);
  for (const ValueId operand : operands) interpreter.release(operand);
}

}  // namespace plait::ir
