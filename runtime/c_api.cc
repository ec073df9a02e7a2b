// The edge of the library: checks pointers and struct sizes, and turns exceptions into errors.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <optional>
#include <vector>

#include "base/error.h"
#include "hal/failure.h"
#include "plait/plait.h"
#include "runtime/call.h"
#include "runtime/context.h"
#include "runtime/machine.h"
#include "runtime/program.h"
#include "runtime/reporter.h"
#include "runtime/tensor_handle.h"
#include "runtime/timeline.h"
#include "runtime/watch.h"

struct plait_error {
  plait::Error error;
};

namespace plait::runtime {
namespace {

static_assert(PLAIT_INVALID_ARGUMENT == static_cast<int>(ErrorCode::kInvalidArgument) &&
              PLAIT_INTERNAL == static_cast<int>(ErrorCode::kInternal));

// For when there is no memory even for an error. It is never deleted.
const plait_error kNoRoomForError = {{ErrorCode::kResourceExhausted, "out of memory"}};

template <typename Body>
plait_error* guarded(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    auto* error = new (std::nothrow) plait_error{hal::current_failure()};
    return error != nullptr ? error : const_cast<plait_error*>(&kNoRoomForError);
  }
}

template <typename T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) reject("{} is NULL", name);
  return *pointer;
}

template <typename Struct>
Struct& sized(Struct* pointer, std::string_view name) {
  if (required(pointer, name).struct_size < sizeof(Struct)) {
    reject("{}: struct_size is {}; set it to the struct's sizeof", name, pointer->struct_size);
  }
  return *pointer;
}

// A newer caller may pass a larger struct, so long as it leaves the new fields at their defaults.
template <typename Struct>
const Struct& understood(const Struct* pointer, std::string_view name) {
  const std::span bytes(reinterpret_cast<const char*>(pointer), sized(pointer, name).struct_size);
  if (std::ranges::any_of(bytes.subspan(sizeof(Struct)), [](char byte) { return byte != 0; })) {
    fail(ErrorCode::kUnsupported, "{}: sets fields that Plait {} does not have", name,
         PLAIT_VERSION);
  }
  return *pointer;
}

// An older caller knows less of the struct, but `first_size` at least. The rest takes its defaults.
template <typename Struct>
Struct completed(const Struct* pointer, std::string_view name, size_t first_size) {
  const size_t size = required(pointer, name).struct_size;
  if (size < first_size || size >= sizeof(Struct) || size % alignof(Struct) != 0) {
    return understood(pointer, name);
  }
  Struct whole = {};
  std::memcpy(&whole, pointer, size);
  return whole;
}

plait_call understood_call(const plait_call* call) {
  return completed(call, "call", offsetof(plait_call, timeout_ns));
}

template <typename Class, typename Handle>
void release(Handle* handle) {
  if (handle != nullptr) static_cast<Class*>(handle)->release();
}

hal::Semaphore& semaphore_of(plait_semaphore* handle) {
  return *static_cast<Timeline&>(required(handle, "semaphore")).semaphore();
}

// Memory that the application has lent. It is told when this goes, but only once the function that
// took the loan can no longer fail.
class Loan final : public Object {
 public:
  ~Loan() override {
    if (release_ != nullptr) release_(user_data_);
  }

  void confirm(plait_release_callback release, void* user_data) {
    release_ = release;
    user_data_ = user_data;
  }

 private:
  plait_release_callback release_ = nullptr;
  void* user_data_ = nullptr;
};

Ref<Program> load_program(const plait_module_options& options) {
  const auto program_of = [&](Ref<vm::Module> module) {
    if (options.verify_weights != 0) module->verify_weights();
    return make_ref<Program>(std::move(module));
  };
  if (options.data == nullptr) {
    if (options.path == nullptr) reject("options: has neither a path nor data");
    return program_of(vm::Module::load(options.path));
  }
  const Ref<Loan> loan = make_ref<Loan>();
  Ref<Program> program = program_of(
      vm::Module::borrow({static_cast<const std::byte*>(options.data), options.size},
                         options.path != nullptr ? options.path : "module in memory", [loan] {}));
  loan->confirm(options.release, options.user_data);
  return program;
}

