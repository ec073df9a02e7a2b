#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Makes each output the result of a dispatch, and no two the same, by copying those that are an
// input, a constant or a repeat. So no result shares memory with anything else that a caller holds.
// A consumed input may be returned as it is.
void separate_outputs(ir::Function& function);

}  // namespace plait::compiler
