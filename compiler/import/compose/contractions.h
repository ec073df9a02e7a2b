// Sums of products. Each becomes ops whose term is a product of two loads and whose body is the
// bare sum, which is the form that code generation has tuned schedules for.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// NumPy's: leading axes broadcast, and a vector counts as a row on the left or a column on the
// right.
Tensor matmul(const Tensor& a, const Tensor& b);

// The same for ui8 times i8, in i32.
Tensor matmul_of_bytes(const Tensor& a, const Tensor& b);

// NumPy's. Operands are contracted two at a time, from the left.
Tensor einsum(std::string_view equation, std::span<const Tensor> operands);

}  // namespace plait::compiler::compose
