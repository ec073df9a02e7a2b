#pragma once

#include "compiler/ir/program.h"

namespace plait::compiler {

// Brings each attention into the form of codegen/attention.h, however it was spelled. Reshapes
// between its steps go. The division by the total, and whatever zeroes a whole row, come after the
// product with the values. Constant factors of queries and keys come after theirs. A cheap mask is
// computed where it is used, and not stored for each query and key. The result is laid out as its
// reader goes through it.
//
// This changes how results are rounded. Needs a function that is fused, and has no dispatches.
void normalise_attention(ir::Function& function);

}  // namespace plait::compiler
