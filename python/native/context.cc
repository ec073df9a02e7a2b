#include "python/native/context.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <string>
#include <tuple>
#include <vector>

#include "python/native/description.h"
#include "python/native/host_function.h"
#include "python/native/interpreter.h"

namespace plait::python {
namespace {

struct Parameters {
  Owned<plait_parameters> handle;
};

// Loads from `path`, or else from a copy of `contents`: the runtime may let go of that on any
// thread, and a module needs more alignment than Python promises.
template <typename Handle, typename Options>
Owned<Handle> load(plait_error* (*function)(const Options*, Handle**), Options options,
                   const nb::bytes& path, nb::handle contents) {
  using Copy = std::vector<char>;
  static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16);
  options.struct_size = sizeof options;
  options.path = path.c_str();
  std::unique_ptr<Copy> copy;
  if (!contents.is_none()) {
    const auto bytes = nb::cast<nb::bytes>(contents);
    // With the terminator, so that even an empty one has an address.
    copy = std::make_unique<Copy>(bytes.c_str(), bytes.c_str() + bytes.size() + 1);
    options.data = copy->data();
    options.size = bytes.size();
    options.release = [](void* lent) { delete static_cast<Copy*>(lent); };
    options.user_data = copy.get();
  }
  Handle* handle = nullptr;
  check(without_lock([&] { return function(&options, &handle); }));
  std::ignore = copy.release();
  return Owned<Handle>(handle);
}

Module load_module(const nb::bytes& path, nb::handle contents, bool verify_weights) {
  return {load(plait_module_load, {.verify_weights = verify_weights}, path, contents)};
}

Parameters load_parameters(const nb::bytes& path, nb::handle contents, const std::string& scope) {
  return {load(plait_parameters_load, {.scope = scope.c_str()}, path, contents)};
}

template <typename Items, typename Get>
auto collect(const Items& items, Get get) {
  std::vector<decltype(get(items[0]))> pointers;
  pointers.reserve(items.size());
  for (const auto& item : items) pointers.push_back(get(item));
  return pointers;
}

Context create_context(
    const Module& module, const std::vector<std::string>& devices,
    const std::vector<Parameters*>& parameters, const std::vector<Module*>& dependencies,
    const std::vector<std::tuple<std::string, std::string, nb::handle>>& host_functions,
    uint64_t seed) {
  const auto handle_of = [](const auto* object) { return object->handle.get(); };
  const auto specs = collect(devices, [](const std::string& spec) { return spec.c_str(); });
  const auto files = collect(parameters, handle_of);
  const auto modules = collect(dependencies, handle_of);
  const auto functions = collect(host_functions, [](const auto& function) {
    const auto& [name, signature, callable] = function;
    return host_function(name.c_str(), signature.c_str(), callable);
  });
  const auto addresses = collect(functions, [](const auto& function) { return &function; });
  const plait_context_options options = {.struct_size = sizeof options,
                                         .device_count = specs.size(),
                                         .device_specs = specs.data(),
                                         .parameter_file_count = files.size(),
                                         .parameter_files = files.data(),
                                         .dependency_count = modules.size(),
                                         .dependencies = modules.data(),
                                         .host_function_count = addresses.size(),
                                         .host_functions = addresses.data(),
                                         .seed = seed};
  plait_context* context = nullptr;
  check(
      without_lock([&] { return plait_context_create(module.handle.get(), &options, &context); }));
  return {Owned<plait_context>(context)};
}

nb::list devices_of(const Context& context) {
  nb::list devices;
  while (const auto* device = plait_context_device(context.handle.get(), devices.size())) {
    devices.append(description_of(*device));
  }
  return devices;
}

nb::list query_machine() {
  const plait_machine_info* machine = nullptr;
  check(without_lock([&] { return plait_machine_query(&machine); }));
  const Owned<const plait_machine_info> owned(machine);
  return description_of(*machine);
}

}  // namespace

void bind_contexts(nb::module_& module) {
  nb::class_<Module>(module, "Module").def("describe", [](const Module& self) {
    return description_of(*plait_module_describe(self.handle.get()));
  });
  const nb::class_<Parameters> parameters(module, "Parameters");
  nb::class_<Context>(module, "Context")
      .def("devices", devices_of)
      .def("peak_bytes",
           [](const Context& self, size_t device) {
             return plait_context_peak_bytes(self.handle.get(), device);
           })
      .def("reset_state",
           [](const Context& self) { check(plait_context_reset_state(self.handle.get())); });

  module.def("load_module", load_module, nb::arg(), nb::arg().none(), nb::arg());
  module.def("load_parameters", load_parameters, nb::arg(), nb::arg().none(), nb::arg());
  module.def("create_context", create_context);
  module.def("query_machine", query_machine);
}

}  // namespace plait::python
