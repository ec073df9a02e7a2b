// The C API's descriptions as plain tuples, which plait._types gives names to.
#pragma once

#include "python/native/handles.h"

namespace plait::python {

nb::tuple description_of(const plait_module_info& module);
nb::tuple description_of(const plait_device_info& device);
// Its devices.
nb::list description_of(const plait_machine_info& machine);

}  // namespace plait::python
