// Calls. The common case, of arrays that can be read in place, runs no Python code.
#pragma once

#include "python/native/handles.h"

namespace plait::python {

void bind_functions(nb::module_& module);

}  // namespace plait::python
