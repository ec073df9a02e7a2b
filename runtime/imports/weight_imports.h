// The imports through which bytecode puts weights on devices. base/hal_abi.h says what each does.
#pragma once

#include "vm/native.h"

namespace plait::runtime {

void load_constant(vm::NativeCall& call);
void load_parameter(vm::NativeCall& call);
void share_derived(vm::NativeCall& call);

}  // namespace plait::runtime
