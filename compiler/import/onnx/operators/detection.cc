// Operators on the boxes of an object detector.
#include "compiler/import/compose/regions.h"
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

constexpr Operator kDetectionOperators[] = {
    {"RoiAlign", 10, roi_align},
    {"MaxRoiPool", 1, max_roi_pool},
};

}  // namespace

std::span<const Operator> detection_operators() { return kDetectionOperators; }

}  // namespace plait::compiler::onnx
