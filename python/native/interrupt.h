// Ctrl-C for blocking calls.
//
// Python runs signal handlers on the main thread, which a blocking call keeps busy. So a handler of
// ours stands before Python's, and wakes a thread that cancels the call.
#pragma once

#include "python/native/handles.h"

namespace plait::python {

// Surrounds one call of the C API. It is made and finished with the interpreter's lock held.
//
// An application that has its own handler for SIGINT may not mean to stop. Then the call ends only
// if that handler raises, or at a second Ctrl-C.
class Interruptible {
 public:
  // For a call that has no token of its own, token() gives one.
  explicit Interruptible(plait_cancel_token* own = nullptr);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { leave(); }

  plait_cancel_token* token() const { return token_; }

  // Whether the application's handler must run during the call, for invoke_beside_handler().
  bool has_handler() const;
  // As plait_invoke, but this thread only waits, and runs Python's signal handlers meanwhile. If
  // one raises, so does this. The call is then cancelled, but may still hold its tensors.
  plait_error* invoke_beside_handler(plait_context* context, const plait_call& request);

  // Takes over the call's error. Raises KeyboardInterrupt, or what a handler raises, or the error.
  void finish(plait_error* error);

 private:
  // Returns whether the token has been cancelled.
  bool leave() noexcept;

  plait_cancel_token* token_ = nullptr;
  bool watching_ = false;
};

}  // namespace plait::python
