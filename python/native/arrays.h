// NumPy arrays as tensors, and back. It uses only the buffer protocol and numpy.ndarray, so one
// build serves every version of NumPy.
#pragma once

#include "python/native/handles.h"

namespace plait::python {

// plait.Tensor. Within the package, also an input or a destination in memory that is lent.
struct Tensor {
  Tensor(Owned<plait_tensor> owned) : handle(std::move(owned)) {}
  Tensor(Tensor&&) = default;
  ~Tensor();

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

// A tensor that shows some memory, and holds nothing alive. Making one costs about a fifth of a
// small call, and a loop mostly passes arrays that lie where the last ones did, so it can serve
// again.
class Window {
 public:
  // Returns null unless `value` is an array that the runtime can read in place as `type`.
  plait_tensor* show(nb::handle value, plait_element_type type);
  bool shows(const void* address) const;

 private:
  Owned<plait_tensor> tensor_;
  plait_tensor_view view_ = {};  // Its shape is the tensor's own.
};

// Lends `value` to a tensor, if it is an array that the runtime can use in place as `type`.
// Otherwise returns null.
Owned<plait_tensor> wrap_array(nb::handle value, plait_element_type type, bool writable = false);

// An array of the elements that `view` shows, which are those of `tensor`.
nb::object array_of(Owned<plait_tensor> tensor, const plait_tensor_view& view);
nb::object copy_of(const plait_tensor_view& view);

void bind_arrays(nb::module_& module);

}  // namespace plait::python
