// Translates a kernel to LLVM IR.
#pragma once

#include <llvm/IR/Module.h>

#include "compiler/codegen/machine_code.h"

namespace plait::compiler {

// `cpu` is null for a GPU.
llvm::Function* emit_kernel(llvm::Module& module, const NamedKernel& kernel, const CheckIds& checks,
                            const CpuTarget* cpu);

}  // namespace plait::compiler
