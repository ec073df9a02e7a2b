#include "python/native/pending_call.h"

#include <pthread.h>
#include <semaphore.h>

#include "python/native/interpreter.h"
#include "python/native/interrupt.h"
#include "python/native/mailbox.h"

namespace plait::python {
namespace {

Mailbox ended_calls;
sem_t a_call_has_ended;

void forget_ended_calls() {
  ended_calls.abandon();
  sem_init(&a_call_has_ended, 0, 0);
}

void post_ended_call(void* letter, const plait_error* /*failure*/) {
  if (ended_calls.post(static_cast<Mailbox::Letter*>(letter))) sem_post(&a_call_has_ended);
  call_ended();
}

// The futures of the calls that have ended, in that order. There may be none.
nb::list wait_for_calls() {
  without_lock([] { return sem_wait(&a_call_has_ended); });
  nb::list futures;
  ended_calls.take_all([&](PyObject* future) { futures.append(nb::steal(future)); });
  futures.reverse();
  return futures;
}

}  // namespace

PendingCall::PendingCall(nb::handle function, Context& context, const plait_function_info& info,
                         const Manner& manner)
    : function_(nb::borrow(function)),
      context_(context.get()),
      operands_(info, manner),
      token_(create<plait_cancel_token>(plait_cancel_token_create)),
      semaphore_(create<plait_semaphore>(plait_semaphore_create, 0)),
      done_{semaphore_.get(), 1} {}

void PendingCall::start(nb::handle future) {
  // A device with no threads does its work on this one.
  Interruptible interruptible(token_.get());
  const plait_call request = operands_.request(token_.get());
  Mailbox::Letter* const letter = Mailbox::address(future);
  without_lock([&] {
    call_began();
    plait_error* failure = plait_invoke_async(context_, &request, {}, {1, &done_});
    if (failure == nullptr) {
      failure = plait_fence_notify({1, &done_}, post_ended_call, letter);
      if (failure == nullptr) return true;
      cancel();
      plait_error_release(plait_fence_wait({1, &done_}, PLAIT_FOREVER));
    }
    refusal_.reset(failure);
    post_ended_call(letter, nullptr);
    return false;
  });
}

nb::object PendingCall::finish() {
  plait_error* const error = refusal_ ? refusal_.release() : without_lock([&] {
    plait_error* const failure = plait_fence_wait({1, &done_}, 0);
    return failure != nullptr ? failure : operands_.read_outputs();
  });
  operands_.drop_inputs();
  check(error);
  return operands_.take_outputs();
}

void bind_pending_calls(nb::module_& module) {
  forget_ended_calls();
  pthread_atfork(nullptr, nullptr, forget_ended_calls);
  nb::class_<PendingCall>(module, "PendingCall")
      .def("start", &PendingCall::start)
      .def("cancel", &PendingCall::cancel)
      .def("finish", &PendingCall::finish);
  module.def("wait_for_calls", wait_for_calls);
}

}  // namespace plait::python
