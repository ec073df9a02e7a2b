#include "python/native/arrays.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <span>
#include <utility>

#include "python/native/dlpack.h"
#include "python/native/interpreter.h"

namespace plait::python {
namespace {

// Set on import and never dropped, like the module itself.
nb::handle ndarray_type;
std::array<nb::handle, 256> dtypes_by_code;  // Each when it is first needed.
nb::handle dtype_attribute;

// The base of a result's array. Tensor is not, since NumPy would take it for an array of bytes.
struct Elements {
  Owned<plait_tensor> handle;
  nb::object tensor;  // Instead of `handle`.
  const void* data;
  size_t size;
};

int expose_elements(PyObject* self, Py_buffer* buffer, int flags) {
  const Elements& elements = *nb::inst_ptr<Elements>(self);
  // A result shares its memory with no input or constant, so its owner may write it.
  return PyBuffer_FillInfo(buffer, self, const_cast<void*>(elements.data), elements.size,
                           /*readonly=*/0, flags);
}

nb::object shape_of(const plait_tensor_view& view) {
  nb::object shape = checked(PyTuple_New(view.rank));
  for (size_t axis = 0; axis < view.rank; ++axis) {
    NB_TUPLE_SET_ITEM(shape.ptr(), axis,
                      checked(PyLong_FromLongLong(view.shape[axis])).release().ptr());
  }
  return shape;
}

nb::object array_over(nb::handle base, const plait_tensor_view& view) {
  const nb::object shape = shape_of(view);
  PyObject* const arguments[] = {shape.ptr(), dtype_of(view.element_type).ptr(), base.ptr()};
  return checked(PyObject_Vectorcall(ndarray_type.ptr(), arguments, std::size(arguments), nullptr));
}

// What `use` makes of a view of `value`, or null if the runtime cannot use that in place as `type`.
template <typename Use>
plait_tensor* with_view(nb::handle value, plait_element_type type, bool writable, Use use) {
  if (!value.type().is(ndarray_type)) return nullptr;
  if (!nb::getattr(value, dtype_attribute).is(dtype_of(type))) return nullptr;
  const DenseBytes bytes(value);
  if (!bytes || (writable && bytes->readonly != 0)) return nullptr;
  const void* const data = bytes->len == 0 ? nullptr : bytes->buf;
  if ((reinterpret_cast<uintptr_t>(data) & (bytes->itemsize - 1)) != 0) return nullptr;
  return use({sizeof(plait_tensor_view), type, static_cast<size_t>(bytes->ndim), bytes->shape, data,
              static_cast<size_t>(bytes->len)});
}

plait_tensor_view describe(const Tensor& tensor) {
  plait_tensor_view view = {.struct_size = sizeof view};
  check(plait_tensor_describe(tensor.handle.get(), &view));
  return view;
}

nb::object read_tensor(nb::pointer_and_handle<Tensor> self) {
  plait_tensor_view view = {.struct_size = sizeof view};
  check(without_lock([&] { return plait_tensor_read(self.p->handle.get(), &view); }));
  return array_over(nb::cast(Elements{nullptr, nb::borrow(self.h), view.data, view.size}), view);
}

nb::object tensor_as_array(nb::pointer_and_handle<Tensor> self, nb::handle dtype, nb::handle copy) {
  return nb::module_::import_("plait._conversion").attr("as_array")(read_tensor(self), dtype, copy);
}

nb::object wrap_or_none(nb::handle value, int type, bool writable) {
  Owned<plait_tensor> tensor = wrap_array(value, static_cast<plait_element_type>(type), writable);
  return tensor ? nb::cast(Tensor{std::move(tensor)}) : nb::none();
}

}  // namespace

Tensor::~Tensor() {
  handle.reset();
  collect_loans();
}

DenseBytes::DenseBytes(nb::handle array) {
  // With no format asked for, this also works for types that have none, such as bfloat16.
  if (PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_C_CONTIGUOUS) != 0) PyErr_Clear();
}

nb::handle dtype_of(plait_element_type type) {
  nb::handle& dtype = dtypes_by_code.at(type);
  if (!dtype.is_valid()) {
    dtype = nb::module_::import_("plait._types").attr("dtype_of")(static_cast<int>(type)).release();
  }
  return dtype;
}

plait_tensor* Window::show(nb::handle value, plait_element_type type) {
  return with_view(value, type, /*writable=*/false, [&](const plait_tensor_view& view) {
    if (!tensor_ || view.data != view_.data || view.element_type != view_.element_type ||
        !std::ranges::equal(std::span(view.shape, view.rank), std::span(view_.shape, view_.rank))) {
      tensor_ = create<plait_tensor>(plait_tensor_wrap, &view, nullptr, nullptr);
      view_.struct_size = sizeof view_;
      check(plait_tensor_describe(tensor_.get(), &view_));
      view_.data = view.data;
    }
    return tensor_.get();
  });
}

bool Window::shows(const void* address) const {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(view_.data) <
         view_.size;
}

Owned<plait_tensor> wrap_array(nb::handle value, plait_element_type type, bool writable) {
  return Owned<plait_tensor>(with_view(value, type, writable, [&](const plait_tensor_view& view) {
    void* const loan = lend(value);
    plait_tensor* tensor = nullptr;
    const auto wrap = writable ? plait_tensor_wrap_writable : plait_tensor_wrap;
    plait_error* const error = wrap(&view, end_loan, loan, &tensor);
    if (error != nullptr) end_loan(loan);
    check(error);
    return tensor;
  }));
}

nb::object array_of(Owned<plait_tensor> tensor, const plait_tensor_view& view) {
  return array_over(nb::cast(Elements{std::move(tensor), {}, view.data, view.size}), view);
}

nb::object copy_of(const plait_tensor_view& view) {
  return array_over(
      checked(PyByteArray_FromStringAndSize(static_cast<const char*>(view.data), view.size)), view);
}

void bind_arrays(nb::module_& module) {
  const auto keep = [](nb::object object) { return object.release(); };
  ndarray_type = keep(nb::module_::import_("numpy").attr("ndarray"));
  dtype_attribute = keep(checked(PyUnicode_InternFromString("dtype")));

  static const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(expose_elements)},
                                      {}};
  const nb::class_<Elements> elements(module, "Elements", nb::type_slots(slots));

  nb::class_<Tensor> tensor(module, "Tensor", "A tensor that stays on its device.");
  tensor.def_prop_ro("shape", [](const Tensor& self) { return shape_of(describe(self)); })
      .def_prop_ro("dtype",
                   [](const Tensor& self) { return dtype_of(describe(self).element_type); })
      .def("numpy", read_tensor, "Its elements, copied only if the host cannot reach them.")
      .def("__array__", tensor_as_array, nb::arg("dtype") = nb::none(),
           nb::arg("copy") = nb::none())
      .def("__repr__", [](nb::handle_t<Tensor> self) {
        return nb::str("<plait.Tensor {}{}>")
            .format(self.attr("dtype"), checked(PySequence_List(self.attr("shape").ptr())));
      });
  bind_dlpack(tensor);
  module.def("wrap_array", wrap_or_none);
}

}  // namespace plait::python
