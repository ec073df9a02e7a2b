#include "python/native/handles.h"

#include <cstring>

namespace plait::python {

nb::object text_of(const char* text) {
  return checked(PyUnicode_DecodeUTF8(text, std::strlen(text), "replace"));
}

nb::object exception_of(const plait_error& error) {
  return nb::module_::import_("plait._errors")
      .attr("from_code")(static_cast<int>(plait_error_code(&error)),
                         text_of(plait_error_message(&error)));
}

void check(plait_error* error) {
  if (error == nullptr) return;
  const Owned<plait_error> owned(error);
  const nb::object exception = exception_of(*error);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

}  // namespace plait::python
