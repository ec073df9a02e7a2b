// The bytecode that one call runs, as it passes from module to module and to the application.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/ref.h"
#include "runtime/call/input_check.h"
#include "runtime/call/watch.h"
#include "runtime/context.h"
#include "runtime/host_function.h"
#include "runtime/imports/hal_host.h"
#include "vm/invocation.h"

namespace plait::runtime {

// A module imports only from earlier ones, so it is never on the stack twice, and needs just one
// invocation. This may be started again and again, and keeps its memory.
class CallStack {
 public:
  explicit CallStack(const Context& context);

  // That of the last module. The others take their blocking call, cancellation and turn from it.
  HalHost& host() { return hosts_.back(); }
  CallMemory& memory() { return memory_; }
  std::span<vm::Invocation> invocations() { return invocations_; }

  void start(size_t module, const Function& function, std::span<const vm::Value> arguments,
             std::span<const Tensor* const> destinations = {});
  void start_initializer(size_t module);
  // Runs until the function returns, which gives null, or until it must wait for the fence given.
  // `watch` may be null. Unless the call blocks, it also gives null after long work, and pauses.
  Ref<hal::Fence> run(Watch* watch);
  bool has_paused() const { return allowance_ < 0; }
  std::span<const vm::Value> results() const { return invocations_[stack_.back()].results(); }

  // Whether a kernel has been submitted since the last reset.
  bool has_executed() const;
  void reset() noexcept;

 private:
  // The backward jumps and calls between two pauses: microseconds of arithmetic, or milliseconds
  // of submissions. Waits do not renew it, since one that is over already keeps its thread.
  static constexpr int64_t kAllowance = 4096;

  HalHost& push(size_t module);
  void check_arguments(const schema::SignatureT& callee, std::span<const vm::Value> passed);
  void call_module(HalHost& caller, const Link& link);
  void return_to_caller();
  Ref<hal::Fence> pace(HalHost& callee);
  Ref<hal::Fence> call_host(HalHost& caller, const Link& link, Watch* watch);
  Ref<hal::Fence> submit_host_call(HalHost& caller, const Link& link, Watch* watch,
                                   Ref<hal::Fence> ready, std::vector<Ref<Tensor>> inputs,
                                   Ref<hal::Buffer> extents);
  void return_from_host();

  const Context& context_;
  CallMemory memory_;
  // For each module.
  std::vector<HalHost> hosts_;
  std::vector<vm::Invocation> invocations_;

  std::vector<size_t> stack_;
  int64_t allowance_ = kAllowance;
  Ref<HostCall> host_call_;  // The one that it waits for, if any.
  // In its place on the other ranks of a job, which get only the extents of its results.
  const schema::SignatureT* remote_host_function_ = nullptr;
  Ref<hal::Buffer> remote_extents_;
  // Calls on different devices may overlap, but not those that use the state. This is the end of
  // the latest, and `state_users_` has the depths of those that are under way.
  Ref<hal::Fence> state_settled_;
  std::vector<size_t> state_users_;
  // The memory that calls have taken since the one that `window_end_` is the end of.
  int64_t window_bytes_ = 0;
  Ref<hal::Fence> window_end_;
  InputCheck input_check_;
};

}  // namespace plait::runtime
