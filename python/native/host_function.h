// Python functions as host functions.
#pragma once

#include "python/native/handles.h"

namespace plait::python {

// `callable` takes arrays, and returns either a list of dense arrays of the signature's types and
// ranks, or a message. It is borrowed, so that Python's collector sees every reference to it:
// whoever can start a call, or has one pending, must hold it.
struct Supplier {
  nb::handle callable;
  const void* context;  // Only compared.
};

// `supplier` must outlive the calls.
plait_host_function host_function(const char* name, const char* signature, Supplier& supplier);

// A context runs one host function at a time, and its state serves one call, so one that waited for
// its own context could wait for ever. This raises if the thread is in one of `context`.
void refuse_reentry(const void* context);

}  // namespace plait::python
