// Convolution and pooling: a window that slides over the spatial axes of [batch, channels,
// spatial...]. Padding is an op of its own, so that no load of the reduction needs a guard.
#pragma once

#include "compiler/import/compose/views.h"

namespace plait::compiler::compose {

enum class Padding : uint8_t {
  kGiven,
  // As much as gives ceil(extent / stride) positions. An odd element goes after, or before.
  kSameUpper,
  kSameLower,
};

struct WindowAxis {
  Expr size;
  int64_t stride = 1;
  int64_t dilation = 1;
  Margins margins;  // For Padding::kGiven.

  // From its first element to its last.
  Expr span() const { return (size - 1) * dilation + 1; }
};

struct Window {
  std::vector<WindowAxis> axes;
  Padding padding = Padding::kGiven;
  // Whether the last position may reach past the padding, as long as it starts before that.
  bool overhangs = false;
  // Whether it may have no position at all.
  bool may_be_empty = false;
};

// Splits `total` in two as `padding` says. An odd element goes before unless that is kSameUpper.
Margins split_margin(const Expr& total, Padding padding);

// Weights are [output channels, input channels / groups, window...].
Tensor convolve(const Tensor& x, const Tensor& weights, const Window& window, int64_t groups);

// The same for ui8 samples and i8 weights, in i32, with `padding` around the samples.
Tensor convolve_bytes(const Tensor& x, const Tensor& weights, const Window& window, int64_t groups,
                      const Expr& padding);

// The adjoint of convolve. Weights are [input channels, output channels / groups, window...]. The
// window's margins are cropped from the result, and negative ones add zeros.
Tensor convolve_transposed(const Tensor& x, const Tensor& weights, const Window& window,
                           int64_t groups);

// Like convolve, with each tap moved by `offsets` and read by linear interpolation. Those are
// [batch, offset group * tap * spatial axis, positions...], and `gains` lack the spatial axis.
Tensor convolve_deformed(const Tensor& x, const Tensor& weights, const Tensor& offsets,
                         const Tensor* gains, const Window& window, int64_t groups,
                         int64_t offset_groups);

// Adds up `patches`, which are [batch, channel * tap, position], where the window takes them from
// in an image of `extents`.
Tensor overlap_add(const Tensor& patches, const Shape& extents, const Window& window);

// Padding takes no part.
Tensor pool(const Tensor& x, const Window& window, ir::Combiner combiner);
Tensor average_pool(const Tensor& x, const Window& window, bool counts_padding);
// For each element of `peaks`, which is the max pool of `x`, where it first occurs in its window,
// as a row-major position in `x`.
Tensor positions_of_peaks(const Tensor& x, const Window& window, const Tensor& peaks);

}  // namespace plait::compiler::compose
