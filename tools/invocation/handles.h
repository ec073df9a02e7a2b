// The C++ wrapper's handles, with errors thrown as the rest of the project throws them.
#pragma once

#include <plait/plait.hpp>

#include "base/error.h"

namespace plait::tools {

using plait::Handle;

// Throws what a call returned, unless it succeeded.
inline void check(plait_error* result) try {
  plait::check(result);
} catch (const Exception& error) {
  throw Error(static_cast<ErrorCode>(error.code()), error.what());
}

// Calls a function of the C API whose last parameter receives a handle.
template <typename T, typename Function, typename... Arguments>
Handle<T> create(Function function, Arguments... arguments) {
  T* handle = nullptr;
  check(function(arguments..., &handle));
  return Handle<T>(handle);
}

}  // namespace plait::tools
