// Pooling regions of [batch, channels, height, width] into [region, channels, rows, columns].
#pragma once

#include <array>

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

struct Regions {
  // [region, 4]: left, top, right and bottom, which times `scale` are positions in the image.
  Tensor corners;
  // [region]: a position in the batch. One that is out of range fails the call.
  Tensor images;
  double scale = 1;
  // How many rows and columns of bins each is cut into.
  std::array<int64_t, 2> bins;
};

struct RegionSampling {
  // In each bin, along each axis. With 0 there is about one for each pixel, and the host waits to
  // learn how many that is at most.
  int64_t samples = 0;
  // Whether position 0 is the edge of the first pixel. Otherwise it is its centre, and a region is
  // at least one pixel across.
  bool from_edge = true;
  // kSum averages the samples. kMax gives the greatest weighted pixel of any.
  ir::Combiner combiner = ir::Combiner::kSum;
};

// Mask R-CNN's RoIAlign, which samples each bin by linear interpolation.
Tensor align_regions(const Tensor& x, const Regions& regions, const RegionSampling& sampling);

// Fast R-CNN's RoIPool: the greatest of the whole pixels that a bin touches, or 0 without any.
Tensor max_pool_regions(const Tensor& x, const Regions& regions);

}  // namespace plait::compiler::compose
