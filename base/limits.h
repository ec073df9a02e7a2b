// The stated limits, each far above what real programs need. Input past one is refused before the
// work that it would cause. docs/limits.md has the table, and tests/limits a test for each.
//
// Include this from source files only, so that a change here rebuilds little.
#pragma once

#include <cstdint>

namespace plait::limits {

// Sizes.

// Of a tensor or an op, reduced ones included.
inline constexpr int kAxes = 24;
// Of a static shape. Low enough that sizes in bytes, and sums of many of those, cannot overflow.
inline constexpr int64_t kElements = int64_t{1} << 48;
// How many symbols a dimension may multiply. More, of 2 or over, would be past kElements.
inline constexpr int kDegree = 48;
// Of a constant that the compiler makes from a short description, such as a sparse tensor.
inline constexpr int64_t kGeneratedBytes = int64_t{1} << 32;
// Of an ONNX model, with each function counted wherever it is called.
inline constexpr int64_t kNodes = 1 << 19;
// Of a function, as it is imported. Only building them shows that there are more, which takes about
// 2 KiB for each, and must fit in 2 GiB.
inline constexpr int64_t kOps = 1 << 19;
// Of the body of one MLIR kernel, with its calls inlined and its loops unrolled.
inline constexpr int64_t kMlirKernelOps = 1 << 16;
inline constexpr int64_t kNpyHeaderBytes = 1 << 16;

// Nesting. Code may recurse this deep, on a stack of kStackBytes.

inline constexpr int64_t kStackBytes = 8 << 20;
// Graphs within graphs, and functions within functions.
inline constexpr int kOnnxNesting = 64;
inline constexpr int kMlirBrackets = 1000;
// Regions within regions, and calls within a kernel.
inline constexpr int kMlirNesting = 200;
// Parentheses, brackets and prefix operators in the IR's text.
inline constexpr int kTextNesting = 200;
// The longest path through an expression, be it a dimension or the body of an op.
inline constexpr int kExpressionDepth = 1000;
inline constexpr int kJsonNesting = 32;
inline constexpr int kFlagFileNesting = 8;

// Calls.

inline constexpr int kInterpretedCallDepth = 1000;
inline constexpr int64_t kCallDepth = 100'000;
// The registers of all the frames of one call.
inline constexpr int64_t kCallStackBytes = 128 << 20;
// Of one context.
inline constexpr int64_t kCallsInFlight = 1 << 17;

}  // namespace plait::limits
