// The operations of scalar expressions. This table drives the enum, the text form and type checks.
#pragma once

#include <cstdint>
#include <string_view>

namespace plait::ir {

// Which operand types an operation takes, and what it gives.
enum class Typing : uint8_t {
  kSpecial,  // Has a constructor of its own in expr.h.
  kAny,      // Operands and result share one type.
  kNumber,   // The same, but not i1.
  kFloat,    // The same, floats only.
  kInteger,  // The same, integers only.
  kBits,     // The same, integers and i1.
  kIndex,    // The same, i64 only.
  kCompare,  // Operands share one type, and the result is i1.
  kChoice,   // An i1, then two operands of the result's type.
};

inline constexpr int kVariadic = -1;

// Every operation is total: integers wrap, and nothing traps. Sums and products of i64 are kept as
// polynomials, and so may have more than two operands.
//
// X(enumerator, name, operands, typing)
// clang-format off
#define PLAIT_SCALAR_OPS(X)                                                                        \
  X(kConstant,    "constant",  0,         kSpecial)                                                \
  X(kSymbol,      "symbol",    0,         kSpecial) /* a dimension that each call supplies */      \
  X(kVariable,    "variable",  1,         kSpecial) /* an index below its operand */               \
  X(kLoad,        "load",      kVariadic, kSpecial) /* always in bounds, if it is evaluated */     \
  X(kAccumulator, "acc",       0,         kSpecial) /* the result of the op's reduction */         \
  X(kCurrent,     "current",   kVariadic, kSpecial) /* an element of an update's result, so far */ \
  X(kFail,        "fail",      0,         kSpecial) /* fails the call, and gives zero */           \
  X(kCast,        "cast",      1,         kSpecial) /* to integers: truncates and saturates */     \
  X(kBitcast,     "bitcast",   1,         kSpecial)                                                \
  X(kNegate,      "neg",       1,         kNumber)                                                 \
  X(kAbs,         "abs",       1,         kNumber)                                                 \
  X(kFloor,       "floor",     1,         kFloat)                                                  \
  X(kCeil,        "ceil",      1,         kFloat)                                                  \
  X(kRound,       "round",     1,         kFloat)   /* halves go to even */                        \
  X(kSqrt,        "sqrt",      1,         kFloat)                                                  \
  X(kExp,         "exp",       1,         kFloat)                                                  \
  X(kLog,         "log",       1,         kFloat)                                                  \
  X(kTanh,        "tanh",      1,         kFloat)                                                  \
  X(kErf,         "erf",       1,         kFloat)                                                  \
  X(kSin,        "sin",       1,         kFloat)                                                   \
  X(kCos,        "cos",       1,         kFloat)                                                   \
  X(kAtan,       "atan",      1,         kFloat)                                                   \
  X(kPow,         "pow",       2,         kFloat)                                                  \
  X(kAdd,         "add",       2,         kNumber)                                                 \
  X(kSub,         "sub",       2,         kNumber)                                                 \
  X(kMul,         "mul",       2,         kNumber)                                                 \
  X(kDiv,         "div",       2,         kNumber)  /* integers truncate, and x / 0 is 0 */        \
  X(kRem,         "rem",       2,         kInteger) /* has the dividend's sign; x rem 0 is 0 */    \
  X(kFma,         "fma",       3,         kFloat)   /* a * b + c, rounded once or twice */         \
  X(kMin,         "min",       2,         kAny)     /* NaN wins */                                 \
  X(kMax,         "max",       2,         kAny)                                                    \
  X(kFloorDiv,    "floordiv",  2,         kIndex)   /* unspecified unless the divisor is */        \
  X(kMod,         "mod",       2,         kIndex)   /* positive */                                 \
  X(kBroadcast,   "broadcast", kVariadic, kIndex)   /* the first extent that is not 1, or 1; */    \
                                                    /* all those that are not 1 must be equal */   \
  X(kNot,         "not",       1,         kBits)                                                   \
  X(kAnd,         "and",       2,         kBits)                                                   \
  X(kOr,          "or",        2,         kBits)                                                   \
  X(kXor,         "xor",       2,         kBits)                                                   \
  X(kShiftLeft,   "shl",       2,         kInteger) /* counts are taken modulo the width */        \
  X(kShiftRight,  "shr",       2,         kInteger) /* keeps the sign of a signed type */          \
  X(kEqual,       "eq",        2,         kCompare) /* comparisons with NaN are false */           \
  X(kLess,        "lt",        2,         kCompare)                                                \
  X(kLessEqual,   "le",        2,         kCompare)                                                \
  X(kSelect,      "select",    3,         kChoice)  /* may evaluate both sides */                  \
  X(kIf,          "if",        3,         kChoice)  /* evaluates only the chosen side */           \
  /* Only in kernels; see codegen/kernel.h. */                                                     \
  X(kLocal,       "local",     0,         kSpecial)                                                \
  X(kAddress,     "address",   1,         kSpecial)
// clang-format on

enum class ScalarOp : uint8_t {
#define PLAIT_ENUMERATOR(enumerator, name, operands, typing) enumerator,
  PLAIT_SCALAR_OPS(PLAIT_ENUMERATOR)
#undef PLAIT_ENUMERATOR
};

struct ScalarOpInfo {
  ScalarOp op;
  std::string_view name;
  int operands;
  Typing typing;
};

inline constexpr ScalarOpInfo kScalarOps[] = {
#define PLAIT_INFO(enumerator, name, operands, typing) \
  {ScalarOp::enumerator, name, operands, Typing::typing},
    PLAIT_SCALAR_OPS(PLAIT_INFO)
#undef PLAIT_INFO
};

constexpr const ScalarOpInfo& info_of(ScalarOp op) { return kScalarOps[static_cast<int>(op)]; }

}  // namespace plait::ir
