// One function of a module, with its devices bound and its inputs read, ready to be called.
#pragma once

#include <chrono>

#include "base/atomic_file.h"
#include "runtime/trace/recording.h"
#include "tools/invocation/handles.h"
#include "tools/invocation/interruption.h"
#include "tools/invocation/invocation_flags.h"
#include "tools/values/value_writer.h"

namespace plait::tools {

// Uses nothing of the runtime but its C API.
class Invocation {
 public:
  struct Report {
    std::string text;
    int exit_status = kExitSuccess;
  };

  // Reports whatever is wrong with the flags, short of input shapes, which call() checks.
  explicit Invocation(const InvocationFlags& flags);
  // In its place, on the ranks after the first: does their part until rank 0 has finished.
  static void serve(const InvocationFlags& flags);
  // After a call that was cut short, it also makes the process skip its exit handlers.
  ~Invocation();

  // Moves on to the next of the flags' calls, in the same context, unless this was the last. The
  // outputs of this one appear first, so that the next can read them.
  bool advance();

  std::string_view function_name() const { return function_->name; }
  // That field of each device that was bound.
  std::vector<std::string> devices(const char* plait_device_info::* field) const;
  int64_t peak_bytes(size_t device) const {
    return plait_context_peak_bytes(context_.get(), device);
  }
  // Such as "x=4x2xf32". The outputs are those of the last call.
  std::vector<std::string> input_types() const;
  std::vector<std::string> output_types() const;
  // A line for each logical device whose kind or card was left to the runtime to choose.
  std::string describe_choices_of_device() const;
  // Flags that would repeat the inputs that were made up.
  const std::vector<std::string>& choices() const { return choices_; }

  // Blocks until the results are computed, and keeps them until the next call. Does not allocate.
  void call();

  // These are for timing. Unless call() took long, Ctrl-C is noticed only between calls, which
  // saves each the cost of being cancellable.
  void repeat();
  // A fenced call that signals `done`, and whose results are dropped.
  void start(plait_timepoint done);
  void await(plait_timepoint done);

  // Once, after a call: its dispatches, results and verdict, as the flags ask. With neither
  // --output nor --expected_output, results are shown if `show_by_default`. The dispatches of all
  // calls come with the last.
  Report report(bool show_by_default);
  // After that: has the trace and the profile cover the calls to come, up to a limit, instead.
  void record_later_calls();
  // Once, after those: writes the two, and gives what --profile shows.
  std::string report_timing();
  // Makes all output files appear, and `other` with them. It comes last, so that no error leaves
  // one behind.
  void commit_outputs(AtomicFile* other = nullptr);

  // How long it took to load the modules and make their context.
  std::chrono::duration<double, std::milli> load_time() const { return load_time_; }

 private:
  struct Unprepared {};
  Invocation(const InvocationFlags& flags, Unprepared /*tag*/) : flags_(flags) {}

  void load_modules();
  const CallFlags& call_flags() const { return flags_.calls[call_]; }
  const plait_function_info* find_function(const std::string& name) const;
  void bind_devices();
  void read_values();
  void check_output_paths() const;
  void release_results();
  plait_call prepare_call(plait_cancel_token* token);
  void invoke(plait_cancel_token* token);
  // Throws what a call ended with, unless it succeeded.
  void conclude(plait_error* result);

  const InvocationFlags& flags_;
  Interruption interruption_;
  std::chrono::duration<double, std::milli> load_time_{};
  plait_cancel_token* timing_token_ = nullptr;
  bool cut_short_ = false;  // A call timed out or was cancelled.
  std::vector<Handle<plait_module>> modules_;
  size_t call_ = 0;
  const plait_function_info* function_ = nullptr;
  Parameters output_parameters_;
  std::vector<std::string> choices_;
  std::vector<std::optional<HostTensor>> expected_;
  std::optional<ValueWriter> writer_;

  std::optional<AtomicFile> trace_file_;
  std::optional<AtomicFile> profile_file_;
  std::optional<Recording> first_call_;  // Empty once later calls are recorded instead.
  Recorder recorder_;
  Handle<plait_context> context_;
  std::vector<Handle<plait_tensor>> input_handles_;
  std::vector<plait_tensor*> inputs_;
  std::vector<plait_tensor*> results_;  // Owned.
};

}  // namespace plait::tools
