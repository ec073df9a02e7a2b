// Ctrl-C for blocking calls.
//
// Python runs signal handlers on the main thread, which a blocking call keeps busy. So a handler of
// ours stands before Python's, and wakes a thread that cancels the call.
#pragma once

#include "python/native/handles.h"

namespace plait::python {

// Surrounds one call of the C API. It is made and finished with the interpreter's lock held.
//
// An application that has its own handler for SIGINT may not mean to stop, so then it takes a
// second Ctrl-C to cancel the call.
class Interruptible {
 public:
  // For a call that has no token of its own, token() gives one.
  explicit Interruptible(plait_cancel_token* own = nullptr);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { leave(); }

  plait_cancel_token* token() const { return token_; }

  // Takes over the call's error. Raises KeyboardInterrupt, or what a handler raises, or the error.
  void finish(plait_error* error);

 private:
  // Returns whether the token has been cancelled.
  bool leave() noexcept;

  plait_cancel_token* token_ = nullptr;
  bool watching_ = false;
};

}  // namespace plait::python
