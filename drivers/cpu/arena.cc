#include "drivers/cpu/arena.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <utility>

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

Arena::Arena(int leaders, int helpers, int all_helpers, const Territory& territory)
    : state_(std::make_unique<State>(leaders, helpers, all_helpers, territory)) {}
Arena::~Arena() = default;

int Arena::helpers() const { return state_->helpers(); }
void Arena::fork(Job& job) { state_->fork(job); }

}  // namespace plait::drivers::cpu