Ref<ParameterFile> load_parameters(const plait_parameters_options& options) {
  const char* scope = options.scope != nullptr ? options.scope : "";
  if (options.data == nullptr) {
    if (options.path == nullptr) reject("options: has neither a path nor data");
    return make_ref<ParameterFile>(scope, options.path);
  }
  const Ref<Loan> loan = make_ref<Loan>();
  Ref<ParameterFile> file = make_ref<ParameterFile>(
      scope, options.path != nullptr ? options.path : "parameters in memory",
      std::span(static_cast<const std::byte*>(options.data), options.size), loan);
  loan->confirm(options.release, options.user_data);
  return file;
}

Ref<HostFunction> adopt_host_function(const plait_host_function& given, const Ref<Loan>& loan) {
  if (given.call == nullptr) reject("a host function's call is NULL");
  const auto body = [given, loan](HostCall& call) {
    const std::unique_ptr<plait_error, void (*)(plait_error*)> failure(
        given.call(given.user_data, &call, call.inputs().size(), call.inputs().data()),
        plait_error_release);
    if (failure) throw Error(failure->error);
  };
  return make_ref<HostFunction>(&required(given.name, "a host function's name"),
                                &required(given.signature, "a host function's signature"), body);
}

Ref<Context> create_context(Program& program, const plait_context_options& options) {
  Parts parts;
  for (size_t i = 0; i < options.dependency_count; ++i) {
    plait_module* module = (&required(options.dependencies, "dependencies"))[i];
    parts.programs.emplace_back(static_cast<Program*>(&required(module, "a dependency")));
  }
  parts.programs.emplace_back(&program);
  std::vector<Ref<Loan>> loans;
  for (size_t i = 0; i < options.host_function_count; ++i) {
    const plait_host_function* given = (&required(options.host_functions, "host_functions"))[i];
    parts.host_functions.push_back(adopt_host_function(understood(given, "a host function"),
                                                       loans.emplace_back(make_ref<Loan>())));
  }
  std::vector<DeviceSpec> specs;
  for (size_t i = 0; i < options.device_count; ++i) {
    const char* text = (&required(options.device_specs, "device_specs"))[i];
    specs.push_back(DeviceSpec::parse(&required(text, "a device spec")));
  }
  std::vector<Ref<ParameterFile>> files;
  for (size_t i = 0; i < options.parameter_file_count; ++i) {
    plait_parameters* file = (&required(options.parameter_files, "parameter_files"))[i];
    files.emplace_back(static_cast<ParameterFile*>(&required(file, "a parameter file")));
  }
  Ref<hal::Observer> observer;
  if (options.on_dispatch != nullptr || options.on_operation != nullptr) {
    observer = make_ref<Reporter>(parts.programs, options);
  }
  Ref<Context> context = Context::create(parts, specs, files, std::move(observer));
  context->draws().seed = options.seed;
  for (size_t i = 0; i < loans.size(); ++i) {
    loans[i]->confirm(options.host_functions[i]->release, options.host_functions[i]->user_data);
  }
  return context;
}

Error error_of(plait_code code, const char* message) {
  if (code < PLAIT_INVALID_ARGUMENT || code > PLAIT_INTERNAL) {
    reject("{} is not the code of an error", static_cast<int>(code));
  }
  return {static_cast<ErrorCode>(code), &required(message, "message")};
}

Ref<TensorHandle> wrap_tensor(const plait_tensor_view& view, const Ref<Loan>& loan) {
  const std::optional<ElementType> type = element_type_from_code(view.element_type);
  if (!type) reject("unknown element type {}", static_cast<int>(view.element_type));
  const std::span shape(view.rank != 0 ? &required(view.shape, "shape") : nullptr, view.rank);
  if (const int64_t bytes = byte_size(*type, shape); bytes != view.size) {
    reject("{} takes {} bytes, but the size is {}", format_type(*type, shape), bytes, view.size);
  }
  const auto* data = static_cast<const std::byte*>(view.data);
  if (view.size != 0) required(data, "data");
  if (reinterpret_cast<uintptr_t>(data) % size_of(*type) != 0) {
    reject("{} data must be aligned to {} bytes", name_of(*type), size_of(*type));
  }
  Ref<TensorHandle> handle = make_ref<TensorHandle>(*type, view.rank, nullptr);
  handle->define(make_ref<Tensor>(nullptr, hal::Buffer::wrap_read_only({data, view.size}, loan), 0,
                                  *type, shape));
  return handle;
}

