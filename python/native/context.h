// Modules, parameter files and contexts.
#pragma once

#include "python/native/handles.h"

namespace plait::python {

struct Module {
  Owned<plait_module> handle;
};

struct Context {
  Owned<plait_context> handle;
};

void bind_contexts(nb::module_& module);

}  // namespace plait::python
