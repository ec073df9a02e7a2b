// The example module in a context, through the C++ wrapper.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <memory>
#include <plait/plait.hpp>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "base/safetensors.h"
#include "tests/runtime/modules.h"

namespace plait {

using Numbers = std::vector<int64_t>;

inline Numbers numbers_of(const Tensor& tensor) { return tensor.to_vector<int64_t>(); }

inline Module load_image(const vm::ModuleImage& image) {
  using Bytes = std::vector<std::byte>;
  auto bytes = std::make_unique<Bytes>(vm::serialize_module(image));
  Module module({.path = "test.plait",
                 .data = bytes->data(),
                 .size = bytes->size(),
                 .release = detail::destroy<Bytes>,
                 .user_data = bytes.get()});
  std::ignore = bytes.release();
  return module;
}

// A module in a context. Of each call, only the first result is kept.
struct Bound {
  explicit Bound(const vm::ModuleImage& image = client::example_module(),
                 const ContextOptions& options = {})
      : module(load_image(image)), context(module, options) {}

  Tensor call(const char* function, const Context::Inputs& inputs,
              const CallOptions& options = {}) const {
    return std::move(context.invoke(module.function(function), inputs, options)[0]);
  }
  Tensor start(const char* function, const Context::Inputs& inputs, const Fence& wait = {},
               const Fence& signal = {}, const CallOptions& options = {}) const {
    return std::move(
        context.invoke_async(module.function(function), inputs, wait, signal, options)[0]);
  }

  Module module;
  Context context;
};

// The global of that name, which the module must have.
inline const plait_global_info* global_of(const Module& module, std::string_view name) {
  const plait_global_info* const* global = module.info().globals;
  while ((*global)->name != name) ++global;
  return *global;
}

// A safetensors file that holds one i64 vector.
inline std::string safetensors_with(const std::string& name, const Numbers& numbers) {
  const std::span bytes = std::as_bytes(std::span(numbers));
  const std::pair<std::string, StoredTensor> tensors[] = {
      {name, {.element = ElementType::kI64, .shape = {std::ssize(numbers)}, .bytes = bytes}}};
  return safetensors_header(tensors).append(reinterpret_cast<const char*>(bytes.data()),
                                            bytes.size());
}

// A host function that gives -x.
inline HostFunction negation(std::string name) {
  return {std::move(name), "(?xi64) -> (?xi64)", [](const HostCall& call) {
            const plait_tensor_view& x = *call.inputs[0];
            std::ranges::transform(std::span(static_cast<const int64_t*>(x.data), x.shape[0]),
                                   call.result<int64_t>(0, x.shape), std::negate());
          }};
}

// Options that keep a context's log in `lines`, for calls that do not overlap.
inline plait_context_options logging_to(std::vector<std::string>& lines) {
  const auto keep = [](void* kept, plait_log_level level, const char* message) {
    static_cast<std::vector<std::string>*>(kept)->push_back(std::to_string(level) + " " + message);
  };
  return {.user_data = &lines, .on_log = keep};
}

#define EXPECT_FAILS(statement, wanted_code, text)                         \
  EXPECT_THAT([&] { statement; },                                          \
              testing::Throws<plait::Exception>(testing::AllOf(            \
                  testing::Property(&plait::Exception::code, wanted_code), \
                  testing::Property(&plait::Exception::what, testing::HasSubstr(text)))))

}  // namespace plait
