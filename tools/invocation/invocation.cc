#include "tools/invocation/invocation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/device_spec.h"
#include "base/text.h"
#include "runtime/trace/trace.h"
#include "tools/command_line/output_paths.h"
#include "tools/invocation/arguments.h"
#include "tools/invocation/dispatch_log.h"
#include "tools/invocation/time_profile.h"
#include "tools/values/tensor_text.h"

namespace plait::tools {
namespace {

std::vector<std::string> types_of(std::span<plait_tensor* const> tensors,
                                  const plait_tensor_info* const* infos) {
  std::vector<std::string> types;
  for (plait_tensor* tensor : tensors) {
    types.push_back(printable(infos[types.size()]->name) + "=" + type_of(*tensor).to_string());
  }
  return types;
}

// For what fails before the ranks have joined. After that, the runtime says which it was.
Error on_this_rank(const Error& error, const InvocationFlags& flags) {
  return flags.is_one_of_several ? error.at(fmt::format("rank {}", flags.rank)) : error;
}

// A call's own timeout comes first, since it says more. This catches a rank that stalls between
// calls, and rank 0 itself.
int64_t rank_timeout_ns(int64_t timeout_ns) {
  constexpr int64_t kMarginNs = 1'000'000'000;
  return timeout_ns == 0 ? 0 : std::min(timeout_ns, INT64_MAX - kMarginNs) + kMarginNs;
}

void exit_at_once() {
  std::fflush(nullptr);
  std::_Exit(kExitError);
}

}  // namespace

Invocation::Invocation(const InvocationFlags& flags) : flags_(flags) {
  const auto start = std::chrono::steady_clock::now();
  load_modules();
  for (const CallFlags& call : flags.calls) find_function(call.function);
  if (!flags.trace.empty()) trace_file_.emplace(flags.trace);
  if (!flags.profile_out.empty()) profile_file_.emplace(flags.profile_out);
  bind_devices();
  load_time_ = std::chrono::steady_clock::now() - start;
  read_values();
}

void Invocation::serve(const InvocationFlags& flags) {
  Invocation invocation(flags, Unprepared());
  invocation.load_modules();
  invocation.bind_devices();
  plait_error* const failure = plait_context_serve(invocation.context_.get());
  invocation.cut_short_ = failure != nullptr;  // Its calls may still be stopping.
  check(failure);
}

void Invocation::load_modules() try {
  for (const std::string& path : flags_.modules) {
    const plait_module_options options = {.struct_size = sizeof options,
                                          .path = path.c_str(),
                                          .verify_weights = flags_.verify_weights ? 1 : 0};
    modules_.push_back(create<plait_module>(plait_module_load, &options));
  }
} catch (const Error& error) {
  throw on_this_rank(error, flags_);
}

Invocation::~Invocation() {
  release_results();
  if (!cut_short_) return;
  // A GPU may still be at the work. Releasing the context would wait for it, and the destructors of
  // its driver's library must not run under it.
  if (std::atexit(exit_at_once) == 0) std::ignore = context_.release();
}

const plait_function_info* Invocation::find_function(const std::string& name) const {
  const plait_module* owner = modules_.back().get();
  for (const Handle<plait_module>& module : modules_) {
    const plait_module_info& info = *plait_module_describe(module.get());
    for (const plait_function_info* function : std::span(info.functions, info.function_count)) {
      if (function->name == name) owner = module.get();
    }
  }
  const plait_function_info* function = nullptr;
  check(plait_module_find_function(owner, name.empty() ? nullptr : name.c_str(), &function));
  return function;
}

bool Invocation::advance() {
  if (call_ + 1 == flags_.calls.size()) return false;
  writer_->commit();
  ++call_;
  read_values();
  return true;
}

void Invocation::bind_devices() {
  std::vector<plait_module*> modules;
  for (const Handle<plait_module>& module : modules_) modules.push_back(module.get());
  std::vector<const char*> specs;
  for (const std::string& spec : flags_.devices) specs.push_back(spec.c_str());
  std::vector<Handle<plait_parameters>> owners;
  std::vector<plait_parameters*> files;
  for (const auto& [scope, path] : flags_.parameter_files) {
    const plait_parameters_options source = {sizeof source, scope.c_str(), path.c_str()};
    try {
      files.push_back(
          owners.emplace_back(create<plait_parameters>(plait_parameters_load, &source)).get());
    } catch (const Error& error) {
      throw on_this_rank(error, flags_);
    }
  }
  const bool records = flags_.rank == 0 && (flags_.print_dispatches || flags_.wants_timing());
  const plait_context_options options = {
      .struct_size = sizeof options,
      .device_count = specs.size(),
      .device_specs = specs.data(),
      .on_dispatch = records ? Recorder::on_dispatch : nullptr,
      .user_data = &recorder_,
      .parameter_file_count = files.size(),
      .parameter_files = files.data(),
      .on_operation = records ? Recorder::on_operation : nullptr,
      .dependency_count = modules.size() - 1,
      .dependencies = modules.data(),
      .seed = static_cast<uint64_t>(flags_.reading.seed),
      .ranks = flags_.is_one_of_several ? PLAIT_MPI_WORLD : PLAIT_ONE_PROCESS,
      .rank_timeout_ns = rank_timeout_ns(flags_.timeout_ns),
      .cancel_token = interruption_.token()};
  context_ = create<plait_context>(plait_context_create, modules.back(), &options);
  recorder_.start();  // Only now, to leave out the work that prepares weights.
}

void Invocation::read_values() {
  release_results();
  inputs_.clear();
  input_handles_.clear();
  function_ = find_function(call_flags().function);
  ValueReader reader(options_for(*function_, flags_.reading));
  const Parameters parameters = parameters_of("input", {function_->inputs, function_->input_count});
  for (const HostTensor& input : reader.read_inputs(parameters, call_flags().inputs)) {
    inputs_.push_back(input_handles_.emplace_back(wrap(input)).get());
  }
  choices_ = reader.choices();
  output_parameters_ = parameters_of("output", {function_->outputs, function_->output_count});
  expected_ = reader.read_expected(output_parameters_, call_flags().expected_outputs);
  writer_.emplace(output_parameters_, call_flags().outputs);
  check_output_paths();
  results_.resize(function_->output_count);
}

// A result may replace the file that an input came from, as in a loop.
void Invocation::check_output_paths() const {
  std::vector<std::string> outputs = writer_->paths();
  for (const std::string& report : {flags_.trace, flags_.profile_out, flags_.benchmark_out}) {
    for (const std::string& other : outputs) refuse_to_replace(report, other, "the other output");
    outputs.push_back(report);
  }
  for (const std::string& output : outputs) {
    for (const std::string& path : flags_.modules) refuse_to_replace(output, path, "the module");
    for (const ScopedPath& file : flags_.parameter_files) {
      refuse_to_replace(output, file.path, "the parameters in");
    }
  }
}

std::vector<std::string> Invocation::devices(const char* plait_device_info::* field) const {
  std::vector<std::string> texts;
  while (const plait_device_info* device = plait_context_device(context_.get(), texts.size())) {
    texts.emplace_back(device->*field);
  }
  return texts;
}

std::vector<std::string> Invocation::input_types() const {
  return types_of(inputs_, function_->inputs);
}

std::vector<std::string> Invocation::output_types() const {
  return types_of(results_, function_->outputs);
}

std::string Invocation::describe_choices_of_device() const {
  const plait_module_info& module = *plait_module_describe(modules_.back().get());
  std::string text;
  for (size_t i = 0; i < module.device_count; ++i) {
    const DeviceSpec asked =
        DeviceSpec::parse(flags_.devices.empty() ? module.device_specs[i] : flags_.devices[i]);
    if (asked.kinds.size() == 1 && (asked.index || asked.kinds[0] == "cpu")) continue;
    const plait_device_info& bound = *plait_context_device(context_.get(), i);
    text += fmt::format("Bound {} to {} ({})\n", printable(bound.name), bound.spec,
                        printable(bound.description));
  }
  return text;
}

void Invocation::release_results() {
  for (plait_tensor*& result : results_) plait_tensor_release(std::exchange(result, nullptr));
}

plait_call Invocation::prepare_call(plait_cancel_token* token) {
  release_results();
  return {.struct_size = sizeof(plait_call),
          .function = function_,
          .input_count = inputs_.size(),
          .inputs = inputs_.data(),
          .output_count = results_.size(),
          .outputs = results_.data(),
          .timeout_ns = flags_.timeout_ns,
          .cancel_token = token};
}

void Invocation::conclude(plait_error* result) {
  const plait_code code = plait_error_code(result);
  cut_short_ |= code == PLAIT_DEADLINE_EXCEEDED || code == PLAIT_CANCELLED;
  check(result);
}

void Invocation::invoke(plait_cancel_token* token) {
  const plait_call call = prepare_call(token);
  conclude(plait_invoke(context_.get(), &call));
}

void Invocation::call() {
  constexpr std::chrono::milliseconds kLongCall(5);
  const auto start = std::chrono::steady_clock::now();
  invoke(interruption_.token());
  if (std::chrono::steady_clock::now() - start > kLongCall) timing_token_ = interruption_.token();
}

void Invocation::repeat() {
  interruption_.poll();
  invoke(timing_token_);
}

void Invocation::start(plait_timepoint done) {
  const plait_call call = prepare_call(timing_token_);
  check(plait_invoke_async(context_.get(), &call, {}, {1, &done}));
  release_results();
}

void Invocation::await(plait_timepoint done) {
  conclude(plait_fence_wait({1, &done}, PLAIT_FOREVER));
  interruption_.poll();
}

void Invocation::record_later_calls() {
  constexpr int64_t kMostEvents = 50'000;
  first_call_.reset();
  if (flags_.wants_timing()) recorder_.start(kMostEvents);
}

std::string Invocation::report_timing() {
  const Recording recording = first_call_ ? *first_call_ : recorder_.stop(context_.get());
  const TimeProfile profile(recording);
  if (trace_file_) trace_file_->append(format_trace(recording));
  if (profile_file_) profile_file_->append(profile.json());
  return flags_.profile ? profile.table() : "";
}

void Invocation::commit_outputs(AtomicFile* other) {
  interruption_.poll();
  writer_->commit(
      {trace_file_ ? &*trace_file_ : nullptr, profile_file_ ? &*profile_file_ : nullptr, other});
}

Invocation::Report Invocation::report(bool show_by_default) {
  const bool show_all =
      show_by_default && call_flags().outputs.empty() && call_flags().expected_outputs.empty();
  if (call_ + 1 == flags_.calls.size()) first_call_ = recorder_.stop(context_.get());
  std::string text =
      flags_.print_dispatches && first_call_ ? describe_dispatches(*first_call_) : "";
  std::string failures;
  size_t compared = 0;
  for (size_t i = 0; i < results_.size(); ++i) {
    const HostTensor result = read_tensor(*results_[i]);
    writer_->write(i, result);
    if (show_all || writer_->prints(i)) {
      text += fmt::format("result[{}]: {}\n", i,
                          format_tensor(result, flags_.output_max_element_count));
    }
    if (!expected_[i]) continue;
    ++compared;
    if (const auto difference = describe_difference(result, *expected_[i], flags_.tolerances)) {
      failures += fmt::format("[FAILED] {}: {}\n", output_parameters_.label(i), *difference);
    }
  }
  if (!failures.empty()) return {text + failures, kExitMismatch};
  if (call_flags().expected_outputs.empty()) return {text};
  if (compared == results_.size()) {
    return {text + "[SUCCESS] all function outputs matched their expected values.\n"};
  }
  return {text + fmt::format("[SUCCESS] {} of {} outputs matched; the rest were not compared.\n",
                             compared, results_.size())};
}

}  // namespace plait::tools
