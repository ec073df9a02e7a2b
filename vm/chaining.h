// Lets an instruction take its first operand from the one before, which saves a trip through
// memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plait::vm {

// These have a second opcode, which exists only in the interpreter: they are numbered on from the
// last real one, in this order. The arithmetic ones among them leave their result behind.
// clang-format off
#define PLAIT_CHAINED_OPCODES(X)                                                            \
  X(kAdd) X(kSub) X(kMul) X(kAnd) X(kOr) X(kXor) X(kShiftLeft) X(kShiftRight) X(kShiftRightZero) \
  X(kJumpEqual) X(kJumpNotEqual) X(kJumpLess) X(kJumpLessEqual)
// clang-format on

// Verified code, with the second opcode wherever the first operand is sure to be that result.
std::vector<int32_t> chain_results(std::span<const int32_t> code);

}  // namespace plait::vm
