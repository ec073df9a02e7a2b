#include "compiler/import/mlir/functions.h"

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "base/text.h"
#include "compiler/import/compose/size_limits.h"
#include "compiler/import/mlir/crossing.h"

namespace plait::compiler::mlir {
namespace {

const std::string& symbol_name(const Operation& op) { return attribute_of(op, "sym_name").text; }

bool is_defined(const Operation& function) { return !function.regions[0].operations.empty(); }

bool is_public(const Operation& op) {
  const Attribute* visibility = op.find("sym_visibility");
  return visibility == nullptr || visibility->text == "public";
}

// The application passes only tensors, so calls go to a private twin of a public function.
std::string callee_name(const Operation& function) {
  return symbol_name(function) + (is_public(function) ? ".called" : "");
}

std::string port_name(const Port& port, std::string_view role, size_t position) {
  for (const char* key : {"plait.name", "iree.abi.name", "ml_program.identifier"}) {
    const auto found = port.attributes.find(key);
    if (found == port.attributes.end()) continue;
    if (found->second.kind != Attribute::Kind::kString || found->second.text.empty()) {
      reject("{} must be a string that is not empty", key);
    }
    return found->second.text;
  }
  return fmt::format("{}{}", role, position);
}

// With a new symbol for each `?`, named by `name` and the axis.
ir::TensorType fresh_type(compose::Builder& builder, const Type& type, std::string_view name) {
  ir::TensorType fresh = {element_of(type)};
  for (const int64_t extent : type.shape) {
    fresh.shape.push_back(
        extent == kDynamic ? builder.new_symbol(fmt::format("{}_{}", name, fresh.rank())) : extent);
  }
  return fresh;
}

Results call_import(Translator& t, const Operation& op, const Operation& callee) {
  t.refuse_in_kernel();
  compose::Values arguments;
  for (const Value& value : t.values(op.operands)) arguments.tensors.push_back(t.as_tensor(value));
  std::vector<ir::TensorType> types;
  for (const Port& port : callee.outputs)
    types.push_back(fresh_type(t.builder, port.type, "returned"));
  Results results;
  for (const Tensor& result : t.builder.call(symbol_name(callee), arguments, {}, types)) {
    results.push_back(value_of(callee.outputs[results.size()].type, result));
  }
  return results;
}

Results call(Translator& t, const Operation& op) {
  const Operation& callee = t.source.symbol(op, "callee");
  if (t.is_in_kernel() && is_defined(callee))
    return t.run(callee.regions[0], t.values(op.operands));
  if (t.source.pin(op.attributes))
    reject("a call cannot be pinned; pin the function that it calls");
  t.used.push_back(&callee);
  if (!is_defined(callee)) return call_import(t, op, callee);
  const compose::Values arguments = pack(t, t.values(op.operands));
  compose::Values results;
  std::vector<ir::TensorType> types;
  for (const auto& [type, attributes] : callee.outputs) {
    if (crosses_as_dimension(type)) {
      results.dimensions.push_back(t.builder.new_symbol("returned", range_of(element_of(type))));
    } else {
      types.push_back(fresh_type(t.builder, type, "returned"));
    }
  }
  results.tensors = t.builder.call(callee_name(callee), arguments, results.dimensions, types);
  return unpack(t, results, op.results);
}

// That of its value, or else its own, in which each `?` is 0.
Type initial_type(const Operation& global) {
  const Attribute* value = global.find("value");
  const std::optional<Type>& own = attribute_of(global, "type").type;
  PLAIT_ASSERT(own.has_value());
  Type type = value != nullptr ? value->type.value_or(*own) : *own;
  if (type.element != own->element || type.is_tensor != own->is_tensor ||
      type.shape.size() != own->shape.size()) {
    reject("the value of global {} is not of its type", quote(symbol_name(global)));
  }
  std::ranges::replace(type.shape, kDynamic, 0);
  return type;
}

Results load_global(Translator& t, const Operation& op) {
  const Operation& global = t.source.symbol(op, "global");
  if (global.find("is_mutable") == nullptr) {
    return {t.constant(initial_type(global), attribute_of(global, "value"))};
  }
  t.refuse_in_kernel();
  t.used.push_back(&global);
  const Type& type = t.source.type_of(op.results[0]);
  return {value_of(type, t.builder.load(symbol_name(global), fresh_type(t.builder, type, "held")))};
}

Results store_global(Translator& t, const Operation& op) {
  t.refuse_in_kernel();
  const Operation* global = t.used.emplace_back(&t.source.symbol(op, "global"));
  t.builder.store(symbol_name(*global), t.as_tensor(t.value(op.operands[0])));
  return {};
}

ir::Global translate_global(const Source& source, const Operation& op) {
  const Type type = initial_type(op);
  ir::Global global = {symbol_name(op), {element_of(type), {type.shape.begin(), type.shape.end()}}};
  compose::check_shape_limits(global.type.shape);
  const Attribute* value = op.find("value");
  if (value != nullptr && !value->is_uniform()) {
    global.data = source.data_of(*value, global.type);
  } else if (value != nullptr && value->number != 0) {
    const int64_t size = *global.type.bytes().as_integer();
    if (size > limits::kGeneratedBytes) {
      fail(ErrorCode::kResourceExhausted,
           "a splat that is not zero is spelled out, up to a limit of {}",
           format_size(limits::kGeneratedBytes));
    }
    const ElementType element = global.type.element;
    std::vector<std::byte> bytes(size);
    for (int64_t at = 0; at < size; at += size_of(element)) {
      ir::store_scalar(element, &bytes[at], ir::load_scalar(element, &value->number));
    }
    global.data = ir::Data(std::move(bytes));
  }
  return global;
}

void declare_import(const Operation& function, ir::Program& program) {
  compose::Builder builder(symbol_name(function), ir::Linkage::kImported);
  for (size_t n = 0; n < function.inputs.size(); ++n) {
    const std::string name = port_name(function.inputs[n], "arg", n);
    builder.input(name, fresh_type(builder, function.inputs[n].type, "passed." + name));
  }
  for (size_t n = 0; n < function.outputs.size(); ++n) {
    const std::string name = port_name(function.outputs[n], "result", n);
    const ir::TensorType type = fresh_type(builder, function.outputs[n].type, name);
    builder.add_output(name, builder.add({.kind = ir::OpKind::kResult, .type = type}));
  }
  builder.finish(program);
}

Results define_arguments(Translator& t, const Operation& function, bool exported) {
  Results arguments;
  std::set<std::string> names;
  for (const Port& port : function.inputs) {
    const std::string name = port_name(port, "arg", arguments.size());
    if (!names.insert(name).second) reject("two arguments are named {}", quote(name));
    // Only the symbols of what the application passes may have the names that --dim takes.
    const std::string prefix = exported ? name : "passed." + name;
    if (!exported && crosses_as_dimension(port.type)) {
      const ElementType type = element_of(port.type);
      const Expr symbol = t.builder.new_symbol(prefix, range_of(type));
      t.builder.add_argument(symbol);
      arguments.emplace_back(cast(type, symbol));
    } else {
      const Tensor input = t.builder.input(name, fresh_type(t.builder, port.type, prefix));
      arguments.push_back(value_of(port.type, input));
    }
  }
  for (size_t n = 0; n < arguments.size(); ++n) {
    arguments[n] = t.pinned(arguments[n], t.source.pin(function.inputs[n].attributes));
  }
  return arguments;
}

// Gives the functions and the globals that it uses.
std::vector<const Operation*> translate_function(const Source& source, const Operation& function,
                                                 bool exported, ir::Program& program) {
  compose::Builder builder(exported ? symbol_name(function) : callee_name(function),
                           exported ? ir::Linkage::kExported : ir::Linkage::kPrivate);
  Translator t(source, builder, exported);
  t.within(function, [&] {
    const Results results = t.run(function.regions[0], define_arguments(t, function, exported));
    for (size_t n = 0; n < results.size(); ++n) {
      const Port& port = function.outputs[n];
      const Value result = t.pinned(results[n], source.pin(port.attributes));
      if (!exported && crosses_as_dimension(port.type)) {
        builder.return_dimension(t.dimension(std::get<Expr>(result)));
      } else {
        builder.add_output(port_name(port, "result", n), t.as_tensor(result));
      }
    }
    builder.finish(program);
  });
  return std::move(t.used);
}

}  // namespace

void add_function_rules(Rules& rules) {
  rules["func.call"] = call;
  rules["ml_program.global_load"] = rules["ml_program.global_load_const"] = load_global;
  rules["ml_program.global_store"] = store_global;
}

ir::Program translate_module(const Source& source) {
  ir::Program program;
  std::vector<const Operation*> pending;
  const auto add = [&](const Operation& function, bool exported) {
    std::ranges::copy(translate_function(source, function, exported, program),
                      std::back_inserter(pending));
  };
  for (const Operation& op : source.operations()) {
    if (op.name == "func.func") {
      if (is_public(op)) add(op, true);
    } else if (op.name != "ml_program.global" && op.name != "shard.grid") {
      source.at(op, [&] { refuse_operation(op.name); });
    }
  }
  std::set<const Operation*> done;
  while (!pending.empty()) {
    const Operation& op = *pending.back();
    pending.pop_back();
    if (!done.insert(&op).second) continue;
    if (op.name != "func.func") {
      program.globals.push_back(source.at(op, [&] { return translate_global(source, op); }));
    } else if (is_defined(op)) {
      add(op, false);
    } else {
      source.at(op, [&] { declare_import(op, program); });
    }
  }
  return program;
}

}  // namespace plait::compiler::mlir
