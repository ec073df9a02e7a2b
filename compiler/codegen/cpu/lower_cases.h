// The innermost code of a nest whose short axes are written out.
#pragma once

#include "compiler/codegen/kernel_builder.h"
#include "compiler/codegen/nest.h"

namespace plait::compiler {

// Stores the body of an expanded nest for each of its cases, and computes only once what several of
// them share. `vector_axis` may be missing; otherwise this is within `lanes` of it.
void store_cases(KernelBuilder& builder, const Nest& nest, const ir::Expr& vector_axis, int lanes);

}  // namespace plait::compiler
