#include "runtime/call/call.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "hal/failure.h"
#include "hal/queue.h"
#include "runtime/state/state_access.h"

namespace plait::runtime {

Call::Call(const Context& context) : stack_(context) {}

Call::Lease Call::lease(Context& context) {
  std::unique_ptr<Call> call;
  {
    const std::scoped_lock lock(context.mutex_);
    if (!context.idle_calls_.empty()) {
      call = std::move(context.idle_calls_.back());
      context.idle_calls_.pop_back();
    } else {
      // The other ranks take on whatever the first has.
      if (context.call_count_ >= limits::kCallsInFlight &&
          (context.job() == nullptr || context.job()->rank() == 0)) {
        fail(ErrorCode::kResourceExhausted,
             "the context has its limit of {} calls in flight; wait for some to end",
             limits::kCallsInFlight);
      }
      call.reset(new Call(context));
      ++context.call_count_;
    }
  }
  call->context_ = Ref(&context);
  return Lease(call.release());
}

void Call::recycle() noexcept {
  // It goes last, so that the next in line finds this call's memory free.
  const Ref<BudgetPlace> place = stack_.memory().reset();
  if (const Ref<Watch> watch = std::move(watch_)) watch->end();
  stack_.reset();
  arguments_.clear();
  for (const Ref<TensorHandle>& input : inputs_) input->leave();
  inputs_.clear();
  lending_.reset();
  results_.clear();
  wait_ = ready_ = nullptr;
  returned_.clear();
  turn_ = nullptr;
  shared_ = nullptr;
  pledge_ = nullptr;

  const Ref<Context> context = std::move(context_);
  std::unique_ptr<Call> self(this);
  const std::scoped_lock lock(context->mutex_);
  if (context->idle_calls_.size() < kMostIdle) context->idle_calls_.push_back(std::move(self));
  if (self) --context->call_count_;
}

void Call::accept(const plait_call& request) {
  if (const Job* job = context_->job(); job != nullptr && job->rank() != 0 && !shared_) {
    reject("only rank 0 makes calls, and rank {} must serve them", job->rank());
  }
  if (request.function == nullptr) reject("function is NULL");
  const auto& modules = context_->modules();
  for (module_ = 0; (function_ = modules[module_]->program->own(request.function)) == nullptr;) {
    if (++module_ == modules.size()) {
      reject("the function is not one of those of {}", host_.module.name());
    }
  }
  state_use_ = state_use_of(modules, module_, *function_);
  check_counts(function_->signature(), request.input_count, request.output_count);
  if (request.input_count != 0 && request.inputs == nullptr) reject("inputs is NULL");
  if (request.output_count != 0 && request.outputs == nullptr && !shared_)
    reject("outputs is NULL");
  for (size_t i = 0; i < request.input_count; ++i) {
    if (request.inputs[i] == nullptr) {
      reject("input {} {} is NULL", i, quote(function_->inputs[i]->name));
    }
    TensorHandle& input = *inputs_.emplace_back(static_cast<TensorHandle*>(request.inputs[i]));
    try {
      input.enter();
    } catch (const Error& error) {
      throw error.at(fmt::format("input {} {}", i, quote(function_->inputs[i]->name)));
    }
  }
  if (request.cancel_token != nullptr) usable<CancelToken>(request.cancel_token, "token");
  lending_.accept(*function_, request, context_->log());
}

Ref<hal::Fence> Call::check_inputs() {
  input_check_.begin(function_->signature());
  host_.fences.clear();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (const Tensor* tensor = inputs_[i]->tensor()) {
      input_check_.check(i, *tensor);
    } else {
      host_.fences.push_back(inputs_[i]->ready());
    }
  }
  for (const Ref<TensorHandle>& destination : lending_.destinations()) {
    if (destination && destination->tensor() == nullptr) {
      host_.fences.push_back(destination->ready());
    }
  }
  return host_.join_fences();
}

void Call::create_results() {
  hal::BlockPool& blocks = host_.binding.timelines().blocks();
  for (const auto& output : function_->signature().outputs) {
    const auto type = static_cast<ElementType>(output->element_type);
    results_.push_back(Ref(new (blocks) TensorHandle(type, output->shape.size(), ready_)));
  }
}

void Call::hand_out_results(const plait_call& request) const noexcept {
  for (size_t i = 0; i < results_.size(); ++i) request.outputs[i] = Ref(results_[i]).leak();
}

