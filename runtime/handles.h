// The C API's opaque types. Each is an empty base of the class that stands behind it, so a handle
// and its object convert with static_cast.
#pragma once

#include "plait/plait.h"

struct plait_module {};
struct plait_parameters {};
struct plait_context {};
struct plait_tensor {};
struct plait_semaphore {};
struct plait_cancel_token {};
struct plait_host_call {};
