#include "tools/invocation/arguments.h"

#include <fmt/format.h>

#include <tuple>

#include "base/text.h"

namespace plait::tools {

Parameters parameters_of(std::string role, std::span<const plait_tensor_info* const> infos) {
  Parameters parameters{std::move(role)};
  for (const plait_tensor_info* info : infos) {
    Parameter parameter{.name = info->name,
                        .type = {static_cast<ElementType>(info->element_type)},
                        .index_limit = info->index_limit};
    for (const plait_dimension_info* dimension : std::span(info->dimensions, info->rank)) {
      parameter.type.shape.push_back(dimension->extent);
      parameter.symbols.emplace_back(dimension->symbol ? dimension->symbol->name : "");
    }
    parameters.list.push_back(std::move(parameter));
  }
  return parameters;
}

ReadOptions options_for(const plait_function_info& function, ReadOptions options) {
  std::vector<std::string> names;
  for (const plait_symbol_info* symbol : std::span(function.symbols, function.symbol_count)) {
    names.emplace_back(symbol->name);
    options.typical[symbol->name] = symbol->typical;
  }
  for (const auto& [name, extent] : options.dimensions) {
    if (options.typical.contains(name)) continue;
    if (names.empty()) reject("--dim: {}: the function has no dynamic dimensions", quote(name));
    reject("--dim: no dimension is named {}{}; the dynamic ones are {}", quote(name),
           suggestion(name, names), printable(fmt::to_string(fmt::join(names, ", "))));
  }
  return options;
}

Handle<plait_tensor> wrap(const HostTensor& tensor) {
  const plait_tensor_view view = {
      .struct_size = sizeof view,
      .element_type = static_cast<plait_element_type>(tensor.type().element),
      .rank = tensor.type().shape.size(),
      .shape = tensor.type().shape.data(),
      .data = tensor.bytes().data(),
      .size = tensor.bytes().size()};
  auto share = std::make_unique<HostTensor>(tensor);
  const plait_release_callback release = [](void* data) { delete static_cast<HostTensor*>(data); };
  Handle<plait_tensor> handle =
      create<plait_tensor>(plait_tensor_wrap, &view, release, share.get());
  std::ignore = share.release();
  return handle;
}

TensorType type_of(plait_tensor& tensor) {
  plait_tensor_view view = {.struct_size = sizeof view};
  check(plait_tensor_describe(&tensor, &view));
  return {static_cast<ElementType>(view.element_type), {view.shape, view.shape + view.rank}};
}

HostTensor read_tensor(plait_tensor& tensor) {
  plait_tensor_view view = {.struct_size = sizeof view};
  check(plait_tensor_read(&tensor, &view));
  return HostTensor::borrow(type_of(tensor), view.data);
}

Tensors invoke(plait_context& context, const plait_function_info& function, const Tensors& inputs) {
  std::vector<plait_tensor*> arguments;
  for (const Handle<plait_tensor>& input : inputs) arguments.push_back(input.get());
  std::vector<plait_tensor*> results(function.output_count);
  const plait_call call = {.struct_size = sizeof call,
                           .function = &function,
                           .input_count = arguments.size(),
                           .inputs = arguments.data(),
                           .output_count = results.size(),
                           .outputs = results.data()};
  check(plait_invoke(&context, &call));
  return {results.begin(), results.end()};
}

}  // namespace plait::tools
