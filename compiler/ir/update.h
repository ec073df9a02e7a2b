// What decides whether an update can write over its destination.
#pragma once

#include "compiler/ir/program.h"

namespace plait::ir {

// For Update::whole.
Expr whole_of(ValueId value, const TensorType& type);

// Whether an update loads elements of its destination that it may have replaced by then.
bool reads_what_it_replaces(const Op& update);

// Whether a function may write over the value of this op, once nothing else needs it.
inline bool is_writable(const Op& op) { return op.runs_on_device() || op.consumed; }

}  // namespace plait::ir
