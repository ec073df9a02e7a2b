// Passes what the HAL observes to the application's callbacks, and records it for a trace.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>

#include "hal/observer.h"
#include "plait/plait.h"
#include "runtime/job/relay.h"
#include "runtime/program.h"
#include "runtime/trace/recording.h"

namespace plait::runtime {

// The origin of an operation is the address of its Step in one of `programs`, or null.
class Reporter final : public hal::Observer {
 public:
  // `relay` may be null.
  Reporter(std::span<const Ref<Program>> programs, const plait_context_options& options,
           Ref<Relay> relay);

  void record(const hal::Activity& activity) noexcept override;
  void conclude(const hal::Summary& summary) noexcept override;

  // These also take the work of other ranks.
  void publish(const plait_dispatch_info& dispatch) noexcept;
  void publish(const plait_operation_info& operation) noexcept;

  bool traces() const { return trace_limit_ > 0; }
  // Forgets what has been recorded. Nothing is before the first time.
  void restart_trace() noexcept { recorder_.start(trace_limit_); }
  // Gives what has been recorded of `context`, and restarts even if that throws.
  Recording take_trace(const plait_context& context);

 private:
  // A copy of what is reported of a Step, as work may outlast its module.
  struct Notes {
    int64_t index = -1;
    std::string label;
    int64_t predicted_ns = 0;
    std::map<std::string, int64_t, std::less<>> predicted_ns_by_label;
  };

  void take_notes(const schema::SignatureT& function);
  const Notes& notes_on(const void* origin) const;

  const decltype(plait_context_options::on_dispatch) on_dispatch_;
  const decltype(plait_context_options::on_operation) on_operation_;
  void* const user_data_;
  const int64_t trace_limit_;
  const Ref<Relay> relay_;
  Recorder recorder_;
  std::unordered_map<const void*, Notes> notes_ = {{nullptr, Notes()}};
};

}  // namespace plait::runtime
