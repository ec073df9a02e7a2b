// Plait for C++17: the handles of plait.h as objects that release themselves, and its errors as
// exceptions. plait.h has the contracts.
//
// Each object can be moved but not copied, and converts to its handle. So what is not wrapped here
// is one line: `plait::check(plait_context_write_trace(context, path))`.
#ifndef PLAIT_PLAIT_HPP_
#define PLAIT_PLAIT_HPP_  // NOLINT(readability-identifier-naming)

#include <plait/plait.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait {

// ---- Errors and ownership -----------------------------------------------------------------------

class Exception : public std::runtime_error {
 public:
  Exception(plait_code code, const std::string& message) : runtime_error(message), code_(code) {}

  plait_code code() const noexcept { return code_; }

 private:
  plait_code code_;
};

struct Release {
  void operator()(plait_error* error) const { plait_error_release(error); }
  void operator()(const plait_machine_info* machine) const { plait_machine_release(machine); }
  void operator()(plait_module* module) const { plait_module_release(module); }
  void operator()(plait_parameters* file) const { plait_parameters_release(file); }
  void operator()(plait_context* context) const { plait_context_release(context); }
  void operator()(plait_tensor* tensor) const { plait_tensor_release(tensor); }
  void operator()(plait_semaphore* semaphore) const { plait_semaphore_release(semaphore); }
  void operator()(plait_cuda_stream* stream) const { plait_cuda_stream_release(stream); }
  void operator()(plait_cancel_token* token) const { plait_cancel_token_release(token); }
};

template <typename T>
class Handle : public std::unique_ptr<T, Release> {
 public:
  using std::unique_ptr<T, Release>::unique_ptr;

  operator T*() const noexcept { return this->get(); }
};

// Throws what a function of plait.h has returned, unless that is success.
inline void check(plait_error* result) {
  if (const Handle<plait_error> error{result}) {
    throw Exception(plait_error_code(result), plait_error_message(result));
  }
}

// Calls a function of plait.h whose last parameter receives a handle.
template <typename T, typename Function, typename... Arguments>
Handle<T> create(Function function, const Arguments&... arguments) {
  T* handle = nullptr;
  check(function(arguments..., &handle));
  return Handle<T>(handle);
}

namespace detail {

template <typename Struct>
Struct with_size(Struct value = {}) {
  value.struct_size = sizeof value;
  return value;
}

template <typename T>
void destroy(void* object) {
  delete static_cast<T*>(object);
}

}  // namespace detail

// ---- Tensors ------------------------------------------------------------------------------------

using Extents = std::vector<int64_t>;

// Specialise it for your own types of 16 bits and fewer.
template <typename T>
struct ElementTypeOf;
#define PLAIT_ELEMENT(type, code) \
  template <>                     \
  struct ElementTypeOf<type> : std::integral_constant<plait_element_type, code> {}
PLAIT_ELEMENT(bool, PLAIT_BOOL);
PLAIT_ELEMENT(float, PLAIT_F32);
PLAIT_ELEMENT(double, PLAIT_F64);
PLAIT_ELEMENT(int8_t, PLAIT_I8);
PLAIT_ELEMENT(int16_t, PLAIT_I16);
PLAIT_ELEMENT(int32_t, PLAIT_I32);
PLAIT_ELEMENT(int64_t, PLAIT_I64);
PLAIT_ELEMENT(uint8_t, PLAIT_U8);
PLAIT_ELEMENT(uint16_t, PLAIT_U16);
PLAIT_ELEMENT(uint32_t, PLAIT_U32);
PLAIT_ELEMENT(uint64_t, PLAIT_U64);
#undef PLAIT_ELEMENT

class Tensor : public Handle<plait_tensor> {
 public:
  Tensor() = default;
  Tensor(Handle<plait_tensor> handle) : Handle(std::move(handle)) {}

