// Decides which updates write over their destination, and which get a copy of it.
#pragma once

#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

enum class Copying : uint8_t { kWhereNeeded, kAlways };

// Afterwards every update can be done in place. Its destination is writable, is not returned, and
// is read only by earlier ops, or by the update where it has not yet written. Readers move up to
// make that so, and where they cannot, the update gets a copy. Later passes keep that order.
void order_writes(ir::Function& function, Copying copying = Copying::kWhereNeeded);

// For each input of a straight-line function, whether being consumed saves it a copy.
std::vector<bool> inputs_worth_consuming(const ir::Function& function);

}  // namespace plait::compiler
