// The imports through which bytecode does collectives. base/hal_abi.h says what each does.
#pragma once

#include "vm/native.h"

namespace plait::runtime {

void open_group(vm::NativeCall& call);
void do_collective(vm::NativeCall& call);

}  // namespace plait::runtime