  // It owns the elements, and is writable. With no shape, it has rank 1.
  template <typename T>
  Tensor(std::vector<T> elements, const Extents& shape) {
    auto owned = std::make_unique<std::vector<T>>(std::move(elements));
    const plait_tensor_view view = view_of(owned->data(), owned->size(), shape);
    *this = create<plait_tensor>(plait_tensor_wrap_writable, &view,
                                 &detail::destroy<std::vector<T>>, owned.get());
    std::ignore = owned.release();
  }
  template <typename T>
  explicit Tensor(std::vector<T> elements) {
    const Extents shape = {static_cast<int64_t>(elements.size())};
    *this = Tensor(std::move(elements), shape);
  }

  // It borrows `count` elements, and is writable unless they are const.
  template <typename T>
  static Tensor wrap(T* elements, size_t count, const Extents& shape) {
    const plait_tensor_view view = view_of(elements, count, shape);
    return create<plait_tensor>(std::is_const_v<T> ? plait_tensor_wrap : plait_tensor_wrap_writable,
                                &view, nullptr, nullptr);
  }

  // These block until it has been computed. The view is valid while the tensor is held.
  plait_tensor_view read() const {
    auto view = detail::with_size<plait_tensor_view>();
    check(plait_tensor_read(get(), &view));
    return view;
  }
  Extents shape() const {
    auto view = detail::with_size<plait_tensor_view>();
    check(plait_tensor_describe(get(), &view));
    if (view.shape == nullptr) view = read();
    return {view.shape, view.shape + view.rank};
  }
  template <typename T>
  std::vector<T> to_vector() const {
    const plait_tensor_view view = read();
    if (view.element_type != ElementTypeOf<T>::value) {
      throw Exception(PLAIT_INVALID_ARGUMENT, "the tensor has element type " +
                                                  std::to_string(view.element_type) + ", not " +
                                                  std::to_string(ElementTypeOf<T>::value));
    }
    const auto* first = static_cast<const T*>(view.data);
    const size_t count = view.size / sizeof(T);
    return std::vector<T>(first, first + count);
  }

 private:
  template <typename T>
  static plait_tensor_view view_of(const T* elements, size_t count, const Extents& shape) {
    auto view = detail::with_size<plait_tensor_view>();
    view.element_type = ElementTypeOf<T>::value;
    view.rank = shape.size();
    view.shape = shape.data();
    view.data = elements;
    view.size = count * sizeof(T);
    return view;
  }
};

// ---- Semaphores and fences ----------------------------------------------------------------------

class Semaphore : public Handle<plait_semaphore> {
 public:
  explicit Semaphore(uint64_t value = 0)
      : Handle(create<plait_semaphore>(plait_semaphore_create, value)) {}

  plait_timepoint at(uint64_t value) const { return {get(), value}; }
  uint64_t query() const {
    uint64_t value = 0;
    check(plait_semaphore_query(get(), &value));
    return value;
  }
  void signal(uint64_t value) const { check(plait_semaphore_signal(get(), value)); }
};

// It borrows its semaphores.
class Fence {
 public:
  Fence() = default;
  Fence(plait_timepoint timepoint) : timepoints_(1, timepoint) {}
  Fence(std::initializer_list<plait_timepoint> timepoints) : timepoints_(timepoints) {}
  Fence(std::vector<plait_timepoint> timepoints) : timepoints_(std::move(timepoints)) {}

  operator plait_fence() const noexcept { return {timepoints_.size(), timepoints_.data()}; }

  void wait(std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max()) const {
    check(plait_fence_wait(*this, timeout.count()));
  }
  // Calls `callback(const plait_error*)` once. It must not throw.
  template <typename Callback>
  void notify(Callback callback) const {
    auto owned = std::make_unique<Callback>(std::move(callback));
    const auto call = [](void* kept, const plait_error* error) noexcept {
      (*std::unique_ptr<Callback>(static_cast<Callback*>(kept)))(error);
    };
    check(plait_fence_notify(*this, call, owned.get()));
    std::ignore = owned.release();
  }

 private:
  std::vector<plait_timepoint> timepoints_;
};

