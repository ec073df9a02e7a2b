// The C API's opaque types. Each is a base of the class that stands behind it, so a handle and its
// object convert with static_cast.
#pragma once

#include <string_view>

#include "base/error.h"
#include "hal/fork.h"
#include "plait/plait.h"

struct plait_module : plait::hal::ProcessMark {};
struct plait_parameters : plait::hal::ProcessMark {};
struct plait_context : plait::hal::ProcessMark {};
struct plait_tensor : plait::hal::ProcessMark {};
struct plait_semaphore : plait::hal::ProcessMark {};
struct plait_cuda_stream : plait::hal::ProcessMark {};
struct plait_cancel_token : plait::hal::ProcessMark {};
struct plait_host_call : plait::hal::ProcessMark {};

namespace plait::runtime {

// The object behind a handle of a kind that does not survive a fork.
template <typename Class, typename Handle>
Class& usable(Handle* handle, std::string_view name) {
  if (handle == nullptr) reject("{} is NULL", name);
  if (handle->is_inherited()) {
    fail(ErrorCode::kUnsupported, "the {} was made before this process was forked; make another",
         name);
  }
  return static_cast<Class&>(*handle);
}

}  // namespace plait::runtime
