// Moves elements between lanes, where that saves a gather, and handles masks.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>

namespace plait::compiler {

// In place. At `square` lie as many vectors of `row_type` as each has lanes.
void transpose_square(llvm::IRBuilder<>& builder, llvm::Type* row_type, llvm::Value* square);

// Reads a whole vector, under a mask unless that is null.
using VectorReader = std::function<llvm::Value*(llvm::Value* address, llvm::Value* mask)>;

// A vector of `type` with every `stride`th element from `first`, for the lanes of `mask`, or for
// all if that is null. It reads nothing before the first of those elements or after the last.
llvm::Value* read_strided(llvm::IRBuilder<>& builder, llvm::Type* type, llvm::Value* first,
                          int stride, llvm::Value* mask, const VectorReader& read);

// The same mask, but not as a constant. Where LLVM 22 sees that a truncating store has one active
// lane, it stores that lane at its full width, and so overwrites the next elements.
llvm::Value* opaque_mask(llvm::IRBuilder<>& builder, llvm::Value* mask);

}  // namespace plait::compiler
