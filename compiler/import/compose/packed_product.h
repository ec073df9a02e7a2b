// A matrix product whose weights are a few bits each, and are never expanded in memory.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// Each row of these is a column of the matrix, whose elements are (step - zero point) * scale.
struct PackedMatrix {
  int width = 4;       // Of a step, in bits: 2, 4 or 8.
  int64_t block = 32;  // The steps that share a scale. They fill whole 32-bit words.
  Tensor steps;        // ui8 [columns, blocks * block * width / 8], packed as `unpack` reads it.
  Tensor scales;       // [columns, blocks]
  // Floats shaped like the scales, or ui8 packed like the steps. The default is mid-range.
  std::optional<Tensor> zero_points;
};

// The last axis of `x` may end within the last block. The result is f32.
Tensor packed_product(const Tensor& x, const PackedMatrix& matrix);

}  // namespace plait::compiler::compose
