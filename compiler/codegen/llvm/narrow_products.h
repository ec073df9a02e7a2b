// The instructions of each CPU for numbers that are narrower than its lanes.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/codegen/cpu_target.h"

namespace plait::compiler {

// Whether it has an instruction that makes f32 of f16.
bool converts_halves(const CpuTarget& target);

// The new total of an AddProducts (see kernel.h). All three are whole vectors of the target.
llvm::Value* emit_narrow_products(llvm::IRBuilder<>& builder, const CpuTarget& target,
                                  llvm::Value* total, llvm::Value* left, llvm::Value* right);

}  // namespace plait::compiler
