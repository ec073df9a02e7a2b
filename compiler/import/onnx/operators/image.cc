// Operators that pool, resize or rearrange the spatial axes.
#include <algorithm>

#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/grid_sample.h"
#include "compiler/import/compose/reductions.h"
#include "compiler/import/compose/resample.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/operators/window_attributes.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

// A row-major position in `x`, with the spatial axes column-major instead.
Expr column_major(const Tensor& x, const Expr& position) {
  Shape shape = x.shape();
  Index index = ir::unflatten_index(shape, position);
  std::reverse(shape.begin() + 2, shape.end());
  std::reverse(index.begin() + 2, index.end());
  return ir::flatten_index(shape, index);
}

Results max_pool(const Node& node) {
  const Tensor& x = node.input(0);
  const Window window = pool_window(node);
  const Tensor peaks = pool(x, window, ir::Combiner::kMax);
  if (!node.has_output(1)) return {peaks};
  const Tensor positions = positions_of_peaks(x, window, peaks);
  if (!node.flag("storage_order")) return {peaks, positions};
  return {peaks, map(positions, [&](const Expr& position) { return column_major(x, position); })};
}

Tensor average_pool_node(const Node& node) {
  return average_pool(node.input(0), pool_window(node), node.flag("count_include_pad"));
}

Tensor lp_pool(const Node& node) {
  const double p = static_cast<double>(node.integer("p", 2));
  const Tensor powers =
      map(widen(node.input(0)), [&](const Expr& x) { return pow(abs(x), like(x, p)); });
  return map(pool(powers, pool_window(node), ir::Combiner::kSum), [&](const Expr& total) {
    return cast(node.input(0).element(), pow(total, like(total, 1 / p)));
  });
}

Axes spatial_axes(const Node& node) {
  return axes_between(node.input(0).axis(1) + 1, node.input(0).rank());
}

Tensor global_average_pool(const Node& node) {
  return unsqueeze(mean(node.input(0), spatial_axes(node)), spatial_axes(node));
}

Tensor global_max_pool(const Node& node) {
  return unsqueeze(reduce(node.input(0), spatial_axes(node), ir::Combiner::kMax),
                   spatial_axes(node));
}

Tensor global_lp_pool(const Node& node) {
  return unsqueeze(norm(node.input(0), spatial_axes(node), node.integer("p", 2)),
                   spatial_axes(node));
}

int64_t block_size(const Node& node) {
  const Tensor& x = node.input(0);
  node.builder().require(equal(x.rank(), 4), "expected rank 4, got {}", {x.shape()});
  const int64_t size = node.integer("blocksize");
  if (size < 1 || size > INT32_MAX) reject("blocksize is {}", size);
  return size;
}

bool channels_are_innermost(const Node& node) { return node.choice("mode", {"DCR", "CRD"}) == 0; }

Tensor depth_to_space(const Node& node) {
  const int64_t b = block_size(node);
  const Shape& s = node.input(0).shape();
  const Expr channels = floor_div(s[1], b * b);
  const Tensor blocks = channels_are_innermost(node)
                            ? transpose(reshape(node.input(0), {s[0], b, b, channels, s[2], s[3]}),
                                        {0, 3, 4, 1, 5, 2})
                            : transpose(reshape(node.input(0), {s[0], channels, b, b, s[2], s[3]}),
                                        {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {s[0], channels, s[2] * b, s[3] * b});
}

Tensor space_to_depth(const Node& node) {
  const int64_t b = block_size(node);
  const Shape& s = node.input(0).shape();
  const Expr rows = floor_div(s[2], b);
  const Expr columns = floor_div(s[3], b);
  const Tensor blocks = reshape(node.input(0), {s[0], s[1], rows, b, columns, b});
  const Axes order = channels_are_innermost(node) ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4};
  return reshape(transpose(blocks, order), {s[0], s[1] * b * b, rows, columns});
}

Expr as_f32(const Expr& value) { return cast(ElementType::kF32, value); }

// Opsets 11 and 12 pass an empty tensor for an input that is left out.
std::vector<Expr> elements_if_given(const Node& node, size_t position) {
  return node.optional_input(position) ? node.elements(position) : std::vector<Expr>();
}

Expr extent_below(const Tensor& x, const Expr& real) {
  const Expr extent = x.builder().read(real);
  return is_unchecked(extent) ? checked_shape(x.builder(), {extent})[0] : max(extent, 0);
}

std::vector<ResampledAxis> axes_by_scales(const Tensor& x, const Axes& axes, Exprs scales) {
  if (scales.size() != axes.size())
    reject("expected {} scales, got {}", axes.size(), scales.size());
  std::vector<ResampledAxis> targets;
  for (size_t n = 0; n < axes.size(); ++n) {
    const Expr scale = as_f32(scales[n]);
    x.builder().require(less(like(scale, 0), scale), "scales must be positive");
    targets.push_back({axes[n], extent_below(x, as_f32(x.extent(axes[n])) * scale), scale});
  }
  return targets;
}