class CudaStream : public Handle<plait_cuda_stream> {
 public:
  CudaStream(int card, void* native)
      : Handle(create<plait_cuda_stream>(plait_cuda_stream_wrap, card, native)) {}

  void wait(const Fence& fence) const { check(plait_cuda_stream_wait(get(), fence)); }
  void signal(const Fence& fence) const { check(plait_cuda_stream_signal(get(), fence)); }
};

class CancelToken : public Handle<plait_cancel_token> {
 public:
  CancelToken() : Handle(create<plait_cancel_token>(plait_cancel_token_create)) {}

  void cancel() const noexcept { plait_cancel(get()); }
};

// ---- Modules ------------------------------------------------------------------------------------

class Module : public Handle<plait_module> {
 public:
  explicit Module(plait_module_options options) {
    options = detail::with_size(options);
    Handle::operator=(create<plait_module>(plait_module_load, &options));
  }
  explicit Module(const std::string& path) : Module(options_for(path)) {}

  const plait_module_info& info() const { return *plait_module_describe(get()); }
  // With no name, the only function, or else "main".
  const plait_function_info* function(const char* name = nullptr) const {
    const plait_function_info* found = nullptr;
    check(plait_module_find_function(get(), name, &found));
    return found;
  }

 private:
  static plait_module_options options_for(const std::string& path) {
    plait_module_options options = {};
    options.path = path.c_str();
    return options;
  }
};

class ParameterFile : public Handle<plait_parameters> {
 public:
  explicit ParameterFile(const std::string& path, const std::string& scope = "") {
    auto options = detail::with_size<plait_parameters_options>();
    options.scope = scope.c_str();
    options.path = path.c_str();
    Handle::operator=(create<plait_parameters>(plait_parameters_load, &options));
  }
};

// ---- Contexts and calls -------------------------------------------------------------------------

// What a host function is given.
struct HostCall {
  // Allocates a result, for the function to fill. T must be the signature's element type.
  template <typename T>
  T* result(size_t index, const int64_t* shape) const {
    void* data = nullptr;
    check(plait_host_call_result(handle, index, shape, &data));
    return static_cast<T*>(data);
  }
  // Throws if the call has timed out or been cancelled.
  void poll() const { check(plait_host_call_poll(handle)); }

  plait_host_call* handle;
  size_t input_count;
  const plait_tensor_view* const* inputs;
};

struct HostFunction {
  std::string name;
  std::string signature;
  std::function<void(const HostCall&)> body;  // What it throws fails the call.
};

struct ContextOptions {
  std::vector<std::string> devices = {};
  std::vector<plait_parameters*> parameters = {};
  std::vector<plait_module*> dependencies = {};
  std::vector<HostFunction> host_functions = {};
  plait_context_options others = {};  // Its fields that the lists above do not stand for.
};

struct CallOptions {
  std::vector<plait_tensor*> destinations = {};  // Empty, or one for each output.
  std::vector<size_t> donated = {};              // Positions among the inputs.
  std::chrono::nanoseconds timeout = {};
  plait_cancel_token* cancel_token = nullptr;
};

class Context : public Handle<plait_context> {
 public:
  using Inputs = std::vector<plait_tensor*>;

  explicit Context(plait_module* module, const ContextOptions& given = {}) {
    std::vector<const char*> specs;
    for (const std::string& spec : given.devices) specs.push_back(spec.c_str());
    std::vector<std::unique_ptr<Import>> imports;
    std::vector<const plait_host_function*> functions;
    for (const HostFunction& function : given.host_functions) {
      functions.push_back(imports.emplace_back(std::make_unique<Import>(function)).get());
    }
    plait_context_options options = detail::with_size(given.others);
    options.device_count = specs.size();
    options.device_specs = specs.data();
    options.parameter_file_count = given.parameters.size();
    options.parameter_files = given.parameters.data();
    options.dependency_count = given.dependencies.size();
    options.dependencies = given.dependencies.data();
    options.host_function_count = functions.size();
    options.host_functions = functions.data();
    Handle::operator=(create<plait_context>(plait_context_create, module, &options));
    for (std::unique_ptr<Import>& import : imports) std::ignore = import.release();
  }

