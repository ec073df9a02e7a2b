// Living beside the interpreter: its lock, objects that are lent to the runtime, and its exit.
#pragma once

#include <unistd.h>

#include "python/native/handles.h"

namespace plait::python {

// Once the interpreter is exiting, it ends any other thread that asks for its lock, by unwinding.
// That would run destructors without the lock, or abort in one of the runtime's frames. So whatever
// may ask for the lock runs in this, which parks the thread instead.
template <typename Work>
void park_if_ended(Work work) {
  struct Parking {
    bool ended = true;
    ~Parking() {
      while (ended) pause();
    }
  } parking;
  work();
  parking.ended = false;
}

// Runs `work`, which must not throw, while other Python threads run.
template <typename Work>
auto without_lock(Work work) {
  PyThreadState* const state = PyEval_SaveThread();
  const auto result = work();
  park_if_ended([&] { PyEval_RestoreThread(state); });
  return result;
}

// Calls `function`, a Python callable, with a tuple of arguments.
nb::object call_python(nb::handle function, nb::handle arguments);

// Keeps `object` alive until end_loan() is given the result.
void* lend(nb::handle object);
// A plait_release_callback. It never takes the interpreter's lock, which would deadlock with a
// thread that holds that and waits for the runtime, and so it leaves the rest to collect_loans().
void end_loan(void* loan);
// Drops the objects whose loans have ended. The main thread also does so by itself, soon.
void collect_loans();

// Counts a call that the runtime is working on. As the process exits, each is cancelled and given a
// moment to end, so that none runs in a library that is being torn down.
void call_began();
void call_ended();
// For the calls that have no token of their own. It is cancelled at exit.
plait_cancel_token* exit_token();

// Once, on import.
void attach_to_interpreter();
bool on_main_thread();
// How many forks lie between the import and this process.
int process_generation();

}  // namespace plait::python
