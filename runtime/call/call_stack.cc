#include "runtime/call/call_stack.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/hal_abi.h"
#include "base/text.h"
#include "hal/queue.h"
#include "runtime/call/lending.h"
#include "runtime/job/shared_call.h"

namespace plait::runtime {

CallStack::CallStack(const Context& context)
    : context_(context), invocations_(context.modules().size()) {
  for (const auto& module : context.modules()) {
    hosts_.push_back({.module = *module->program->module(),
                      .binding = *module->binding,
                      .parameters = *module->parameters,
                      .draws = context.draws(),
                      .observer = context.observer(),
                      .memory = &memory_,
                      .first_global = module->first_global});
  }
}

HalHost& CallStack::push(size_t module) {
  stack_.push_back(module);
  HalHost& entered = hosts_[module];
  entered.blocking = host().blocking;
  entered.cancellation = host().cancellation;
  entered.turn = host().turn;
  entered.shared = host().shared;
  entered.steps = {};
  return entered;
}

void CallStack::start(size_t module, const Function& function, std::span<const vm::Value> arguments,
                      std::span<const Tensor* const> destinations) {
  HalHost& entered = push(module);
  entered.destinations = destinations;
  if (entered.observer != nullptr && !function.signature().has_control_flow) {
    entered.steps = function.signature().steps;
  }
  invocations_[module].start(context_.modules()[module]->instance, function.index(), arguments,
                             &entered);
}

void CallStack::start_initializer(size_t module) {
  invocations_[module].start_initializer(context_.modules()[module]->instance, &push(module));
}

Ref<hal::Fence> CallStack::run(Watch* watch) {
  if (host_call_ || remote_extents_) return_from_host();
  if (has_paused()) allowance_ = kAllowance;
  int64_t* const allowance = host().blocking == nullptr ? &allowance_ : nullptr;
  while (true) {
    const size_t top = stack_.back();
    if (watch != nullptr) watch->enter_bytecode();
    const vm::Invocation::State state = invocations_[top].run(allowance);
    if (state == vm::Invocation::State::kPaused) return nullptr;
    if (state == vm::Invocation::State::kReturned) {
      if (stack_.size() == 1) return nullptr;
      return_to_caller();
      if (Ref<hal::Fence> earlier = pace(hosts_[top])) return earlier;
      continue;
    }
    HalHost& caller = hosts_[top];
    if (caller.awaited) return std::move(caller.awaited);
    const std::optional<size_t> import = std::exchange(caller.import, std::nullopt);
    if (!import) continue;
    const Link& link = context_.modules()[top]->links[*import];
    check_arguments(link.signature(), caller.passed);
    if (link.host) return call_host(caller, link, watch);
    call_module(caller, link);
  }
}

void CallStack::call_module(HalHost& caller, const Link& link) {
  if (link.uses_state) {
    state_users_.push_back(stack_.size());
    caller.fences.assign({object_in<hal::Fence>(caller.passed[0]), state_settled_.get()});
    std::erase(caller.fences, nullptr);
    caller.passed[0] = Ref<Object>(caller.join_fences());
  }
  for (size_t i = 0; i < link.function->input_count; ++i) {
    if (link.function->inputs[i]->consumed != 0) copy_input(caller, caller.passed, i);
  }
  start(link.program, *link.function, caller.passed);
  caller.passed.clear();
}

void CallStack::return_to_caller() {
  const std::span<const vm::Value> returned = results();
  vm::Invocation& callee = invocations_[stack_.back()];
  stack_.pop_back();
  if (!state_users_.empty() && state_users_.back() == stack_.size()) {
    state_users_.pop_back();
    state_settled_ = Ref(object_in<hal::Fence>(returned[0]));
  }
  hosts_[stack_.back()].passed.assign(returned.begin(), returned.end());
  callee.reset();
}

// Each call that is submitted holds its memory, so a long series must not all be. Once a window's
// worth has been taken, this gives the end of the window before, unless that is reached.
Ref<hal::Fence> CallStack::pace(HalHost& callee) {
  constexpr int64_t kWindowBytes = int64_t{32} << 20;
  HalHost& caller = hosts_[stack_.back()];
  window_bytes_ += std::exchange(callee.allocated_bytes, 0);
  window_bytes_ += std::exchange(caller.allocated_bytes, 0);
  if (window_bytes_ < kWindowBytes) return nullptr;
  window_bytes_ = 0;
  Ref earlier = std::exchange(window_end_, Ref(object_in<hal::Fence>(caller.passed[0])));
  return hal::reached(hal::timepoints_of(earlier.get())) ? nullptr : std::move(earlier);
}

void CallStack::check_arguments(const schema::SignatureT& callee,
                                std::span<const vm::Value> passed) try {
  check_counts(callee, passed.size() - 1, callee.outputs.size());
  input_check_.begin(callee);
  for (size_t i = 1; i < passed.size(); ++i)
    input_check_.check(i - 1, *object_in<Tensor>(passed[i]));
} catch (const Error& error) {
  fail(ErrorCode::kFailedCheck, "function {}: {}", quote(callee.name), error.what());
}

Ref<hal::Fence> CallStack::call_host(HalHost& caller, const Link& link, Watch* watch) {
  Ref ready(object_in<hal::Fence>(caller.passed[0]));
  std::vector<Ref<Tensor>> inputs;
  for (const vm::Value& value : std::span(caller.passed).subspan(1)) {
    inputs.emplace_back(object_in<Tensor>(value));
  }
  caller.passed.clear();
  SharedCall* const shared = caller.shared;
  if (shared == nullptr)
    return submit_host_call(caller, link, watch, ready, std::move(inputs), nullptr);

  // It runs on rank 0. One more word than the extents makes a message even of none.
  int64_t bytes = sizeof(int64_t);
  for (const auto& output : link.signature().outputs)
    bytes += sizeof(int64_t) * output->shape.size();
  const Ref<hal::Buffer> written = caller.binding.allocate(kHostDevice, bytes);
  const Ref<hal::Buffer> extents = caller.binding.allocate(kHostDevice, bytes);
  ready = shared->gather(caller, ready.get(), inputs);
  if (shared->job().rank() == 0) {
    std::fill_n(written->host_data(), bytes, std::byte{0});
    ready = submit_host_call(caller, link, watch, ready, std::move(inputs), written);
  } else {
    remote_host_function_ = &link.signature();
    remote_extents_ = extents;
  }
  return shared->broadcast(caller, {ready.get(), *written, 0, *extents, 0, bytes});
}

// `extents`, unless it is null, gets those of the results.
Ref<hal::Fence> CallStack::submit_host_call(HalHost& caller, const Link& link, Watch* watch,
                                            Ref<hal::Fence> ready, std::vector<Ref<Tensor>> inputs,
                                            Ref<hal::Buffer> extents) {
  const Binding& binding = caller.binding;
  for (Ref<Tensor>& input : inputs) {
    if (input->buffer()->host_reaches()) continue;
    Ref<hal::Buffer> buffer = binding.allocate(kHostDevice, input->bytes());
    ready = caller.copy(ready.get(), *input, *buffer);
    input = make_ref<Tensor>(nullptr, std::move(buffer), 0, input->element_type(), input->shape());
  }
  host_call_ =
      make_ref<HostCall>(link.host, std::move(inputs), context_.shared_binding(), Ref(watch));
  Ref<hal::Fence> done = binding.timelines().one_shot();
  hal::queue_call({.affinity = {&context_.host_device()},
                   .waits = hal::timepoints_of(ready.get()),
                   .signals = done->timepoints(),
                   .call = caller.blocking,
                   .cancellation = caller.cancellation},
                  [call = host_call_, extents = std::move(extents)] {
                    call->run();
                    if (!extents) return;
                    auto* next = reinterpret_cast<int64_t*>(extents->host_data());
                    for (const Ref<Tensor>& result : call->results()) {
                      next = std::ranges::copy(result->shape(), next).out;
                    }
                  });
  return done;
}

void CallStack::return_from_host() {
  HalHost& caller = hosts_[stack_.back()];
  caller.passed.assign(1, Ref<Object>());
  if (const Ref<HostCall> ended = std::move(host_call_)) {
    for (const Ref<Tensor>& result : ended->results())
      caller.passed.emplace_back(Ref<Object>(result));
    return;
  }
  const Ref<hal::Buffer> extents = std::move(remote_extents_);
  const auto* next = reinterpret_cast<const int64_t*>(extents->host_data());
  for (const auto& output : remote_host_function_->outputs) {
    const std::span shape(next, output->shape.size());
    const auto type = static_cast<ElementType>(output->element_type);
    caller.passed.emplace_back(Ref<Object>(absent_tensor(caller.shared->job(), type, shape)));
    next += shape.size();
  }
}

bool CallStack::has_executed() const { return std::ranges::any_of(hosts_, &HalHost::has_executed); }

void CallStack::reset() noexcept {
  for (vm::Invocation& invocation : invocations_) invocation.reset();
  for (HalHost& each : hosts_) {
    each.blocking = nullptr;
    each.cancellation = nullptr;
    each.turn = nullptr;
    each.shared = nullptr;
    each.has_executed = false;
    each.allocated_bytes = 0;
    each.awaited = nullptr;
    each.import.reset();
    each.passed.clear();
  }
  stack_.clear();
  allowance_ = kAllowance;
  host_call_ = nullptr;
  remote_extents_ = nullptr;
  state_settled_ = nullptr;
  state_users_.clear();
  window_bytes_ = 0;
  window_end_ = nullptr;
}

}  // namespace plait::runtime
