// The C API of contexts and calls.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/text.h"
#include "plait/plait.h"
#include "runtime/c_api/boundary.h"
#include "runtime/call/call.h"
#include "runtime/call/watch.h"
#include "runtime/context.h"
#include "runtime/job/job.h"
#include "runtime/program.h"
#include "runtime/reporter.h"
#include "runtime/state/state_access.h"
#include "runtime/trace/trace.h"

namespace plait::runtime {
namespace {

Ref<HostFunction> adopt_host_function(const plait_host_function& given, const Ref<Loan>& loan) {
  if (given.call == nullptr) reject("a host function's call is NULL");
  const auto body = [given, loan](HostCall& call) {
    const std::unique_ptr<plait_error, void (*)(plait_error*)> failure(
        given.call(given.user_data, &call, call.inputs().size(), call.inputs().data()),
        plait_error_release);
    if (failure) throw Error(failure->error);
  };
  return make_ref<HostFunction>(&required(given.name, "a host function's name"),
                                &required(given.signature, "a host function's signature"), body);
}

// `loans` gets one for each host function.
Parts parts_of(Program& program, const plait_context_options& options,
               std::vector<Ref<Loan>>& loans) {
  Parts parts;
  for (plait_module* module :
       listed(options.dependencies, options.dependency_count, "dependencies")) {
    parts.programs.emplace_back(static_cast<Program*>(&required(module, "a dependency")));
  }
  parts.programs.emplace_back(&program);
  for (const plait_host_function* given :
       listed(options.host_functions, options.host_function_count, "host_functions")) {
    parts.host_functions.push_back(adopt_host_function(read_struct(given, "a host function"),
                                                       loans.emplace_back(make_ref<Loan>())));
  }
  for (const char* text : listed(options.device_specs, options.device_count, "device_specs")) {
    parts.device_overrides.push_back(DeviceSpec::parse(&required(text, "a device spec")));
  }
  for (plait_parameters* file :
       listed(options.parameter_files, options.parameter_file_count, "parameter_files")) {
    parts.parameter_files.emplace_back(
        static_cast<ParameterFile*>(&required(file, "a parameter file")));
  }
  return parts;
}

// `job` may be null.
Ref<Context> create_context(Program& program, const plait_context_options& options,
                            const Ref<Job>& job) {
  if (options.cancel_token != nullptr) usable<CancelToken>(options.cancel_token, "token");
  std::vector<Ref<Loan>> loans;
  const Parts parts = parts_of(program, options, loans);
  const bool is_observed =
      options.on_dispatch != nullptr || options.on_operation != nullptr || options.trace_limit > 0;
  Job::Terms terms = {options.seed, is_observed};
  if (job) terms = job->agree(parts.programs, terms);
  Ref<Reporter> reporter;
  if (is_observed || terms.is_observed) {
    reporter = make_ref<Reporter>(parts.programs, options, job ? job->relay() : nullptr);
  }
  Ref<Context> context = Context::create(parts, reporter, job.get(), options.cancel_token);
  if (job) job->begin(reporter);
  context->adopt(job);
  if (reporter) reporter->restart_trace();  // Only now, to leave out loading.
  context->draws().seed = terms.seed;
  context->log() = {options.on_log, options.user_data};
  for (size_t i = 0; const plait_device_info* device = plait_context_device(&*context, i); ++i) {
    context->log().write(PLAIT_LOG_INFO, "bound {} to {} ({})", quote(device->name), device->spec,
                         device->description);
  }
  for (size_t i = 0; i < loans.size(); ++i) {
    loans[i]->confirm(options.host_functions[i]->release, options.host_functions[i]->user_data);
  }
  return context;
}

Ref<Job> join_job(const plait_context_options& options) {
  constexpr std::chrono::seconds kUsualPatience(30);
  if (options.ranks != PLAIT_MPI_COMMUNICATOR && options.ranks != PLAIT_MPI_WORLD) {
    reject("options: ranks is {}, which is no plait_ranks", options.ranks);
  }
  if (options.rank_timeout_ns < 0) reject("options: rank_timeout_ns is negative");
  // Longer is for ever, and might overflow.
  const auto patience = std::min<std::chrono::nanoseconds>(
      std::chrono::nanoseconds(options.rank_timeout_ns), std::chrono::years(100));
  return Job::join(
      options.ranks == PLAIT_MPI_WORLD ? std::nullopt : std::optional(options.mpi_communicator),
      patience.count() != 0 ? patience : kUsualPatience);
}

// The ranks join first, so that whatever goes wrong on one is an error on all.
Ref<Context> create_context(Program& program, const plait_context_options& options) {
  if (options.ranks == PLAIT_ONE_PROCESS) return create_context(program, options, nullptr);
  const Ref<Job> job = join_job(options);
  try {
    return create_context(program, options, job);
  } catch (...) {
    const Error& cause = job->fail(hal::current_failure());
    job->close();
    throw hal::unshared(cause);
  }
}

}  // namespace
}  // namespace plait::runtime

