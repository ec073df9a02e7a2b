#include "python/native/description.h"

#include <span>

namespace plait::python {
namespace {

template <typename Item, typename Describe>
nb::tuple tuple_of(const Item* items, size_t count, Describe describe) {
  nb::list list;
  for (const Item& item : std::span(items, count)) list.append(describe(item));
  return nb::tuple(list);
}

nb::object describe_dimension(const plait_dimension_info* dimension) {
  if (dimension->extent >= 0) return nb::int_(dimension->extent);
  const char* const name = dimension->symbol ? dimension->symbol->name : dimension->formula;
  return *name != '\0' ? text_of(name) : nb::none();
}

nb::tuple describe_tensor(const plait_tensor_info* tensor) {
  return nb::make_tuple(text_of(tensor->name), static_cast<int>(tensor->element_type),
                        tuple_of(tensor->dimensions, tensor->rank, describe_dimension));
}

nb::tuple describe_symbol(const plait_symbol_info* symbol) {
  return nb::make_tuple(text_of(symbol->name), symbol->min, symbol->max);
}

nb::tuple describe_function(const plait_function_info* function) {
  return nb::make_tuple(text_of(function->name),
                        tuple_of(function->inputs, function->input_count, describe_tensor),
                        tuple_of(function->outputs, function->output_count, describe_tensor),
                        tuple_of(function->symbols, function->symbol_count, describe_symbol));
}

nb::tuple describe_parameter(const plait_parameter_info* parameter) {
  const auto shape = tuple_of(parameter->shape, parameter->rank, [](int64_t n) { return n; });
  return nb::make_tuple(
      text_of(parameter->scope),
      nb::make_tuple(text_of(parameter->name), static_cast<int>(parameter->element_type), shape));
}

nb::tuple describe_global(const plait_global_info* global) {
  return nb::make_tuple(text_of(global->name), static_cast<int>(global->element_type));
}

}  // namespace

nb::tuple description_of(const plait_module_info& module) {
  return nb::make_tuple(tuple_of(module.functions, module.function_count, describe_function),
                        tuple_of(module.imports, module.import_count, describe_function),
                        tuple_of(module.device_specs, module.device_count, text_of),
                        tuple_of(module.parameters, module.parameter_count, describe_parameter),
                        tuple_of(module.globals, module.global_count, describe_global));
}

nb::tuple description_of(const plait_device_info& device) {
  return nb::make_tuple(text_of(device.name), text_of(device.spec), text_of(device.description),
                        device.memory_bytes, device.software != 0);
}

nb::list description_of(const plait_machine_info& machine) {
  nb::list devices;
  for (const plait_driver_info* driver : std::span(machine.drivers, machine.driver_count)) {
    for (const plait_device_info* device : std::span(driver->devices, driver->device_count)) {
      devices.append(description_of(*device));
    }
  }
  return devices;
}

}  // namespace plait::python
