// Programs in text, compiled and linked into one context.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/ir/text.h"
#include "compiler/pipeline/compile.h"
#include "tests/runtime/client.h"

namespace plait::client {

inline vm::ModuleImage image_of(const std::string& text,
                                const std::vector<const char*>& devices = {}) {
  compiler::Options options;
  for (const char* spec : devices) options.devices.push_back(DeviceSpec::parse(spec));
  return compiler::compile(ir::parse_program(text, "test.pir"), options);
}

// A host function that takes and gives one list of integers.
struct ListFunction {
  std::function<Integers(Integers, plait_host_call*)> body;
  const char* signature = "(?xi64) -> (?xi64)";
  const char* name = "cell";

  static plait_error* call(void* self, plait_host_call* call, size_t,
                           const plait_tensor_view* const* inputs) try {
    const auto* first = static_cast<const int64_t*>(inputs[0]->data);
    const Integers list =
        static_cast<ListFunction*>(self)->body({first, first + inputs[0]->shape[0]}, call);
    const int64_t length = std::ssize(list);
    void* result = nullptr;
    check(plait_host_call_result(call, 0, &length, &result));
    std::ranges::copy(list, static_cast<int64_t*>(result));
    return nullptr;
  } catch (const Error& error) {
    return plait_error_create(static_cast<plait_code>(error.code()), error.what());
  }
};

inline Session link(const vm::ModuleImage& image, const std::vector<Module>& dependencies,
                    const std::vector<ListFunction>& functions = {}) {
  std::vector<plait_module*> modules;
  for (const Module& module : dependencies) modules.push_back(module.get());
  std::vector<std::unique_ptr<ListFunction>> owners;
  std::vector<plait_host_function> hosts;
  for (const ListFunction& function : functions) {
    hosts.push_back({sizeof(plait_host_function), function.name, function.signature,
                     ListFunction::call,
                     [](void* self) { delete static_cast<ListFunction*>(self); },
                     owners.emplace_back(std::make_unique<ListFunction>(function)).get()});
  }
  std::vector<const plait_host_function*> pointers;
  for (const plait_host_function& host : hosts) pointers.push_back(&host);
  Session session(image, {},
                  {.dependency_count = modules.size(),
                   .dependencies = modules.data(),
                   .host_function_count = pointers.size(),
                   .host_functions = pointers.data()});
  for (auto& owner : owners) std::ignore = owner.release();
  return session;
}

}  // namespace plait::client