void describe(const TensorHandle& handle, const void* data, plait_tensor_view& view) {
  const Tensor* tensor = handle.tensor();
  view.element_type = static_cast<plait_element_type>(handle.element_type());
  view.rank = handle.rank();
  view.shape = tensor != nullptr ? tensor->shape().data() : nullptr;
  view.size = tensor != nullptr ? tensor->bytes() : 0;
  view.data = data;
}

void wait_for(plait_fence fence, int64_t timeout_ns) {
  const hal::Deadline deadline = deadline_after(timeout_ns);
  if (!hal::wait_all(FenceTimepoints(fence), deadline)) {
    fail(ErrorCode::kDeadlineExceeded, "the fence was not reached within {} ns", timeout_ns);
  }
}

}  // namespace
}  // namespace plait::runtime

using namespace plait;
using namespace plait::runtime;

const char* plait_version(void) { return PLAIT_VERSION; }

plait_error* plait_error_create(plait_code code, const char* message) {
  return guarded([&] { throw error_of(code, message); });
}

plait_code plait_error_code(const plait_error* error) {
  return error != nullptr ? static_cast<plait_code>(error->error.code()) : PLAIT_OK;
}

const char* plait_error_message(const plait_error* error) {
  return error != nullptr ? error->error.what() : "";
}

void plait_error_release(plait_error* error) {
  if (error != &kNoRoomForError) delete error;
}

plait_error* plait_machine_query(const plait_machine_info** machine) {
  return guarded([&] {
    const plait_machine_info*& result = required(machine, "machine");
    result = new Machine();
  });
}

void plait_machine_release(const plait_machine_info* machine) {
  delete static_cast<const Machine*>(machine);
}

plait_error* plait_module_load(const plait_module_options* options, plait_module** module) {
  return guarded([&] {
    plait_module*& result = required(module, "module");
    constexpr size_t kFirstSize = offsetof(plait_module_options, verify_weights);
    result = load_program(completed(options, "options", kFirstSize)).leak();
  });
}

void plait_module_release(plait_module* module) { release<Program>(module); }

const plait_module_info* plait_module_describe(const plait_module* module) {
  return module != nullptr ? &static_cast<const Program*>(module)->info() : nullptr;
}

plait_error* plait_module_find_function(const plait_module* module, const char* name,
                                        const plait_function_info** function) {
  return guarded([&] {
    const auto& program = static_cast<const Program&>(required(module, "module"));
    required(function, "function") =
        &program.find(name != nullptr ? std::optional<std::string_view>(name) : std::nullopt);
  });
}

plait_error* plait_parameters_load(const plait_parameters_options* options,
                                   plait_parameters** parameters) {
  return guarded([&] {
    plait_parameters*& result = required(parameters, "parameters");
    result = load_parameters(understood(options, "options")).leak();
  });
}

void plait_parameters_release(plait_parameters* parameters) { release<ParameterFile>(parameters); }

plait_error* plait_context_create(plait_module* module, const plait_context_options* options,
                                  plait_context** context) {
  return guarded([&] {
    plait_context*& result = required(context, "context");
    constexpr size_t kFirstSize = offsetof(plait_context_options, on_operation);
    result = create_context(static_cast<Program&>(required(module, "module")),
                            options != nullptr ? completed(options, "options", kFirstSize)
                                               : plait_context_options{})
                 .leak();
  });
}

void plait_context_release(plait_context* context) { release<Context>(context); }

const plait_device_info* plait_context_device(const plait_context* context, size_t index) {
  if (context == nullptr) return nullptr;
  const DeviceDescriptions& devices =
      static_cast<const Context*>(context)->binding().descriptions();
  return index < devices.size() ? &devices[index] : nullptr;
}

int64_t plait_context_peak_bytes(const plait_context* context, size_t index) {
  if (plait_context_device(context, index) == nullptr) return 0;
  const Binding& binding = static_cast<const Context*>(context)->binding();
  return binding.device(static_cast<int64_t>(index))->buffers().use().peak;
}

