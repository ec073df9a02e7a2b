#include "compiler/codegen/llvm/narrow_products.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "compiler/codegen/llvm/arithmetic.h"

namespace plait::compiler {
namespace {

using llvm::Value;

// With the operands' bits seen as whatever the intrinsic takes.
Value* call_on_bits(llvm::IRBuilder<>& builder, llvm::Intrinsic::ID id,
                    std::vector<Value*> operands) {
  const llvm::FunctionType* type = llvm::Intrinsic::getType(builder.getContext(), id);
  for (unsigned i = 0; i < operands.size(); ++i)
    operands[i] = builder.CreateBitCast(operands[i], type->getParamType(i));
  return builder.CreateIntrinsic(id, {}, operands);
}

// The even bytes and then the odd ones, widened to 16 bits. pmaddubsw would need no widening, but
// it saturates.
Value* add_bytes_by_halves(llvm::IRBuilder<>& builder, const CpuTarget& target, Value* total,
                           Value* left, Value* right) {
  llvm::Type* shorts = llvm::FixedVectorType::get(builder.getInt16Ty(), 2 * lanes_of(total));
  const auto add_pairs = [&](Value* a, Value* b) -> Value* {
    // The product of a ui8 and an i8 fits an i16.
    if (target.has("neon")) {
      return builder.CreateIntrinsic(llvm::Intrinsic::aarch64_neon_saddlp,
                                     {total->getType(), shorts}, {builder.CreateMul(a, b)});
    }
    return call_on_bits(builder,
                        target.vector_bytes == 64   ? llvm::Intrinsic::x86_avx512_pmaddw_d_512
                        : target.vector_bytes == 32 ? llvm::Intrinsic::x86_avx2_pmadd_wd
                                                    : llvm::Intrinsic::x86_sse2_pmadd_wd,
                        {a, b});
  };
  left = builder.CreateBitCast(left, shorts);
  right = builder.CreateBitCast(right, shorts);
  Value* even_left = builder.CreateAnd(left, 0xff);
  Value* even_right = builder.CreateAShr(builder.CreateShl(right, 8), 8);
  total = builder.CreateAdd(total, add_pairs(even_left, even_right));
  Value* odd_left = builder.CreateLShr(left, 8);
  return builder.CreateAdd(total, add_pairs(odd_left, builder.CreateAShr(right, 8)));
}

// A bf16 is the high half of the f32 with its value. The order is that of vdpbf16ps.
Value* add_bf16_by_halves(llvm::IRBuilder<>& builder, Value* total, Value* left, Value* right) {
  llvm::Type* type = total->getType();
  for (const bool is_high : {true, false}) {
    const auto half = [&](Value* pairs) {
      return builder.CreateBitCast(
          is_high ? builder.CreateAnd(pairs, 0xffff0000) : builder.CreateShl(pairs, 16), type);
    };
    total =
        builder.CreateIntrinsic(type, llvm::Intrinsic::fmuladd, {half(left), half(right), total});
  }
  return total;
}

}  // namespace

bool converts_halves(const CpuTarget& target) { return target.has("f16c") || target.has("neon"); }

Value* emit_narrow_products(llvm::IRBuilder<>& builder, const CpuTarget& target, Value* total,
                            Value* left, Value* right) {
  if (total->getType()->isFPOrFPVectorTy()) {
    if (!target.multiplies_groups_of(ElementType::kBF16))
      return add_bf16_by_halves(builder, total, left, right);
    return call_on_bits(builder, llvm::Intrinsic::x86_avx512bf16_dpbf16ps_512,
                        {total, right, left});
  }
  if (!target.multiplies_groups_of(ElementType::kU8))
    return add_bytes_by_halves(builder, target, total, left, right);
  return call_on_bits(builder,
                      target.vector_bytes == 64 ? llvm::Intrinsic::x86_avx512_vpdpbusd_512
                                                : llvm::Intrinsic::x86_avx512_vpdpbusd_256,
                      {total, left, right});
}

}  // namespace plait::compiler
