#include "compiler/emit/frame_code.h"

#include "base/error.h"
#include "base/text.h"
#include "compiler/ir/control.h"
#include "compiler/ir/text.h"

namespace plait::compiler {
namespace {

// With its details spelled out.
std::string message_of(const ir::Op& requirement) {
  std::string message = requirement.message;
  size_t position = 0;
  for (const ir::Expr& detail : requirement.details) {
    const std::string text = ir::to_string(detail);
    position = message.find("{}", position);
    message.replace(position, 2, text);
    position += text.size();
  }
  return message;
}

}  // namespace

void declare_function(ModuleCode& module, const ir::Function& function) {
  const auto kinds = [](size_t dimensions, size_t tensors) {
    return "r" + std::string(dimensions, 'i') + std::string(tensors, 'r');
  };
  const char* link = function.linkage == ir::Linkage::kImported ? "i" : "";
  const std::string type = kinds(function.arguments.size(), function.inputs().size()) + link + ":" +
                           kinds(function.returned_dimensions.size(), function.outputs.size());
  module.functions[function.name] = function.linkage == ir::Linkage::kExported
                                        ? &module.builder.export_function(function.name, type)
                                        : &module.builder.function(function.name, type);
  module.sources[function.name] = &function;
  for (const ir::Op& op : function.ops) {
    for (std::string& callee : ir::callees_of(op)) module.called.insert(std::move(callee));
  }
}

std::vector<std::pair<ir::ValueId, vm::Reference>> FrameCode::enter() {
  const std::string name = "function " + quote(function_.name);
  size_t position = 0;
  for (const ir::Expr& argument : function_.arguments) {
    ++position;
    bind(argument, code_.argument(position), argument_name(position - 1));
  }
  std::vector<std::pair<ir::ValueId, vm::Reference>> inputs;
  for (const ir::ValueId input : function_.inputs()) {
    inputs.emplace_back(input, code_.argument(++position));
  }

  // An extent may be a formula of symbols that a later input defines.
  const bool is_checked = module_.called.contains(function_.name);
  for (const bool defining : {true, false}) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      const ir::Shape& shape = function_.ops[inputs[index].first].type.shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (defining ? !is_new(shape[axis]) : !is_checked) continue;
        const vm::Int extent = extent_of(inputs[index].second, axis);
        if (is_checked) {
          bind(shape[axis], extent, fmt::format("{}: axis {} of input {}", name, axis, index));
        } else {
          define(shape[axis], extent);
        }
      }
    }
  }
  return inputs;
}

std::string FrameCode::argument_name(size_t position) const {
  return fmt::format("function {}: argument {}", quote(function_.name), position);
}

void FrameCode::define(const ir::Expr& symbol, vm::Int value) {
  defined_.insert(symbol);
  dimensions_.define(symbol, value);
}

void FrameCode::bind(const ir::Expr& dimension, vm::Int value, std::string_view what) {
  using enum vm::Opcode;
  if (!is_new(dimension)) {
    const vm::Operand expected = dimensions_.value(dimension);
    code_.check(code_.compute(kEqual, {value, expected}), fmt::format("{} is {{}}, not {{}}", what),
                {value, expected});
    return;
  }
  const auto [min, max] = dimension.interval();
  if (min == INT64_MIN && max == INT64_MAX) return define(dimension, value);
  const vm::Register fits = code_.compute(
      kAnd, {code_.compute(kLessEqual, {min, value}), code_.compute(kLessEqual, {value, max})});
  code_.check(fits, fmt::format("{} is {{}}, which is not in {}..{}", what, min, max), {value});
  define(dimension, value);
}

void FrameCode::bind(const ir::Shape& shape, vm::Reference tensor, std::string_view what) {
  for (const bool defining : {true, false}) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (defining && !is_new(shape[axis])) continue;
      bind(shape[axis], extent_of(tensor, axis), fmt::format("{}: axis {}", what, axis));
    }
  }
}

void FrameCode::require(const ir::Op& requirement) {
  if (ir::is_true(requirement.body)) return;
  // One in a private function may be on a path that no call takes.
  if (ir::is_false(requirement.body) && function_.linkage == ir::Linkage::kExported) {
    reject("{}", printable(message_of(requirement)));
  }
  vm::Operands details;
  for (const ir::Expr& detail : requirement.details) details.push_back(dimensions_.value(detail));
  code_.check(dimensions_.value(requirement.body), requirement.message, std::move(details));
}

}  // namespace plait::compiler
