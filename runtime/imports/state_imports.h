// The imports through which bytecode uses the state. base/hal_abi.h says what each does.
#pragma once

#include "vm/native.h"

namespace plait::runtime {

void state_load(vm::NativeCall& call);
void state_store(vm::NativeCall& call);
void state_extend(vm::NativeCall& call);

}  // namespace plait::runtime