  std::vector<Tensor> invoke(const plait_function_info* function, const Inputs& inputs,
                             const CallOptions& options = {}) const {
    return call(function, inputs, options,
                [&](const plait_call& request) { return plait_invoke(get(), &request); });
  }
  std::vector<Tensor> invoke_async(const plait_function_info* function, const Inputs& inputs,
                                   const Fence& wait = {}, const Fence& signal = {},
                                   const CallOptions& options = {}) const {
    return call(function, inputs, options, [&](const plait_call& request) {
      return plait_invoke_async(get(), &request, wait, signal);
    });
  }

  Tensor allocate(int64_t device, plait_element_type type, const Extents& shape) const {
    return create<plait_tensor>(plait_tensor_allocate, get(), device, type, shape.size(),
                                shape.data());
  }
  Tensor copy_to(int64_t device, plait_tensor* source) const {
    return create<plait_tensor>(plait_tensor_copy, get(), device, source);
  }

  void reset_state() const { check(plait_context_reset_state(get())); }
  Tensor read_state(const plait_global_info* global) const {
    return create<plait_tensor>(plait_context_read_state, get(), global);
  }
  void write_state(const plait_global_info* global, plait_tensor* value) const {
    check(plait_context_write_state(get(), global, value));
  }

  int64_t rank() const { return plait_context_rank(get()); }
  void serve() const { check(plait_context_serve(get())); }

 private:
  struct Import : plait_host_function {
    explicit Import(HostFunction given)
        : plait_host_function(detail::with_size<plait_host_function>()),
          function(std::move(given)) {
      name = function.name.c_str();
      signature = function.signature.c_str();
      call = run;
      release = detail::destroy<Import>;
      user_data = this;
    }

    static plait_error* run(void* self, plait_host_call* handle, size_t count,
                            const plait_tensor_view* const* inputs) noexcept try {
      static_cast<Import*>(self)->function.body({handle, count, inputs});
      return nullptr;
    } catch (const Exception& error) {
      return plait_error_create(error.code(), error.what());
    } catch (const std::exception& error) {
      return plait_error_create(PLAIT_FAILED_CHECK, error.what());
    } catch (...) {
      return plait_error_create(PLAIT_FAILED_CHECK, "an exception of unknown type");
    }

    HostFunction function;
  };

  template <typename Invoke>
  static std::vector<Tensor> call(const plait_function_info* function, const Inputs& inputs,
                                  const CallOptions& options, Invoke invoke) {
    std::vector<plait_tensor*> outputs(function != nullptr ? function->output_count : 0);
    if (!options.destinations.empty() && options.destinations.size() != outputs.size()) {
      throw Exception(PLAIT_INVALID_ARGUMENT,
                      "there must be a destination, or null, for each output");
    }
    std::vector<uint8_t> donated(options.donated.empty() ? 0 : inputs.size());
    for (const size_t input : options.donated) {
      if (input >= inputs.size()) {
        throw Exception(PLAIT_INVALID_ARGUMENT, "there is no input " + std::to_string(input));
      }
      donated[input] = 1;
    }
    auto request = detail::with_size<plait_call>();
    request.function = function;
    request.input_count = inputs.size();
    request.inputs = inputs.data();
    request.output_count = outputs.size();
    request.outputs = outputs.data();
    request.timeout_ns = options.timeout.count();
    request.cancel_token = options.cancel_token;
    request.destinations = options.destinations.empty() ? nullptr : options.destinations.data();
    request.donated = donated.empty() ? nullptr : donated.data();
    std::vector<Tensor> results(outputs.size());
    check(invoke(request));
    for (size_t i = 0; i < outputs.size(); ++i) results[i].reset(outputs[i]);
    return results;
  }
};

}  // namespace plait

#endif  // PLAIT_PLAIT_HPP_
