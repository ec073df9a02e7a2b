// What --trace and plait_context_write_trace write.
#pragma once

#include <string>

#include "runtime/trace/recording.h"

namespace plait {

// Chrome's JSON trace format, which Perfetto reads. A device is a process, and a queue a thread.
std::string format_trace(const Recording& recording);

}  // namespace plait
