// Relates the axes of a load to those of its op, so that a split of one can be carried to the
// other.
#pragma once

#include <optional>

#include "compiler/ir/expr.h"

namespace plait::compiler {

// How an index follows the variable that moves it furthest: offset + variable * times // over.
struct Pace {
  int variable = 0;
  ir::Expr times = 1;
  ir::Expr over = 1;
  ir::Expr offset = 0;
};

// Nothing if no variable moves it steadily.
std::optional<Pace> pace_of(const ir::Expr& index);

}  // namespace plait::compiler
