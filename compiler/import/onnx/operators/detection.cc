// Operators on the boxes of an object detector.
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/regions.h"
#include "compiler/import/compose/suppression.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/operators/window_attributes.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

Tensor roi_align(const Node& node) {
  const Regions regions = {node.input(1),
                           node.input(2),
                           node.real("spatial_scale", 1),
                           {node.integer("output_height", 1), node.integer("output_width", 1)}};
  const RegionSampling sampling = {
      .samples = node.integer("sampling_ratio", 0),
      .from_edge = node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                                     {"half_pixel", "output_half_pixel"}) == 0,
      .combiner = node.choice<ir::Combiner>(
          "mode", {{"avg", ir::Combiner::kSum}, {"max", ir::Combiner::kMax}})};
  return align_regions(node.input(0), regions, sampling);
}

Tensor max_roi_pool(const Node& node) {
  const std::vector<int64_t> bins = list_of(node, "pooled_shape", 2, 0);
  const Results parts = split(node.input(1), 1, {1, 4});
  const Regions regions = {
      parts[1], squeeze(parts[0], {1}), node.real("spatial_scale", 1), {bins[0], bins[1]}};
  return max_pool_regions(node.input(0), regions);
}

Tensor non_max_suppression(const Node& node) {
  Builder& builder = node.builder();
  const Tensor boxes = widen(node.input(0));
  const Tensor scores = widen(node.input(1));
  const auto require = [&](const Expr& condition) {
    builder.require(condition, "boxes of shape {} do not fit scores of shape {}",
                    {boxes.shape(), scores.shape()});
  };
  require(ir::boolean(boxes.rank() == 3 && scores.rank() == 3));
  require(equal(boxes.extent(0), scores.extent(0)) & equal(boxes.extent(1), scores.extent(2)) &
          equal(boxes.extent(2), 4));
  const Tensor corners =
      builder.compute({scores.extent(0), 4, scores.extent(2)}, [&](const Index& i) {
        const Expr a = boxes({i[0], i[2], mod(i[1], 2)});
        const Expr b = boxes({i[0], i[2], mod(i[1], 2) + 2});
        const Expr is_low = less(i[1], 2);
        return node.flag("center_point_box") ? a + select(is_low, -b, b) * like(b, 0.5)
                                             : select(is_low, min(a, b), max(a, b));
      });
  // An empty tensor also stands for one that is left out.
  const auto is_given = [&](size_t position) {
    return node.optional_input(position) && ir::element_count(node.input(position).shape()) != 0;
  };
  Suppression how = {is_given(2) ? node.dimension(2) : 0, ir::number(boxes.element(), 0)};
  if (is_given(3)) how.overlap = cast(boxes.element(), node.input(3).item());
  if (is_given(4)) how.least_score = cast(scores.element(), node.input(4).item());
  return suppress_overlaps(corners, scores, how);
}

constexpr Operator kDetectionOperators[] = {
    {"RoiAlign", 10, roi_align},
    {"MaxRoiPool", 1, max_roi_pool},
    {"NonMaxSuppression", 10, non_max_suppression},
};

}  // namespace

std::span<const Operator> detection_operators() { return kDetectionOperators; }

}  // namespace plait::compiler::onnx
