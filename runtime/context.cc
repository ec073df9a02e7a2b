#include "runtime/context.h"

#include <algorithm>
#include <utility>

#include "drivers/registry.h"
#include "runtime/call/call.h"
#include "runtime/imports/hal_imports.h"

namespace plait::runtime {
namespace {

// The files go to each program that has parameters. If none has, they are refused.
std::vector<std::shared_ptr<ParameterSet>> find_parameters(
    std::span<const Ref<Program>> programs, const std::vector<Ref<ParameterFile>>& files) {
  const auto has_some = [](const Ref<Program>& program) {
    return program->info().parameter_count != 0;
  };
  const bool are_used = std::ranges::any_of(programs, has_some);
  std::vector<std::shared_ptr<ParameterSet>> sets;
  for (const Ref<Program>& program : programs) {
    sets.push_back(program->parameters_from(
        has_some(program) || !are_used ? files : std::vector<Ref<ParameterFile>>()));
  }
  return sets;
}

std::unique_ptr<hal::Device> open_host_thread() {
  const DeviceSpec host = DeviceSpec::parse("host=cpu,threads=1,spin=0");
  return std::move(drivers::open_devices({&host, 1})[0]);
}

}  // namespace

Context::Context(const Parts& parts, Ref<hal::Observer> observer, Job* job)
    : observer_(std::move(observer)) {
  const std::vector<std::vector<Link>> links = link_imports(parts);
  const auto parameters = find_parameters(parts.programs, parts.parameter_files);
  for (size_t i = 0; job != nullptr && i < parameters.size(); ++i) {
    job->compare_parameters(*parts.programs[i]->module(), *parameters[i]);
  }
  const std::vector<Ref<Binding>> bindings =
      Binding::bind(parts.programs, parts.device_overrides, job);
  std::vector<size_t> first_globals = {0};
  for (const Ref<Program>& program : parts.programs) {
    first_globals.push_back(first_globals.back() + program->module()->program().state.size());
  }
  for (const PlacedProgram& placed : place_programs(parts, links, bindings)) {
    const Ref<Program>& program = parts.programs[placed.program];
    modules_.push_back(
        // NOLINTNEXTLINE(modernize-make-unique): that would have to move the instance.
        std::unique_ptr<LinkedModule>(new LinkedModule{program,
                                                       placed.links,
                                                       parameters[placed.program],
                                                       placed.binding,
                                                       first_globals[placed.program],
                                                       {program->module(), hal_imports()}}));
  }
  state_ = make_ref<State>(first_globals.back());
  if (!parts.host_functions.empty()) host_device_ = open_host_thread();
  idle_calls_.reserve(Call::kMostIdle);
}

Context::~Context() {
  watchdog_->close();
  if (job_) job_->close();
}

hal::Device& Context::loop_device() {
  const std::scoped_lock lock(mutex_);
  if (!loop_device_) loop_device_ = open_host_thread();
  return *loop_device_;
}

hal::Device& Context::memory_device() {
  const std::scoped_lock lock(mutex_);
  if (!memory_device_) memory_device_ = open_host_thread();
  return *memory_device_;
}

Ref<Context> Context::create(const Parts& parts, Ref<hal::Observer> observer, Job* job,
                             plait_cancel_token* token) {
  Ref<Context> context(new Context(parts, std::move(observer), job));
  for (size_t i = 0; i < context->modules_.size(); ++i) {
    if (!context->modules_[i]->instance.initialized()) Call::initialize(*context, i, token);
  }
  if (job == nullptr) context->budget_line_ = BudgetLine::of(context->binding());
  return context;
}

}  // namespace plait::runtime
