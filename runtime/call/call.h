// Calls of a context's functions, from checking the inputs to signalling the results.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/ref.h"
#include "runtime/call/call_stack.h"
#include "runtime/call/input_check.h"
#include "runtime/call/lending.h"
#include "runtime/call/watch.h"
#include "runtime/context.h"
#include "runtime/job/shared_call.h"
#include "runtime/tensor_handle.h"
#include "runtime/timeline.h"

namespace plait::runtime {

// The state of one call. Contexts keep these for reuse, with all their memory. A blocking call
// waits wherever an asynchronous one leaves a callback; otherwise they take the same steps.
class Call {
 public:
  static constexpr size_t kMostIdle = 256;

  // These behave as plait_invoke, plait_invoke_async and plait_context_serve, but throw.
  static void invoke(Context& context, const plait_call& request);
  static void invoke_async(Context& context, const plait_call& request, plait_fence wait,
                           plait_fence signal);
  static void serve(Context& context);
  // `token` may be null.
  static void initialize(Context& context, size_t module, plait_cancel_token* token);

 private:
  struct Recycle {
    void operator()(Call* call) const noexcept { call->recycle(); }
  };
  using Lease = std::unique_ptr<Call, Recycle>;
  using Step = void (Call::*)();

  explicit Call(const Context& context);
  static Lease lease(Context& context);
  // May destroy this, and the context.
  void recycle() noexcept;

  static void serve_one(Context& context, const Ref<SharedCall>& shared,
                        const Job::IncomingCall& incoming);
  static void launch(Lease call, const plait_call& request, plait_fence wait, plait_fence signal);
  void accept(const plait_call& request);
  // Checks the inputs that are defined, and returns the fence that the others, and the
  // destinations, will be defined by.
  Ref<hal::Fence> check_inputs();
  void create_results();
  void hand_out_results(const plait_call& request) const noexcept;
  // Of the wait fence, the inputs and the destinations.
  Ref<hal::Fence> join_waits();
  // For a function that uses the state, once that has been reached. Gives the fence to begin after.
  const hal::Fence* take_turn();
  bool leads() const { return context_->job() != nullptr && context_->job()->rank() == 0; }
  // Whether it must be ready before it starts, as it may hold others up from then on.
  bool gets_in_line() const;
  // After its turn. Null if there is room for copies of the inputs that it consumes, or else a
  // fence after which to ask again.
  Ref<hal::Fence> ask_for_copies();
  void abandon_turn(const Error& failure) noexcept;
  // These two need all inputs to be defined.
  void start_function();
  // Returns the fence after which the results are ready.
  Ref<hal::Fence> define_results();
  Ref<Binding> binding_that_holds(const Tensor& tensor) const;

  // Once the inputs and the wait fence are known.
  void start_watch(const plait_call& request);
  // A fence that follows `fence`, but that a timeout or a cancellation fails.
  Ref<hal::Fence> gate(const hal::Fence* fence);
  void block_until(const hal::Fence* fence);

  void run_blocking();
  void complete_blocking();

  // The steps of an asynchronous call. Each ends by handing the call on, to another step or to
  // another thread, and must not touch it after that.
  void attempt(Step step) noexcept;
  void after(const hal::Fence* fence, Step step);
  // Has a thread of the context take `next_step_`.
  void move_away();
  void check_and_begin();
  void begin();
  void await_turn();
  void start();
  void advance();
  void succeed() { finish(nullptr); }
  void finish(const Error* failure) noexcept;
  void report(const Error* failure) noexcept;

  Ref<Context> context_;  // Null while it is idle.
  const Function* function_ = nullptr;
  size_t module_ = 0;
  StateUse state_use_ = StateUse::kNone;
  InputCheck input_check_;
  std::vector<Ref<TensorHandle>> inputs_;
  std::vector<Ref<TensorHandle>> results_;
  std::vector<vm::Value> arguments_;
  Lending lending_;
  CallStack stack_;
  HalHost& host_ = stack_.host();
  Ref<Turn> turn_;
  Ref<SharedCall> shared_;
  std::vector<Ref<Tensor>> returned_;
  Ref<Watch> watch_;  // Null in a blocking call with no timeout, token or budget.

  // Null in a blocking call.
  Step next_step_ = nullptr;
  Ref<hal::Fence> wait_;
  Ref<hal::Fence> ready_;
  Ref<Pledge> pledge_;
};

}  // namespace plait::runtime
