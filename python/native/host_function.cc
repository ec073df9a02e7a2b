#include "python/native/host_function.h"

#include <algorithm>
#include <exception>
#include <span>

#include "python/native/arrays.h"
#include "python/native/interpreter.h"

namespace plait::python {
namespace {

// The host functions that this thread is in, the innermost first.
struct Service {
  const void* context;
  const Service* outer;
};
thread_local const Service* current_service = nullptr;

plait_error* serve_locked(nb::handle callable, plait_host_call* call,
                          std::span<const plait_tensor_view* const> inputs) try {
  // The inputs are valid only until we return, and Python code keeps what it likes.
  nb::list arguments;
  for (const plait_tensor_view* input : inputs) arguments.append(copy_of(*input));
  const nb::object results = call_python(callable, nb::tuple(arguments));
  if (nb::isinstance<nb::str>(results)) {
    return plait_error_create(PLAIT_FAILED_CHECK, nb::borrow<nb::str>(results).c_str());
  }
  size_t index = 0;
  for (const nb::handle result : results) {
    const DenseBytes bytes(result);
    if (!bytes) return plait_error_create(PLAIT_INTERNAL, "a result is not dense");
    void* data = nullptr;
    if (plait_error* error = plait_host_call_result(call, index++, bytes->shape, &data)) {
      return error;
    }
    std::copy_n(static_cast<const char*>(bytes->buf), bytes->len, static_cast<char*>(data));
  }
  return nullptr;
} catch (const std::exception& failure) {
  return plait_error_create(PLAIT_FAILED_CHECK, failure.what());
}

plait_error* serve(void* user_data, plait_host_call* call, size_t input_count,
                   const plait_tensor_view* const* inputs) {
  if (Py_IsInitialized() == 0) return plait_error_create(PLAIT_CANCELLED, "Python is exiting");
  PyGILState_STATE state = {};
  park_if_ended([&] { state = PyGILState_Ensure(); });
  const Supplier& supplier = *static_cast<const Supplier*>(user_data);
  const Service service = {supplier.context, current_service};
  current_service = &service;
  plait_error* const error = serve_locked(supplier.callable, call, {inputs, input_count});
  current_service = service.outer;
  PyGILState_Release(state);
  return error;
}

}  // namespace

plait_host_function host_function(const char* name, const char* signature, Supplier& supplier) {
  return {.struct_size = sizeof(plait_host_function),
          .name = name,
          .signature = signature,
          .call = serve,
          .user_data = &supplier};
}

void refuse_reentry(const void* context) {
  for (const Service* service = current_service; service != nullptr; service = service->outer) {
    if (service->context != context) continue;
    check(plait_error_create(PLAIT_UNSUPPORTED, "a host function cannot use its own context"));
  }
}

}  // namespace plait::python
