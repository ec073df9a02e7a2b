// Keeps memory busy while a kernel works on tensors that no cache can hold.
//
// A kernel that goes over its rows several times reads memory only the first time. The later passes
// therefore fetch the rows that follow, each in proportion to its length. Results go past the
// caches, which saves reading each line before it is overwritten. Neither changes what is computed.
#pragma once

#include "compiler/codegen/choices.h"
#include "compiler/codegen/lowered.h"

namespace plait::compiler {

// For a CPU kernel. One that calls routines is left as it is: those fetch ahead for themselves.
void stream_large_tensors(const ir::Function& function, LoweredKernel& lowered, Choices& choices);

}  // namespace plait::compiler
