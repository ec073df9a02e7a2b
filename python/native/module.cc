// plait._native: the C API, for the package's own use.
#include "python/native/arrays.h"
#include "python/native/context.h"
#include "python/native/function.h"
#include "python/native/interpreter.h"
#include "python/native/pending_call.h"

NB_MODULE(_native, module) {
  using namespace plait::python;
  // Daemon threads and pending calls rightly hold objects when the interpreter exits.
  nb::set_leak_warnings(false);
  attach_to_interpreter();
  bind_arrays(module);
  bind_contexts(module);
  bind_pending_calls(module);
  bind_functions(module);
  module.attr("version") = plait_version();
}
