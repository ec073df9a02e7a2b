#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// Of each square matrix in the last two axes, by Gaussian elimination with partial pivoting.
Tensor determinant(const Tensor& x);

}  // namespace plait::compiler::compose
