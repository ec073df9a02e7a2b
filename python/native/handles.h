// Ownership of the C API's handles, and its errors as exceptions.
#pragma once

#include <nanobind/nanobind.h>
#include <plait/plait.h>

#include <memory>

namespace plait::python {

namespace nb = nanobind;

struct Release {
  void operator()(plait_cancel_token* token) const { plait_cancel_token_release(token); }
  void operator()(plait_context* context) const { plait_context_release(context); }
  void operator()(plait_cuda_stream* stream) const { plait_cuda_stream_release(stream); }
  void operator()(plait_error* error) const { plait_error_release(error); }
  void operator()(const plait_machine_info* machine) const { plait_machine_release(machine); }
  void operator()(plait_module* module) const { plait_module_release(module); }
  void operator()(plait_parameters* parameters) const { plait_parameters_release(parameters); }
  void operator()(plait_semaphore* semaphore) const { plait_semaphore_release(semaphore); }
  void operator()(plait_tensor* tensor) const { plait_tensor_release(tensor); }
};

template <typename Handle>
using Owned = std::unique_ptr<Handle, Release>;

// The Python exception that stands for `error`.
nb::object exception_of(const plait_error& error);

// Takes over `error`, and raises its exception unless it is null.
void check(plait_error* error);

// Takes over what a function of Python's C API returned, and raises if that is null.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Calls a function of the C API whose last parameter receives a handle.
template <typename Handle, typename Create, typename... Arguments>
Owned<Handle> create(Create function, Arguments... arguments) {
  Handle* handle = nullptr;
  check(function(arguments..., &handle));
  return Owned<Handle>(handle);
}

// Names come from files, so they need not be UTF-8.
nb::object text_of(const char* text);

}  // namespace plait::python