Ref<hal::Fence> Call::join_waits() {
  host_.fences.clear();
  if (wait_) host_.fences.push_back(wait_.get());
  for (const Lending::Inputs tensors : {Lending::Inputs(inputs_), lending_.destinations()}) {
    for (const Ref<TensorHandle>& tensor : tensors) {
      if (hal::Fence* ready = tensor ? tensor->ready() : nullptr) host_.fences.push_back(ready);
    }
  }
  return host_.join_fences();
}

const hal::Fence* Call::take_turn() {
  const hal::TimelinePool& timelines = host_.binding.timelines();
  turn_ = Ref(new (timelines.blocks()) Turn(context_->state(), timelines));
  host_.turn = turn_.get();
  return turn_->earlier();
}

bool Call::gets_in_line() const {
  return state_use_ != StateUse::kNone || leads() || context_->budget_line() != nullptr;
}

Ref<hal::Fence> Call::ask_for_copies() {
  if (context_->budget_line() == nullptr) return nullptr;
  int64_t bytes = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (function_->inputs[i]->consumed == 0) continue;
    bytes = CallMemory::plus_copy_of(bytes, *inputs_[i]->tensor());
  }
  return stack_.memory().ask(bytes);
}

void Call::abandon_turn(const Error& failure) noexcept {
  // In a job, only rank 0 keeps track of a loss. Its next call tells the others what the state is.
  const bool has_run = shared_ ? leads() && shared_->is_announced() : stack_.has_executed();
  if (turn_) turn_->abandon(failure, state_use_ == StateUse::kChanges && has_run);
}

void Call::start_function() {
  if (leads()) shared_ = make_ref<SharedCall>(*context_->job());
  if (shared_) shared_->job().require_running();
  if (turn_) turn_->begin();
  if (shared_) {
    const plait_module_info& info = context_->modules()[module_]->program->info();
    const auto* place = std::find(info.functions, info.functions + info.function_count, function_);
    host_.shared = shared_.get();
    shared_->begin(host_, module_, place - info.functions, inputs_);
  }
  arguments_.emplace_back(Ref<Object>(join_waits()));
  for (const Ref<TensorHandle>& input : inputs_) {
    arguments_.emplace_back(Ref<Object>(input->tensor()));
  }
  stack_.start(module_, *function_, arguments_, lending_.prepare(host_, inputs_, arguments_));
}

Ref<Binding> Call::binding_that_holds(const Tensor& tensor) const {
  if (tensor.buffer()->host_reaches()) return nullptr;
  // A result that is merely an input may lie on a device of another context.
  for (const Ref<TensorHandle>& input : inputs_) {
    if (input->tensor()->buffer() == tensor.buffer()) return input->binding();
  }
  return context_->shared_binding();
}

Ref<hal::Fence> Call::define_results() {
  const auto broken = [&](std::string_view what) {
    fail(ErrorCode::kDataLoss, "{}: function {} returned {}",
         context_->modules()[module_]->program->module()->name(), quote(function_->name), what);
  };
  const std::span<const vm::Value> values = stack_.results();
  Ref done(object_in<hal::Fence>(values[0]));
  if (!done && object_in<Object>(values[0]) != nullptr) broken("no fence");
  for (size_t i = 0; i < results_.size(); ++i) {
    Tensor* tensor = object_in<Tensor>(values[i + 1]);
    if (tensor == nullptr || tensor->element_type() != results_[i]->element_type() ||
        tensor->shape().size() != results_[i]->rank()) {
      broken(fmt::format("an output {} that does not fit its signature", i));
    }
    returned_.emplace_back(tensor);
  }
  if (shared_) done = shared_->conclude(host_, done.get(), returned_);
  for (size_t i = 0; i < results_.size(); ++i) {
    const Ref<Tensor> tensor = std::move(returned_[i]);
    const Lending::Inputs destinations = lending_.destinations();
    if (destinations.empty() || !destinations[i]) {
      results_[i]->define(tensor, binding_that_holds(*tensor));
      continue;
    }
    results_[i]->expect_changes();
    results_[i]->define(lending_.deliver(host_, i, *tensor, done), destinations[i]->binding());
  }
  returned_.clear();
  stack_.memory().stop_asking();
  return done;
}

