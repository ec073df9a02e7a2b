// The HAL, as functions that bytecode imports. base/hal_abi.h says what each does.
#pragma once

#include <span>

#include "vm/native.h"

namespace plait::runtime {

// An invocation that calls these must have been started with a HalHost as its host.
std::span<const vm::NativeFunction> hal_imports();

}  // namespace plait::runtime
