// A chain is a value, its root, and the updates that write over it one after another.
#pragma once

#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

// Each vector has an entry for each value.
struct Chains {
  // Throws unless every update can be done in place, as after the pass "order-writes".
  explicit Chains(const ir::Function& function);

  std::vector<ir::ValueId> root;
  // The update that writes over it, or -1.
  std::vector<ir::ValueId> next;
  // For a root: whether its chain is returned or changes device. Its memory may then outlive the
  // call, or be written by a device that does not own it, and so cannot be in an arena.
  std::vector<bool> escapes;
};

// Whether `op` writes over a tensor that the caller has handed over. If it is also returned, as
// state is, that tensor stays on the op's device from call to call.
bool updates_callers_tensor(const ir::Function& function, const ir::Op& op);

}  // namespace plait::compiler
