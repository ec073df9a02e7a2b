// The instruction set. This one table drives the enum, the builder, the assembler, the
// disassembler, the verifier and the interpreter's dispatch.
#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>

namespace plait::vm {

// An instruction is a run of 32-bit words: its opcode, then a field for each letter of its layout.
//
//   I F R  An integer, float or reference register that it writes.
//   i f r  The same, read; or, if negative, entry ~word among the function's constants.
//   V v    A list of those, written or read: the counts of integers, floats and references, and
//          then the registers, grouped in that order.
//   l      A label: the distance in words from this instruction to another.
//   c m    The index of a function, or of an import.
//   g      The index of a global, of the same kind as the instruction's register.
//   s      The index of a string.
//
// X(enumerator, mnemonic, layout). Mnemonics may be shared where layouts differ. Modules store an
// opcode as its position here, so new ones go at the end.
// clang-format off
#define PLAIT_OPCODES(X)                                                                           \
  X(kMove,           "move",        "Ii")                                                          \
  X(kAdd,            "add",         "Iii")  /* wraps */                                            \
  X(kSub,            "sub",         "Iii")  /* wraps */                                            \
  X(kMul,            "mul",         "Iii")  /* wraps */                                            \
  X(kAddChecked,     "add.checked", "Iii")  /* fails on overflow */                                \
  X(kMulChecked,     "mul.checked", "Iii")  /* fails on overflow */                                \
  X(kDivFloor,       "div.floor",   "Iii")  /* all four fail on zero, and wrap on MIN / -1 */      \
  X(kModFloor,       "mod.floor",   "Iii")  /* has the sign of the divisor */                      \
  X(kDivTrunc,       "div.trunc",   "Iii")                                                         \
  X(kModTrunc,       "mod.trunc",   "Iii")  /* has the sign of the dividend */                     \
  X(kMin,            "min",         "Iii")                                                         \
  X(kMax,            "max",         "Iii")                                                         \
  X(kEqual,          "eq",          "Iii")  /* comparisons are signed, and give 0 or 1 */          \
  X(kNotEqual,       "ne",          "Iii")                                                         \
  X(kLess,           "lt",          "Iii")                                                         \
  X(kLessEqual,      "le",          "Iii")                                                         \
  X(kSelect,         "select",      "Iiii") /* a ? b : c */                                        \
  X(kAnd,            "and",         "Iii")                                                         \
  X(kOr,             "or",          "Iii")                                                         \
  X(kXor,            "xor",         "Iii")                                                         \
  X(kShiftLeft,      "shl",         "Iii")  /* shifts take their count modulo 64 */                \
  X(kShiftRight,     "shr",         "Iii")  /* arithmetic */                                       \
  X(kShiftRightZero, "shr.zero",    "Iii")  /* logical */                                          \
  X(kMoveFloat,      "move",        "Ff")                                                          \
  X(kAddFloat,       "add",         "Fff")                                                         \
  X(kSubFloat,       "sub",         "Fff")                                                         \
  X(kMulFloat,       "mul",         "Fff")                                                         \
  X(kDivFloat,       "div",         "Fff")                                                         \
  X(kEqualFloat,     "eq",          "Iff")  /* comparisons with NaN give 0 */                      \
  X(kLessFloat,      "lt",          "Iff")                                                         \
  X(kLessEqualFloat, "le",          "Iff")                                                         \
  X(kSelectFloat,    "select",      "Fiff")                                                        \
  X(kToFloat,        "convert",     "Fi")                                                          \
  X(kToInteger,      "convert",     "If")   /* truncates and saturates; NaN gives 0 */             \
  X(kMoveRef,        "move",        "Rr")   /* moving null drops a reference */                    \
  X(kEqualRef,       "eq",          "Irr")  /* the same object, or both null */                    \
  X(kSelectRef,      "select",      "Rirr")                                                        \
  X(kLoad,           "load",        "Ig")                                                          \
  X(kLoadFloat,      "load",        "Fg")                                                          \
  X(kLoadRef,        "load",        "Rg")                                                          \
  X(kStore,          "store",       "gi")                                                          \
  X(kStoreFloat,     "store",       "gf")                                                          \
  X(kStoreRef,       "store",       "gr")                                                          \
  X(kJump,           "jump",        "l")                                                           \
  X(kJumpEqual,      "jump.eq",     "iil")                                                         \
  X(kJumpNotEqual,   "jump.ne",     "iil")                                                         \
  X(kJumpLess,       "jump.lt",     "iil")                                                         \
  X(kJumpLessEqual,  "jump.le",     "iil")                                                         \
  X(kCall,           "call",        "Vcv")                                                         \
  X(kCallImport,     "call",        "Vmv")                                                         \
  X(kReturn,         "return",      "v")                                                           \
  X(kFail,           "fail",        "sv")   /* each {} in the message takes the next integer */    \
  X(kCheck,          "check",       "isv")  /* the same, if the first operand is 0 */                \
  X(kLoop,           "loop",        "Iiil") /* adds a to its result, and jumps if that is below b */
// clang-format on

enum class Opcode : uint8_t {
#define PLAIT_ENUMERATOR(enumerator, mnemonic, layout) enumerator,
  PLAIT_OPCODES(PLAIT_ENUMERATOR)
#undef PLAIT_ENUMERATOR
};

struct OpcodeInfo {
  std::string_view mnemonic;
  std::string_view layout;
};

inline constexpr OpcodeInfo kOpcodes[] = {
#define PLAIT_INFO(enumerator, mnemonic, layout) {mnemonic, layout},
    PLAIT_OPCODES(PLAIT_INFO)
#undef PLAIT_INFO
};

constexpr const OpcodeInfo& info_of(Opcode opcode) { return kOpcodes[static_cast<int>(opcode)]; }

constexpr bool is_written(char field) { return field >= 'A' && field <= 'Z'; }
constexpr bool is_list(char field) { return field == 'V' || field == 'v'; }

// Whether control can go on to the next instruction.
constexpr bool falls_through(Opcode opcode) {
  return opcode != Opcode::kJump && opcode != Opcode::kReturn && opcode != Opcode::kFail;
}

}  // namespace plait::vm
