// How a front end asks for a tensor to be held in pieces.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// A copy of `x` that has the sharding, and no pin. Negative axes count from the end. Other readers
// of `x` are free to split it in other ways, and a copy of a constant is still a constant.
Tensor sharded(const Tensor& x, ir::Sharding sharding);

// A cut into `count` equal pieces. Throws unless a sharding can have that many.
ir::Sharding::Cut even_cut(std::optional<int> axis, int64_t count);

}  // namespace plait::compiler::compose
