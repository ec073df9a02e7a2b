// Resizing a tensor by interpolation, one axis after another.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

enum class Filter : uint8_t { kNearest, kLinear, kCubic };

// Where in the input, of extent N, position i of the result lies.
enum class Alignment : uint8_t {
  kCentres,           // (i + 1/2) / scale - 1/2
  kCentresUnlessOne,  // The same, but 0 if the result has one element.
  kCentresSymmetric,  // The same, with what rounding took off the extent shared between both ends.
  kCentresToOrigins,  // (i + 1/2) / scale
  kCorners,           // The first and the last elements coincide.
  kOrigins,           // i / scale
  kCrop,              // The first and the last elements lie at start * (N - 1) and end * (N - 1).
};

enum class Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp, kUpIfShrinking };

struct Sampling {
  Filter filter = Filter::kNearest;
  Alignment alignment = Alignment::kCentres;
  Rounding rounding = Rounding::kHalfDown;  // For kNearest.
  double cubic_coefficient = -0.75;
  // Widens the filter by the factor by which an axis shrinks.
  bool antialias = false;
  // Gives no weight to taps outside the input. Otherwise they repeat its edge.
  bool excludes_outside = false;
  // For kCrop: the result wherever it lies outside the input.
  double outside_value = 0;
};

struct ResampledAxis {
  int64_t axis = 0;
  Expr extent;
  // These are f32, without variables.
  Expr scale;
  Expr start = ir::number(ElementType::kF32, 0);
  Expr end = ir::number(ElementType::kF32, 1);
};

// What a linear or a cubic filter gives to an element at `distance`, which is not negative.
Expr filter_weight(const Sampling& sampling, const Expr& distance);

Tensor resample(const Tensor& x, std::span<const ResampledAxis> axes, const Sampling& sampling);

}  // namespace plait::compiler::compose
