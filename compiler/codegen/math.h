// Expands exp, log, tanh, erf, sin, cos, atan and pow into arithmetic, so that they vectorise, need
// no library, and agree across devices.
//
// In f32 each is within a relative 5e-7 of the exact result, and in f64 within 1e-14, for arguments
// of any size; f64 pow loses a further factor of |log(result)|. Whole powers are exact if the type
// holds them. f32 tanh and erf are within 4e-8 where they are within 1e-3 of ±1. Results below
// twice the least normal number may be zero.
#pragma once

#include "compiler/ir/expr.h"

namespace plait::compiler {

// Takes no 16-bit floats.
ir::Expr expand_math(const ir::Expr& expr);

}  // namespace plait::compiler