plait_error* plait_context_reset_state(plait_context* context) {
  return guarded([&] {
    const auto& self = static_cast<Context&>(required(context, "context"));
    self.state().reset(self.binding().timelines());
  });
}

plait_error* plait_host_call_result(plait_host_call* call, size_t index, const int64_t* shape,
                                    void** data) {
  return guarded([&] {
    void*& result = required(data, "data");
    result = static_cast<HostCall&>(required(call, "call")).allocate_result(index, shape);
  });
}

plait_error* plait_host_call_poll(plait_host_call* call) {
  return guarded([&] { static_cast<HostCall&>(required(call, "call")).poll(); });
}

plait_error* plait_semaphore_create(uint64_t value, plait_semaphore** semaphore) {
  return guarded([&] {
    plait_semaphore*& result = required(semaphore, "semaphore");
    result = make_ref<Timeline>(value).leak();
  });
}

void plait_semaphore_release(plait_semaphore* semaphore) {
  if (semaphore != nullptr) static_cast<Timeline*>(semaphore)->abandon();
  release<Timeline>(semaphore);
}

plait_error* plait_semaphore_query(plait_semaphore* semaphore, uint64_t* value) {
  return guarded([&] { required(value, "value") = semaphore_of(semaphore).query(); });
}

// This and the next hold a reference, because a thread that they wake may release the semaphore.
plait_error* plait_semaphore_signal(plait_semaphore* semaphore, uint64_t value) {
  return guarded([&] { Ref(&semaphore_of(semaphore))->signal(value); });
}

plait_error* plait_semaphore_fail(plait_semaphore* semaphore, plait_code code,
                                  const char* message) {
  return guarded([&] {
    const Error cause = error_of(code, message);
    Ref(&semaphore_of(semaphore))->fail(cause);
  });
}

plait_error* plait_fence_wait(plait_fence fence, int64_t timeout_ns) {
  return guarded([&] { wait_for(fence, timeout_ns); });
}

plait_error* plait_tensor_wrap(const plait_tensor_view* view, plait_release_callback release,
                               void* user_data, plait_tensor** tensor) {
  return guarded([&] {
    plait_tensor*& result = required(tensor, "tensor");
    const Ref<Loan> loan = release != nullptr ? make_ref<Loan>() : nullptr;
    result = wrap_tensor(understood(view, "view"), loan).leak();
    if (loan) loan->confirm(release, user_data);
  });
}

void plait_tensor_release(plait_tensor* tensor) { release<TensorHandle>(tensor); }

plait_error* plait_tensor_describe(plait_tensor* tensor, plait_tensor_view* view) {
  return guarded([&] {
    describe(static_cast<TensorHandle&>(required(tensor, "tensor")), nullptr, sized(view, "view"));
  });
}

plait_error* plait_tensor_read(plait_tensor* tensor, plait_tensor_view* view) {
  return guarded([&] {
    plait_tensor_view& result = sized(view, "view");
    auto& handle = static_cast<TensorHandle&>(required(tensor, "tensor"));
    describe(handle, handle.read(), result);
  });
}

plait_error* plait_cancel_token_create(plait_cancel_token** token) {
  return guarded([&] {
    plait_cancel_token*& result = required(token, "token");
    result = make_ref<CancelToken>().leak();
  });
}

void plait_cancel_token_release(plait_cancel_token* token) { release<CancelToken>(token); }

// It holds a reference, because a thread that it wakes may release the token.
void plait_cancel(plait_cancel_token* token) {
  if (token != nullptr) Ref(static_cast<CancelToken*>(token))->cancel();
}

plait_error* plait_invoke(plait_context* context, const plait_call* call) {
  return guarded([&] {
    Call::invoke(static_cast<Context&>(required(context, "context")), understood_call(call));
  });
}

plait_error* plait_invoke_async(plait_context* context, const plait_call* call, plait_fence wait,
                                plait_fence signal) {
  return guarded([&] {
    Call::invoke_async(static_cast<Context&>(required(context, "context")), understood_call(call),
                       wait, signal);
  });
}
