// Lets an instruction take its first operand from the one before, which saves a trip through
// memory.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "vm/opcodes.h"

namespace plait::vm {

// These have a second opcode, which exists only in the interpreter: they are numbered on from the
// last real one, in this order. The arithmetic ones among them leave their result behind.
// A chained `loop` passes the result before it on to the instruction that it jumps to.
// The arithmetic ones have a third opcode, numbered on again, which also does such a `loop`.
// clang-format off
#define PLAIT_ARITHMETIC_OPCODES(X) \
  X(kAdd) X(kSub) X(kMul) X(kAnd) X(kOr) X(kXor) X(kShiftLeft) X(kShiftRight) X(kShiftRightZero)
#define PLAIT_CHAINED_OPCODES(X) \
  PLAIT_ARITHMETIC_OPCODES(X) X(kJumpEqual) X(kJumpNotEqual) X(kJumpLess) X(kJumpLessEqual) X(kLoop)
// clang-format on

// For each opcode its second one, or 0.
inline constexpr auto kSecondOpcodes = [] {
  std::array<uint8_t, std::size(kOpcodes)> second = {};
  uint8_t next = std::size(kOpcodes);
#define PLAIT_NUMBER(enumerator) second[static_cast<int>(Opcode::enumerator)] = next++;
  PLAIT_CHAINED_OPCODES(PLAIT_NUMBER)
#undef PLAIT_NUMBER
  return second;
}();

// Verified code, with the second opcode wherever the first operand is sure to be that result.
std::vector<int32_t> chain_results(std::span<const int32_t> code);

}  // namespace plait::vm
