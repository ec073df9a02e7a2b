#include "runtime/program.h"

#include <fmt/format.h>

#include <string>

#include "base/element_type.h"
#include "base/error.h"
#include "base/text.h"
#include "runtime/state/state_pieces.h"
#include "runtime/tensor.h"

namespace plait::runtime {
namespace {

// A fence comes first on both sides.
std::string bytecode_type(const schema::SignatureT& signature) {
  return std::string(1 + signature.inputs.size(), 'r') + ':' +
         std::string(1 + signature.outputs.size(), 'r');
}

}  // namespace

Function::TensorInfo::TensorInfo(const schema::TensorInfoT& tensor, const Symbols& symbols) {
  if (!element_type_from_code(tensor.element_type)) {
    reject("{} has unknown element type {}", quote(tensor.name), tensor.element_type);
  }
  for (const auto& dimension : tensor.shape) {
    if (dimension->extent < -1 || dimension->symbol < -1 ||
        dimension->symbol >= std::ssize(symbols)) {
      reject("dimension {} of {} is malformed", dimensions_.size(), quote(tensor.name));
    }
    const bool named = dimension->extent < 0 && dimension->symbol >= 0;
    dimensions_.add(plait_dimension_info{.extent = dimension->extent,
                                         .symbol = named ? &symbols[dimension->symbol] : nullptr,
                                         .formula = dimension->formula.c_str()});
  }
  name = tensor.name.c_str();
  element_type = static_cast<plait_element_type>(tensor.element_type);
  rank = dimensions_.size();
  dimensions = dimensions_.data();
  index_limit = tensor.index_limit;
  consumed = tensor.consumed ? 1 : 0;
}

Function::Function(const schema::SignatureT& signature, int32_t index)
    : signature_(signature), index_(index) {
  for (const auto& symbol : signature.symbols) {
    symbols_.add(
        plait_symbol_info{symbol->name.c_str(), symbol->min, symbol->max, symbol->typical});
  }
  for (const auto& input : signature.inputs) inputs_.add(*input, symbols_);
  for (const auto& output : signature.outputs) outputs_.add(*output, symbols_);
  name = signature.name.c_str();
  input_count = inputs_.size();
  inputs = inputs_.data();
  output_count = outputs_.size();
  outputs = outputs_.data();
  symbol_count = symbols_.size();
  symbols = symbols_.data();
}

Program::Program(Ref<vm::Module> module) : module_(std::move(module)) {
  try {
    read_functions();
    read_devices();
    read_parameters();
    read_imports();
    read_globals();
  } catch (const Error& error) {
    fail(ErrorCode::kDataLoss, "{}: the module is damaged: {}", module_->name(), error.what());
  }
  info_ = {.function_count = functions_.size(),
           .functions = functions_.data(),
           .device_count = device_specs_.size(),
           .device_specs = device_specs_.data(),
           .parameter_count = parameters_.size(),
           .parameters = parameters_.data(),
           .import_count = imports_.size(),
           .imports = imports_.data(),
           .global_count = globals_.size(),
           .globals = globals_.data(),
           .data = module_->bytes().data(),
           .size = module_->bytes().size()};
}

void Program::read_functions() {
  const auto& routines = module_->contents().functions;
  std::unordered_map<std::string_view, int32_t> exports;
  for (int32_t index = 0; index < std::ssize(routines); ++index) {
    if (routines[index]->exported) exports.emplace(routines[index]->name, index);
  }
  for (const auto& signature : module_->program().signatures) {
    const std::string type = bytecode_type(*signature);
    const auto found = exports.find(signature->name);
    const bool fits = found != exports.end() && routines[found->second]->type == type;
    // The module's own search is linear, but says what is wrong.
    functions_.add(*signature, fits ? found->second : module_->find_export(signature->name, type));
    const Function* added = &functions_[functions_.size() - 1];
    by_name_.emplace(signature->name, added);
    own_.insert(added);
  }
}

void Program::read_devices() {
  const schema::ProgramT& program = module_->program();
  for (const auto& executable : program.executables) {
    if (executable->segment >= module_->contents().segments.size()) {
      reject("an executable is in segment {}, which does not exist", executable->segment);
    }
  }
  for (const auto& device : program.devices) {
    devices_.push_back(DeviceSpec::parse(device->spec));
    device_specs_.push_back(device->spec.c_str());
    for (const uint32_t executable : device->executables) {
      if (executable >= program.executables.size()) {
        reject("device {} needs executable {}, which does not exist", quote(device->spec),
               executable);
      }
    }
  }
}

void Program::read_parameters() {
  for (const auto& parameter : module_->program().parameters) {
    const std::optional<ElementType> type = element_type_from_code(parameter->element_type);
    if (!type) reject("the parameter {} has an unknown element type", quote(parameter->name));
    byte_size(*type, parameter->shape);
    parameters_.add(plait_parameter_info{parameter->scope.c_str(), parameter->name.c_str(),
                                         static_cast<plait_element_type>(*type),
                                         parameter->shape.size(), parameter->shape.data()});
  }
}

void Program::read_imports() {
  const schema::ProgramT& program = module_->program();
  for (const auto& import : program.imports) imports_.add(*import, -1);
  for (const auto& signature : program.signatures) {
    for (const uint32_t import : signature->imports) {
      if (import >= imports_.size()) reject("import {} does not exist", import);
    }
  }
  for (const auto& pinned : program.pinned_imports) {
    if (pinned->callee >= imports_.size() || pinned->device >= devices_.size()) {
      reject("import {} on device {} does not exist", pinned->callee, pinned->device);
    }
  }
}

void Program::read_globals() {
  const schema::ProgramT& program = module_->program();
  const std::vector<bool> is_piece = find_pieces(program);
  for (size_t index = 0; index < program.state.size(); ++index) {
    const auto& variable = program.state[index];
    const std::optional<ElementType> type = element_type_from_code(variable->element_type);
    if (!type) reject("the global {} has an unknown element type", quote(variable->name));
    const int64_t bytes = byte_size(*type, variable->shape);
    if (!is_piece[index]) {
      globals_.add(plait_global_info{variable->name.c_str(), static_cast<plait_element_type>(*type),
                                     variable->shape.size(), variable->shape.data()});
    }
    if (variable->segment < 0) continue;
    if (variable->segment >= std::ssize(module_->contents().segments) ||
        std::ssize(module_->segment(variable->segment)) != bytes) {
      reject("the initial value of the global {} does not fit it", quote(variable->name));
    }
  }
}

const Function& Program::find(std::optional<std::string_view> name) const {
  if (!name && functions_.size() == 1) return functions_[0];
  const std::string_view wanted = name.value_or("main");
  if (const auto found = by_name_.find(wanted); found != by_name_.end()) return *found->second;
  std::vector<std::string> others;
  for (size_t i = 0; i < functions_.size(); ++i) others.push_back(quote(functions_[i].name));
  if (others.empty()) others.emplace_back("none");
  fail(ErrorCode::kNotFound, "{}: has no function {}; it has {}", module_->name(), quote(wanted),
       fmt::join(others, ", "));
}

const Function* Program::own(const plait_function_info* function) const {
  return own_.contains(function) ? static_cast<const Function*>(function) : nullptr;
}

}  // namespace plait::runtime
