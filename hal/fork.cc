#include "hal/fork.h"

#include <pthread.h>

namespace plait::hal {
namespace {

// It changes only in a new child, which has one thread.
constinit uint32_t generation = 1;
constinit std::mutex forking;

void enter_child() {
  ++generation;
  forking.unlock();
}

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { forking.lock(); }, [] { forking.unlock(); }, enter_child);

}  // namespace

uint32_t process_generation() noexcept { return generation; }

std::unique_lock<std::mutex> delay_forks() { return std::unique_lock(forking); }

}  // namespace plait::hal
