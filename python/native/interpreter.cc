#include "python/native/interpreter.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "python/native/mailbox.h"

namespace plait::python {
namespace {

// These are the process's, as the interpreter is. None is a lock, so a fork finds none held.
Mailbox ended_loans;
std::atomic<int> calls_in_flight = 0;
std::atomic<int> threads_asking_to_collect = 0;
std::atomic<bool> interpreter_is_exiting = false;
plait_cancel_token* token_for_exit = nullptr;
unsigned long main_thread = 0;
int forks = 0;

bool holds_gil() {
#ifdef Py_LIMITED_API
  // From Python 3.12 on, a thread has a current state only while it holds the GIL.
  return PyThreadState_GetDict() != nullptr;
#else
  return PyGILState_Check() != 0;
#endif
}

void ask_main_thread_to_collect() {
  ++threads_asking_to_collect;
  if (!interpreter_is_exiting) {
    Py_AddPendingCall([](void*) { return collect_loans(), 0; }, nullptr);
  }
  --threads_asking_to_collect;
}

void begin_exit() {
  interpreter_is_exiting = true;
  while (threads_asking_to_collect != 0) std::this_thread::yield();
}

void end_calls() {
  plait_cancel(token_for_exit);
  // A call whose host function has been parked never ends.
  for (int waited_ms = 0; calls_in_flight > 0 && waited_ms < 1000; ++waited_ms) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void forget_other_threads() {
  calls_in_flight = 0;
  threads_asking_to_collect = 0;
  token_for_exit = nullptr;
  ++forks;
  main_thread = PyThread_get_thread_ident();
}

}  // namespace

nb::object call_python(nb::handle function, nb::handle arguments) {
  PyObject* result = nullptr;
  park_if_ended([&] { result = PyObject_Call(function.ptr(), arguments.ptr(), nullptr); });
  return checked(result);
}

void* lend(nb::handle object) { return Mailbox::address(object); }

void end_loan(void* loan) {
  const bool is_first = ended_loans.post(static_cast<Mailbox::Letter*>(loan));
  if (is_first && !holds_gil()) ask_main_thread_to_collect();
}

void collect_loans() {
  ended_loans.take_all([](PyObject* object) { park_if_ended([&] { Py_DECREF(object); }); });
}

void call_began() { calls_in_flight.fetch_add(1, std::memory_order_relaxed); }
void call_ended() { calls_in_flight.fetch_sub(1, std::memory_order_release); }

plait_cancel_token* exit_token() {
  if (token_for_exit == nullptr) check(plait_cancel_token_create(&token_for_exit));
  return token_for_exit;
}

void attach_to_interpreter() {
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(begin_exit));
  Py_AtExit(end_calls);
  pthread_atfork(nullptr, nullptr, forget_other_threads);
}

int process_generation() { return forks; }

bool on_main_thread() { return PyThread_get_thread_ident() == main_thread; }

}  // namespace plait::python
