// Turns Ctrl-C into the cancellation of a token.
#pragma once

#include <atomic>
#include <csignal>
#include <thread>

#include "tools/invocation/handles.h"

namespace plait::tools {

// The first SIGINT cancels the token, and a second, over 0.1 s later, ends the process as usual. If
// the process ignores SIGINT, so does this. Make it before any other thread, and destroy it on the
// same one.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  plait_cancel_token* token() const { return token_.get(); }
  // Throws kCancelled once there has been a SIGINT.
  void poll() const {
    if (interrupted_.load(std::memory_order_relaxed)) fail(ErrorCode::kCancelled, "interrupted");
  }

 private:
  void listen();

  const Handle<plait_cancel_token> token_ = create<plait_cancel_token>(plait_cancel_token_create);
  sigset_t signals_ = {};
  sigset_t former_mask_ = {};
  std::atomic<bool> interrupted_{false};
  std::atomic<bool> closing_{false};
  std::thread listener_;
};

}  // namespace plait::tools
