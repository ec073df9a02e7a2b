// How the runtime's threads hand Python objects back without the interpreter's lock.
#pragma once

#include <atomic>
#include <utility>

#include "python/native/handles.h"

namespace plait::python {

// Any thread posts, and one that has the lock takes. It has no lock of its own for a fork to find
// held.
class Mailbox {
 public:
  struct Letter {
    PyObject* object;
    Letter* next = nullptr;
  };

  // Keeps `object` alive until the letter has been posted and taken.
  static Letter* address(nb::handle object) { return new Letter{object.inc_ref().ptr()}; }

  // Returns whether it is the only one here.
  bool post(Letter* letter) {
    Letter* earlier = newest_.load(std::memory_order_relaxed);
    do {
      letter->next = earlier;
    } while (!newest_.compare_exchange_weak(earlier, letter));
    return earlier == nullptr;
  }

  // Gives `receive` a reference to each object, the newest first.
  template <typename Receive>
  void take_all(Receive receive) {
    if (newest_.load(std::memory_order_relaxed) == nullptr) return;
    for (Letter* letter = newest_.exchange(nullptr); letter != nullptr;) {
      receive(letter->object);
      delete std::exchange(letter, letter->next);
    }
  }

  void abandon() { newest_ = nullptr; }

 private:
  std::atomic<Letter*> newest_ = nullptr;
};

}  // namespace plait::python
