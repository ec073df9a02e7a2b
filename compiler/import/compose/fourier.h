// The discrete Fourier transform. A signal's last axis holds a real part, and may also hold an
// imaginary one.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// cos(2 pi numerator / denominator), which is exact at every quarter turn.
Expr cosine_of_turns(ElementType type, const Expr& numerator, const Expr& denominator);

struct Fourier {
  // Of the whole signal, which is cut to it or padded with zeros.
  Expr length;
  bool inverse = false;
  // The signal is real, and its spectrum has only the first length / 2 + 1 frequencies.
  bool one_sided = false;
};

// The work is a few matrix products. For each signal, it grows as n log n if the length is a static
// product of small primes, and otherwise as n^(4/3).
Tensor fourier_transform(const Tensor& x, int axis, const Fourier& how);

}  // namespace plait::compiler::compose
