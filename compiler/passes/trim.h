#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Shrinks each computed value to the part that its readers use, where that is clearly less than the
// whole. So a classifier's last layer runs for the one token that it reads, and what feeds a crop
// or a strided slice skips the rest. An op that may fail stays whole, so that it fails all the
// same.
void trim(ir::Function& function);

}  // namespace plait::compiler