void Call::start_watch(const plait_call& request) {
  // A blocking call stops its own work when it fails. Any other may run out of memory when part of
  // its work has been submitted, which must not go on to read the inputs.
  const bool may_stop = request.timeout_ns != 0 || request.cancel_token != nullptr;
  if (!may_stop && host_.blocking != nullptr && context_->budget_line() == nullptr) return;
  const hal::TimelinePool& timelines = host_.binding.timelines();
  watch_ = Ref(new (timelines.blocks())
                   Watch({function_, inputs_, wait_.get(), stack_.invocations(), timelines,
                          host_.blocking, leads() ? context_->job() : nullptr}));
  host_.cancellation = &watch_->work();
  stack_.memory().begin(*context_, watch_->work(), may_stop);
  watch_->begin(request, *context_->watchdog_);
}

Ref<hal::Fence> Call::gate(const hal::Fence* fence) {
  if (!watch_) return nullptr;
  const bool is_for_state = turn_ && fence != nullptr && fence == turn_->earlier();
  return watch_->enter_wait(fence, is_for_state ? "an earlier call that uses the state"
                                                : stack_.memory().purpose_of(fence));
}

void Call::block_until(const hal::Fence* fence) {
  gate(fence);
  host_.blocking->wait(hal::timepoints_of(fence));
}

void Call::run_blocking() {
  while (const Ref<hal::Fence> awaited = stack_.run(watch_.get())) block_until(awaited.get());
}

void Call::complete_blocking() try {
  while (const Ref<hal::Fence> defined = check_inputs()) block_until(defined.get());
  lending_.take_donations(inputs_);
  create_results();
  if (gets_in_line()) {
    block_until(join_waits().get());
    if (state_use_ != StateUse::kNone) block_until(take_turn());
    while (const Ref<hal::Fence> room = ask_for_copies()) block_until(room.get());
  }
  start_function();
  run_blocking();
  block_until(define_results().get());
} catch (...) {
  const Error failure = hal::current_failure();
  const Error& own = watch_ ? watch_->stop(failure) : failure;
  const Error& cause = shared_ ? shared_->fail(own) : own;
  abandon_turn(cause);
  throw hal::unshared(cause);
}

void Call::initialize(Context& context, size_t module, plait_cancel_token* token) {
  hal::BlockingCall blocking;
  const Lease call = lease(context);
  call->host_.blocking = &blocking;
  call->function_ = nullptr;
  call->start_watch({.cancel_token = token});
  try {
    call->stack_.start_initializer(module);
    call->run_blocking();
  } catch (...) {
    if (!call->watch_) throw;
    throw hal::unshared(call->watch_->stop(hal::current_failure()));
  }
}

void Call::invoke(Context& context, const plait_call& request) {
  hal::BlockingCall blocking;
  const Lease call = lease(context);
  call->host_.blocking = &blocking;
  call->accept(request);
  call->start_watch(request);
  call->complete_blocking();
  call->hand_out_results(request);
}

void Call::invoke_async(Context& context, const plait_call& request, plait_fence wait,
                        plait_fence signal) {
  launch(lease(context), request, wait, signal);
}

void Call::serve(Context& context) try {
  Job* const job = context.job();
  if (job == nullptr || job->rank() == 0) reject("only the ranks after the first serve calls");
  while (const std::optional<Job::IncomingCall> incoming = job->next_call()) {
    const auto shared = make_ref<SharedCall>(*job, incoming->lane);
    try {
      serve_one(context, shared, *incoming);
    } catch (...) {
      shared->fail(hal::current_failure());
    }
  }
} catch (const std::bad_alloc&) {
  if (context.job() == nullptr) throw;
  throw hal::unshared(context.job()->fail(hal::current_failure()));
}

void Call::serve_one(Context& context, const Ref<SharedCall>& shared,
                     const Job::IncomingCall& incoming) {
  const SharedCall::Order order = shared->read_order(incoming.call);
  if (order.module == SharedCall::kReadsGlobal)
    return serve_global(context, *shared, order.function);
  Lease call = lease(context);
  call->shared_ = shared;
  const plait_module_info& info = context.modules().at(order.module)->program->info();
  const plait_function_info* function = info.functions[order.function];
  std::vector<plait_tensor*> inputs;
  for (const Ref<TensorHandle>& input : order.inputs) inputs.push_back(input.get());
  const std::vector<uint8_t> donated(inputs.size(), 1);
  launch(std::move(call),
         {.function = function,
          .input_count = inputs.size(),
          .inputs = inputs.data(),
          .output_count = function->output_count,
          .cancel_token = incoming.token.get(),
          .donated = donated.data()},
         {}, {});
}