std::vector<ResampledAxis> axes_by_sizes(const Node& node, const Axes& axes, Exprs sizes) {
  if (sizes.size() != axes.size()) reject("expected {} sizes, got {}", axes.size(), sizes.size());
  const Tensor& x = node.input(0);
  const auto pick = node.choice<Expr (*)(const Expr&, const Expr&)>(
      "keep_aspect_ratio_policy",
      {{"stretch", nullptr}, {"not_larger", ir::min}, {"not_smaller", ir::max}});
  std::vector<ResampledAxis> targets;
  Expr shared;
  for (size_t n = 0; n < axes.size(); ++n) {
    const Expr scale = as_f32(sizes[n]) / as_f32(x.extent(axes[n]));
    targets.push_back({axes[n], sizes[n], scale});
    shared = shared && pick ? pick(shared, scale) : scale;
  }
  if (!pick) return targets;
  for (ResampledAxis& target : targets) {
    const Expr exact = as_f32(x.extent(target.axis)) * shared;
    target = {target.axis, extent_below(x, exact + like(exact, 0.5)), shared};
  }
  return targets;
}

Filter filter_of(const Node& node) {
  return node.choice<Filter>("mode", {{"nearest", Filter::kNearest},
                                      {"linear", Filter::kLinear},
                                      {"cubic", Filter::kCubic},
                                      {"bilinear", Filter::kLinear},
                                      {"bicubic", Filter::kCubic}});
}

// Also the first Resize.
Tensor upsample(const Node& node) {
  const Tensor& x = node.input(0);
  std::vector<Expr> scales = elements_if_given(node, 1);
  for (const double scale : node.reals("scales")) {
    scales.push_back(ir::number(ElementType::kF32, scale));
  }
  // These opsets leave the rounding open. This is what ONNX Runtime does.
  return resample(x, axes_by_scales(x, axes_between(0, x.rank()), scales),
                  {filter_of(node), Alignment::kOrigins, Rounding::kUpIfShrinking});
}

Sampling sampling_of(const Node& node) {
  return {
      .filter = filter_of(node),
      .alignment = node.choice<Alignment>("coordinate_transformation_mode",
                                          {{"half_pixel", Alignment::kCentres},
                                           {"pytorch_half_pixel", Alignment::kCentresUnlessOne},
                                           {"half_pixel_symmetric", Alignment::kCentresSymmetric},
                                           {"tf_half_pixel_for_nn", Alignment::kCentresToOrigins},
                                           {"align_corners", Alignment::kCorners},
                                           {"asymmetric", Alignment::kOrigins},
                                           {"tf_crop_and_resize", Alignment::kCrop}}),
      .rounding =
          node.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::kHalfDown},
                                                 {"round_prefer_ceil", Rounding::kHalfUp},
                                                 {"floor", Rounding::kDown},
                                                 {"ceil", Rounding::kUp}}),
      .cubic_coefficient = node.real("cubic_coeff_a", -0.75),
      .antialias = node.flag("antialias"),
      .excludes_outside = node.flag("exclude_outside"),
      .outside_value = node.real("extrapolation_value", 0),
  };
}

Tensor resize(const Node& node) {
  const Tensor& x = node.input(0);
  const Sampling sampling = sampling_of(node);
  const Axes axes = node.has("axes") ? node.integers("axes") : axes_between(0, x.rank());
  mark_axes(axes, x.rank());
  const Shape sizes = node.optional_input(3) ? node.extents(3) : Shape();
  std::vector<ResampledAxis> targets = sizes.empty()
                                           ? axes_by_scales(x, axes, elements_if_given(node, 2))
                                           : axes_by_sizes(node, axes, sizes);
  if (sampling.alignment == Alignment::kCrop) {
    const std::vector<Expr> region = node.elements(1);
    if (region.size() != 2 * axes.size()) {
      reject("expected {} values in roi, got {}", 2 * axes.size(), region.size());
    }
    for (size_t n = 0; n < axes.size(); ++n) {
      targets[n].start = as_f32(region[n]);
      targets[n].end = as_f32(region[axes.size() + n]);
    }
  }
  return resample(x, targets, sampling);
}

Tensor grid_sample_node(const Node& node) {
  const auto border = node.choice<std::optional<Border>>(
      "padding_mode",
      {{"zeros", std::nullopt}, {"border", Border::kEdge}, {"reflection", Border::kReflect}});
  return grid_sample(node.input(0), node.input(1),
                     node.has("mode") ? filter_of(node) : Filter::kLinear, border,
                     node.flag("align_corners"));
}

Tensor affine_grid_node(const Node& node) {
  const Shape size = node.extents(1);
  if (size.size() < 3)
    reject("expected a batch, channels and spatial extents, got {} values", size.size());
  return affine_grid(node.input(0), {size.begin() + 2, size.end()}, node.flag("align_corners"));
}

Tensor col2im(const Node& node) {
  return overlap_add(node.input(0), node.extents(1), window_of(node, node.extents(2)));
}

constexpr Operator kImageOperators[] = {
    {"MaxPool", 1, max_pool},
    {"AveragePool", 1, average_pool_node},
    {"LpPool", 2, lp_pool},
    {"GlobalMaxPool", 1, global_max_pool},
    {"GlobalAveragePool", 1, global_average_pool},
    {"GlobalLpPool", 2, global_lp_pool},
    {"DepthToSpace", 1, depth_to_space},
    {"SpaceToDepth", 1, space_to_depth},
    {"Col2Im", 18, col2im},
    {"Upsample", 7, upsample},
    {"Resize", 10, upsample},
    {"Resize", 11, resize},
    {"GridSample", 16, grid_sample_node},
    {"AffineGrid", 20, affine_grid_node},
};

}  // namespace

std::span<const Operator> image_operators() { return kImageOperators; }

}  // namespace plait::compiler::onnx
