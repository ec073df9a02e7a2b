// Python functions as host functions.
#pragma once

#include "python/native/handles.h"

namespace plait::python {

// `callable` takes arrays, and returns either a list of dense arrays of the signature's types and
// ranks, or a message. It is borrowed, so that Python's collector sees every reference to it:
// whoever can start a call, or has one pending, must hold it.
plait_host_function host_function(const char* name, const char* signature, nb::handle callable);

}  // namespace plait::python