void Call::launch(Lease call, const plait_call& request, plait_fence wait, plait_fence signal) {
  const hal::TimelinePool& timelines = call->context_->binding().timelines();
  call->accept(request);
  const bool defined = !call->check_inputs();
  call->pledge_ = Ref(new (timelines.blocks()) Pledge(timelines, wait, signal));
  call->ready_ = timelines.one_shot();
  call->create_results();
  call->wait_ = latch(timelines, FenceTimepoints(wait, &timelines.blocks()));
  call->start_watch(request);
  call->lending_.take_donations(call->inputs_);
  if (!call->shared_) call->hand_out_results(request);
  call.release()->attempt(defined ? &Call::begin : &Call::check_and_begin);
}

void Call::attempt(Step step) noexcept {
  std::optional<Error> failure;
  try {
    (this->*step)();
    return;
  } catch (...) {
    failure = hal::current_failure();
  }
  finish(&*failure);
}

void Call::after(const hal::Fence* fence, Step step) {
  const Ref<hal::Fence> gated = gate(fence);
  host_.binding.timelines().when_resolved(hal::timepoints_of(gated ? gated.get() : fence),
                                          [this, step](const Error* failure) {
                                            if (failure != nullptr) return finish(failure);
                                            next_step_ = step;
                                            attempt(is_stopping_calls() ? &Call::move_away : step);
                                          });
}

// The call may end, and let go of the context, before the submission returns.
void Call::move_away() {
  const Ref<Context> context = context_;
  hal::queue_call({.affinity = {&context->loop_device()}}, [this] { attempt(next_step_); });
}

void Call::check_and_begin() {
  const Ref<hal::Fence> defined = check_inputs();
  defined ? after(defined.get(), &Call::check_and_begin) : begin();
}

void Call::begin() { gets_in_line() ? after(join_waits().get(), &Call::await_turn) : start(); }

void Call::await_turn() {
  state_use_ == StateUse::kNone ? start() : after(take_turn(), &Call::start);
}

void Call::start() {
  if (const Ref<hal::Fence> room = ask_for_copies()) return after(room.get(), &Call::start);
  start_function();
  advance();
}

void Call::advance() {
  if (const Ref<hal::Fence> awaited = stack_.run(watch_.get())) {
    after(awaited.get(), &Call::advance);
    return;
  }
  if (stack_.has_paused()) {
    next_step_ = &Call::advance;  // This thread may be the application's or a device's.
    return move_away();
  }
  const Ref<hal::Fence> done = define_results();
  // The application's handles alone now decide how long the results' memory is taken.
  stack_.invocations()[module_].reset();
  results_.clear();
  after(done.get(), &Call::succeed);
}

void Call::finish(const Error* failure) noexcept {
  if (failure == nullptr || !watch_) return report(failure);
  const Ref<Watch> watch = watch_;
  const Error& own = watch->stop(*failure);
  // Messages that have started stop only with their lane.
  watch->work().drain([this, cause = shared_ ? &shared_->fail(own) : &own] {
    const Ref<Watch> owner_of_cause = watch_;
    report(cause);
  });
}

void Call::report(const Error* failure) noexcept {
  if (failure != nullptr) {
    abandon_turn(*failure);
    context_->log().write(PLAIT_LOG_ERROR, "{}: {}", function_->name, failure->what());
  }
  // These end last, so that calls which waited in line give their signals in order.
  const Ref<BudgetPlace> place = stack_.memory().reset();
  const Ref<SharedCall> shared = std::move(shared_);  // It may own the failure.
  const Ref<Turn> turn = std::move(turn_);
  const Ref<Pledge> pledge = std::move(pledge_);
  const Ref<hal::Fence> ready = std::move(ready_);
  // Whoever sees the signal must find that the call has let go of its inputs and its context, and
  // whoever has read a result must find the signal given. A callback must find both.
  recycle();
  hal::Waiter::Agenda callbacks;
  callbacks.gather();
  pledge->keep(failure);
  hal::resolve(ready->timepoints(), failure);
  callbacks.run();
}

}  // namespace plait::runtime
