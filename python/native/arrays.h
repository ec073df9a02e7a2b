// NumPy arrays as tensors, and back. It uses only the buffer protocol and numpy.ndarray, so one
// build serves every version of NumPy.
#pragma once

#include "python/native/handles.h"

namespace plait::python {

// A result that stays where it was computed.
struct Tensor {
  Owned<plait_tensor> handle;
};

// The bytes of a dense, row-major array, for as long as this lives.
class DenseBytes {
 public:
  explicit DenseBytes(nb::handle array);
  DenseBytes(const DenseBytes&) = delete;
  DenseBytes& operator=(const DenseBytes&) = delete;
  ~DenseBytes() { PyBuffer_Release(&buffer_); }

  // False if the array is strided.
  explicit operator bool() const { return buffer_.obj != nullptr; }
  const Py_buffer* operator->() const { return &buffer_; }

 private:
  Py_buffer buffer_ = {};
};

nb::handle dtype_of(plait_element_type type);

// Lends `value` to a tensor, if it is an array that the runtime can read in place as `type`.
// Otherwise returns null.
Owned<plait_tensor> wrap_array(nb::handle value, plait_element_type type);

// An array of the elements that `view` shows, which are those of `tensor`.
nb::object array_of(Owned<plait_tensor> tensor, const plait_tensor_view& view);
nb::object copy_of(const plait_tensor_view& view);

void bind_arrays(nb::module_& module);

}  // namespace plait::python
