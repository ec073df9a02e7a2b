#include "compiler/codegen/llvm/shuffles.h"

#include <llvm/IR/InlineAsm.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace plait::compiler {
namespace {

int lanes_in(llvm::Type* vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector)->getNumElements());
}

}  // namespace

// Each step exchanges one bit of the row's number with the same bit of the lane's.
void transpose_square(llvm::IRBuilder<>& builder, llvm::Type* row_type, llvm::Value* square) {
  const int side = lanes_in(row_type);
  const llvm::Align alignment(row_type->getScalarSizeInBits() / 8);
  const auto address = [&](int row) { return builder.CreateConstGEP1_64(row_type, square, row); };
  std::vector<llvm::Value*> rows;
  for (int row = 0; row < side; ++row)
    rows.push_back(builder.CreateAlignedLoad(row_type, address(row), alignment));
  for (int bit = 1; bit < side; bit *= 2) {
    std::vector<int> low;
    std::vector<int> high;
    for (int lane = 0; lane < side; ++lane) {
      const int source = (lane & bit) != 0 ? side : 0;
      low.push_back(source + (lane & ~bit));
      high.push_back(source + (lane | bit));
    }
    for (int row = 0; row < side; ++row) {
      if ((row & bit) != 0) continue;
      llvm::Value* first = rows[row];
      rows[row] = builder.CreateShuffleVector(first, rows[row + bit], low);
      rows[row + bit] = builder.CreateShuffleVector(first, rows[row + bit], high);
    }
  }
  for (int row = 0; row < side; ++row)
    builder.CreateAlignedStore(rows[row], address(row), alignment);
}

llvm::Value* read_strided(llvm::IRBuilder<>& builder, llvm::Type* type, llvm::Value* first,
                          int stride, llvm::Value* mask, const VectorReader& read) {
  const int lanes = lanes_in(type);
  const int span = (lanes - 1) * stride + 1;
  llvm::Value* result = nullptr;
  for (int begin = 0; begin < span; begin += lanes) {
    const int offset = std::min(begin, span - lanes);
    // Which lane wants each element, and where each lane finds its own. `lanes` stands for none.
    std::vector<int> readers(lanes, lanes);
    std::vector<int> sources(lanes);
    std::iota(sources.begin(), sources.end(), 0);
    for (int lane = 0; lane < lanes; ++lane) {
      const int place = lane * stride - offset;
      if (place < 0 || place >= lanes) continue;
      readers[place] = lane;
      sources[lane] = lanes + place;
    }
    llvm::Value* part =
        read(builder.CreateConstGEP1_64(type->getScalarType(), first, offset),
             mask ? builder.CreateShuffleVector(mask, llvm::Constant::getNullValue(mask->getType()),
                                                readers)
                  : nullptr);
    result = builder.CreateShuffleVector(result ? result : part, part, sources);
  }
  return result;
}

llvm::Value* opaque_mask(llvm::IRBuilder<>& builder, llvm::Value* mask) {
  llvm::Type* word = builder.getInt64Ty();
  llvm::Type* bits = builder.getIntNTy(lanes_in(mask->getType()));
  llvm::InlineAsm* nothing = llvm::InlineAsm::get(llvm::FunctionType::get(word, {word}, false), "",
                                                  "=r,0", /*hasSideEffects=*/false);
  llvm::CallInst* same =
      builder.CreateCall(nothing, builder.CreateZExt(builder.CreateBitCast(mask, bits), word));
  same->setDoesNotAccessMemory();
  return builder.CreateBitCast(builder.CreateTrunc(same, bits), mask->getType());
}

}  // namespace plait::compiler
