// Programs that are linked and bound to devices, with their code, weights and state in place.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/ref.h"
#include "hal/observer.h"
#include "runtime/binding.h"
#include "runtime/call/budget_line.h"
#include "runtime/call/watch.h"
#include "runtime/handles.h"
#include "runtime/imports/hal_host.h"
#include "runtime/linking.h"
#include "runtime/log.h"
#include "runtime/state/state.h"

namespace plait::runtime {

class Call;

// Thread-safe. Each call that is under way keeps it alive.
class Context final : public Object, public plait_context {
 public:
  // Binds the devices, and runs the modules' initializers on this thread. `observer`, `job` and
  // `token` may be null.
  static Ref<Context> create(const Parts& parts, Ref<hal::Observer> observer, Job* job,
                             plait_cancel_token* token);
  ~Context() override;

  // Dependencies first.
  const std::vector<std::unique_ptr<LinkedModule>>& modules() const { return modules_; }
  // That of the last module, which has all the devices.
  const Ref<Binding>& shared_binding() const { return modules_.back()->binding; }
  const Binding& binding() const { return *shared_binding(); }
  hal::Observer* observer() const { return observer_.get(); }
  // Where host functions run. It exists only if there are some.
  hal::Device& host_device() const { return *host_device_; }
  // Where asynchronous calls with long loops take turns. It is opened when it is first needed.
  hal::Device& loop_device();
  // Likewise, where a GPU's memory is fetched for calls that may have to stop meanwhile.
  hal::Device& memory_device();
  // Null if no device has a budget, while loading, and in a job, whose ranks must keep one order.
  BudgetLine* budget_line() const { return budget_line_.get(); }
  // Null in a context of one process.
  Job* job() const { return job_.get(); }
  State& state() const { return *state_; }
  Draws& draws() const { return draws_; }
  // It may be set only before the first call.
  Log& log() { return log_; }
  // Once it is complete: from then on, the job is this context's to close.
  void adopt(Ref<Job> job) { job_ = std::move(job); }

 private:
  friend class Call;

  Context(const Parts& parts, Ref<hal::Observer> observer, Job* job);

  const Ref<hal::Observer> observer_;
  Ref<Job> job_;
  std::vector<std::unique_ptr<LinkedModule>> modules_;
  std::unique_ptr<hal::Device> host_device_;
  Ref<State> state_;
  Ref<BudgetLine> budget_line_;
  mutable Draws draws_;
  Log log_;
  const Ref<Watchdog> watchdog_ = make_ref<Watchdog>();

  std::mutex mutex_;
  std::vector<std::unique_ptr<Call>> idle_calls_;
  int64_t call_count_ = 0;  // Idle or in flight.
  std::unique_ptr<hal::Device> loop_device_;
  std::unique_ptr<hal::Device> memory_device_;
};

}  // namespace plait::runtime
