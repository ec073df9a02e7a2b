// Calls that do not block. plait._futures has the one thread that learns of their ends.
#pragma once

#include "python/native/context.h"
#include "python/native/operands.h"

namespace plait::python {

// Python calls start() once, and finish() once wait_for_calls() has given back its `future`.
class PendingCall {
 public:
  // `function` keeps the rest alive.
  PendingCall(nb::handle function, Context& context, const plait_function_info& info,
              const Manner& manner);

  Operands& operands() { return operands_; }

  // `future` is held until it is given back, which it is even if the inputs are refused.
  void start(nb::handle future);
  void cancel() const { plait_cancel(token_.get()); }
  // Returns a list of the results, or raises the failure.
  nb::object finish();

 private:
  nb::object function_;
  plait_context* context_;
  Operands operands_;
  Owned<plait_cancel_token> token_;
  Owned<plait_semaphore> semaphore_;
  plait_timepoint done_;
  Owned<plait_error> refusal_;
};

void bind_pending_calls(nb::module_& module);

}  // namespace plait::python
