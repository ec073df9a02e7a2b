#include "drivers/cpu/arena.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <pthread.h>

#include <algorithm>
#include <new>
#include <utility>

#include "hal/fork.h"
#include "hal/sanitizers.h"

namespace plait::drivers::cpu {
namespace {

enum class Code : uint8_t { kOurs, kTbb };

#if PLAIT_IF_TSAN(1 +) 0
extern "C" void AnnotateIgnoreWritesBegin(const char* file, int line);
extern "C" void AnnotateIgnoreWritesEnd(const char* file, int line);

// Says whose code this thread runs. ThreadSanitizer sees oneTBB clear memory that its allocator
// has passed on from another thread, but not how that orders the two, so there it looks away.
class Running {
 public:
  explicit Running(Code code) : outer_(enter(code)) {}
  ~Running() { enter(outer_); }

 private:
  static Code enter(Code code) {
    static thread_local Code present = Code::kOurs;
    if (code != present) {
      (code == Code::kTbb ? AnnotateIgnoreWritesBegin : AnnotateIgnoreWritesEnd)("", 0);
    }
    return std::exchange(present, code);
  }

  const Code outer_;
};
#else
struct Running {
  explicit Running(Code /*code*/) {}
};
#endif

constinit hal::FirstUser tbb_user;

// At exit, oneTBB retires the exiting thread and, if nothing else holds its scheduler, the workers.
// In a child, the first may wait for a lock for ever, and the second crashes. So before each fork
// the thread leaves oneTBB, and takes a hold on the scheduler that only the parent lets go of.
constinit thread_local tbb::task_scheduler_handle* hold_for_child = nullptr;

void hold_scheduler() {
  if (!tbb_user.is_this_process()) return;
  hold_for_child = new (std::nothrow) tbb::task_scheduler_handle(tbb::attach());
  if (hold_for_child == nullptr) return;
  // With that other hold in place, this retires the calling thread and waits for nothing.
  tbb::task_scheduler_handle own{tbb::attach()};
  tbb::finalize(own, std::nothrow);
}

void release_scheduler() {
  if (tbb_user.is_this_process()) delete std::exchange(hold_for_child, nullptr);
}

[[maybe_unused]] const int kSchedulerForkHandlers =
    pthread_atfork(hold_scheduler, release_scheduler, nullptr);

int pool_size() {
  using tbb::global_control;
  return static_cast<int>(global_control::active_value(global_control::max_allowed_parallelism)) -
         1;
}

std::unique_ptr<tbb::global_control> grow_pool(int helpers) {
  // The lowest of all live limits holds, so a tight one would cramp devices that are opened later.
  constexpr int kAmple = 256;
  if (helpers <= pool_size()) return nullptr;
  return std::make_unique<tbb::global_control>(tbb::global_control::max_allowed_parallelism,
                                               std::max(kAmple, helpers + 1));
}

}  // namespace

class Arena::State {
 public:
  State(int leaders, int helpers, int all_helpers, const Territory& territory)
      : territory_(territory),
        pool_limit_(grow_pool(all_helpers)),
        leaders_(leaders),
        helpers_(std::min(helpers, pool_size())),
        arena_(leaders_ + helpers_, leaders_) {
    const Running running(Code::kTbb);
    arena_.initialize();
  }

  int helpers() const { return helpers_; }

  void fork(Job& job) {
    // Both the helpers and, if the arena is full, the leader run on threads that oneTBB picks.
    const Running running(Code::kTbb);
    hal::happens_before(&job);
    arena_.execute([this, job = &job] { lead(*job); });
    hal::happens_after(&job);
  }

 private:
  void lead(Job& job) const {
    const Running running(Code::kTbb);
    hal::happens_after(&job);
    tbb::task_group group;
    try {
      for (int helper = 0; helper < helpers_; ++helper)
        group.run([this, job = &job] { help(*job); });
    } catch (const std::bad_alloc&) {
      // The job needs no helper.
    }
    {
      const Running leading(Code::kOurs);
      job.lead();
    }
    group.wait();
    hal::happens_before(&job);
  }

  void help(Job& job) const {
    const Running running(Code::kOurs);
    hal::happens_after(&job);
    // The first slots are the leaders'. One that is waiting for its own helpers may pick up any
    // task, and must not be drawn into another queue's job.
    const int seat = tbb::this_task_arena::current_thread_index() - leaders_ + 1;
    if (seat >= 1 && seat <= helpers_) {
      // An observer would pin less often, but one that is removed while workers are in its arena
      // never hears them leave, and they would stay confined for the rest of the process.
      Visit visit(territory_);
      visit.settle();
      job.help(seat);
    }
    hal::happens_before(&job);
  }

  const Territory& territory_;
  const std::unique_ptr<tbb::global_control> pool_limit_;
  const int leaders_;
  const int helpers_;
  tbb::task_arena arena_;
};

bool Arena::is_available() { return tbb_user.claim(); }

Arena::Arena(int leaders, int helpers, int all_helpers, const Territory& territory)
    : state_(std::make_unique<State>(leaders, helpers, all_helpers, territory)) {}
Arena::~Arena() = default;

int Arena::helpers() const { return state_->helpers(); }
void Arena::fork(Job& job) { state_->fork(job); }

}  // namespace plait::drivers::cpu