using namespace plait;
using namespace plait::runtime;

plait_error* plait_context_create(plait_module* module, const plait_context_options* options,
                                  plait_context** context) {
  return guarded([&] {
    plait_context*& result = required(context, "context");
    auto& program = static_cast<Program&>(required(module, "module"));
    const auto given =
        options != nullptr ? read_struct(options, "options") : plait_context_options{};
    result = create_context(program, given).leak();
  });
}

void plait_context_release(plait_context* context) { release<Context>(context); }

const plait_device_info* plait_context_device(const plait_context* context, size_t index) {
  if (context == nullptr) return nullptr;
  const DeviceDescriptions& devices =
      static_cast<const Context*>(context)->binding().descriptions();
  return index < devices.size() ? &devices[index] : nullptr;
}

int64_t plait_context_peak_bytes(const plait_context* context, size_t index) {
  if (plait_context_device(context, index) == nullptr || context->is_inherited()) return 0;
  const Binding& binding = static_cast<const Context*>(context)->binding();
  return binding.device(static_cast<int64_t>(index))->buffers().use().peak;
}

int64_t plait_context_rank(const plait_context* context) {
  const Job* job = context != nullptr ? static_cast<const Context*>(context)->job() : nullptr;
  return job != nullptr ? job->rank() : 0;
}

plait_error* plait_context_serve(plait_context* context) {
  return guarded([&] { Call::serve(usable<Context>(context, "context")); });
}

plait_error* plait_context_write_trace(plait_context* context, const char* path) {
  return guarded([&] {
    auto* reporter = static_cast<Reporter*>(usable<Context>(context, "context").observer());
    if (reporter == nullptr || !reporter->traces()) reject("the context has no trace_limit");
    if (path == nullptr) return reporter->restart_trace();
    AtomicFile file(path);
    file.append(format_trace(reporter->take_trace(*context)));
    file.commit();
  });
}

plait_error* plait_context_reset_state(plait_context* context) {
  return guarded([&] {
    const auto& self = usable<Context>(context, "context");
    self.state().reset(self.binding().timelines());
  });
}

plait_error* plait_context_read_state(plait_context* context, const plait_global_info* global,
                                      plait_tensor** tensor) {
  return guarded([&] {
    plait_tensor*& result = required(tensor, "tensor");
    result = read_global(usable<Context>(context, "context"), required(global, "global")).leak();
  });
}

plait_error* plait_context_write_state(plait_context* context, const plait_global_info* global,
                                       plait_tensor* tensor) {
  return guarded([&] {
    write_global(usable<Context>(context, "context"), required(global, "global"),
                 *Reading(static_cast<TensorHandle&>(required(tensor, "tensor"))));
  });
}

plait_error* plait_host_call_result(plait_host_call* call, size_t index, const int64_t* shape,
                                    void** data) {
  return guarded([&] {
    void*& result = required(data, "data");
    result = usable<HostCall>(call, "call").allocate_result(index, shape);
  });
}

plait_error* plait_host_call_poll(plait_host_call* call) {
  return guarded([&] { usable<HostCall>(call, "call").poll(); });
}

plait_error* plait_cancel_token_create(plait_cancel_token** token) {
  return guarded([&] {
    plait_cancel_token*& result = required(token, "token");
    result = make_ref<CancelToken>().leak();
  });
}

void plait_cancel_token_release(plait_cancel_token* token) { release<CancelToken>(token); }

// It holds a reference, because a thread that it wakes may release the token.
void plait_cancel(plait_cancel_token* token) {
  if (token != nullptr && !token->is_inherited()) Ref(static_cast<CancelToken*>(token))->cancel();
}

plait_error* plait_invoke(plait_context* context, const plait_call* call) {
  return guarded(
      [&] { Call::invoke(usable<Context>(context, "context"), read_struct(call, "call")); });
}

plait_error* plait_invoke_async(plait_context* context, const plait_call* call, plait_fence wait,
                                plait_fence signal) {
  return guarded([&] {
    Call::invoke_async(usable<Context>(context, "context"), read_struct(call, "call"), wait,
                       signal);
  });
}
