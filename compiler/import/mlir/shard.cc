// The annotations of the `shard` dialect. A grid's points are the logical devices, in row-major
// order.
#include <algorithm>
#include <numeric>

#include "compiler/import/compose/sharded.h"
#include "compiler/import/mlir/translator.h"

namespace plait::compiler::mlir {
namespace {

// One extent may be left open, and then takes the devices that remain.
std::vector<int64_t> extents_of_grid(const Operation& grid, int64_t devices) {
  std::vector<int64_t> extents = integers_of(grid, "shape");
  if (std::ranges::count(extents, kDynamic) > 1)
    fail(ErrorCode::kUnsupported, "at most one extent of its grid may be dynamic");
  int64_t points = 1;
  for (const int64_t extent : extents) {
    if (extent == kDynamic) continue;
    if (extent < 1 || extent > ir::kMostPieces / points)
      reject("its grid must have 1 to {} devices", ir::kMostPieces);
    points *= extent;
  }
  std::ranges::replace(extents, kDynamic, std::max<int64_t>(devices / points, 1));
  return extents;
}

// Takes the cut's bounds off the front of `offsets`.
void take_offsets(std::span<const int64_t>& offsets, ir::Sharding::Cut& cut) {
  const size_t count = cut.shares.size();
  if (offsets.size() <= count) reject("its sharded_dims_offsets are too few");
  int64_t divisor = 0;
  for (size_t n = 0; n < count; ++n) {
    if (offsets[n] < 0 || offsets[n + 1] < offsets[n])
      reject("its sharded_dims_offsets must be static, and must not fall");
    cut.shares[n] = offsets[n + 1] - offsets[n];
    divisor = std::gcd(divisor, cut.shares[n]);
  }
  for (int64_t& share : cut.shares) share /= std::max<int64_t>(divisor, 1);
  offsets = offsets.subspan(count + 1);
}

ir::Sharding sharding_on_grid(const Operation& op, const std::vector<int64_t>& extents) {
  struct Dimension {
    std::vector<size_t> grid_axes;
    ir::Sharding::Cut cut;
  };
  const std::vector<int64_t> all_offsets = integers_of(op, "static_sharded_dims_offsets");
  std::span<const int64_t> offsets = all_offsets;
  // In the grid's order, so that all shardings on one grid line up, and can propagate together.
  std::map<size_t, Dimension> dimensions;
  std::vector<bool> is_used(extents.size());
  const std::vector<Attribute>& splits = attribute_of(op, "split_axes").items;
  for (int axis = 0; axis < std::ssize(splits); ++axis) {
    std::vector<size_t> grid_axes;
    int64_t count = 1;
    for (const Attribute& item : splits[axis].items) {
      if (item.number < 0 || item.number >= std::ssize(extents) || is_used[item.number])
        reject("its grid has no axis {} to split along", item.number);
      is_used[grid_axes.emplace_back(item.number)] = true;
      count *= extents[item.number];
    }
    if (grid_axes.empty()) continue;
    ir::Sharding::Cut cut = compose::even_cut(axis, count);
    if (!all_offsets.empty()) take_offsets(offsets, cut);
    dimensions[grid_axes[0]] = {grid_axes, std::move(cut)};
  }
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (!is_used[axis]) dimensions[axis] = {{axis}, compose::even_cut({}, extents[axis])};
  }

  ir::Sharding sharding = {.devices = {0}};
  for (const auto& [first, dimension] : dimensions) {
    sharding.cuts.push_back(dimension.cut);
    for (const size_t axis : dimension.grid_axes) {
      int64_t stride = 1;
      for (const int64_t extent : std::span(extents).subspan(axis + 1)) stride *= extent;
      std::vector<int> finer;
      for (const int device : sharding.devices) {
        for (int64_t n = 0; n < extents[axis]; ++n)
          finer.push_back(static_cast<int>(device + n * stride));
      }
      sharding.devices = std::move(finer);
    }
  }
  return sharding;
}

}  // namespace

void add_shard_rules(Rules& rules) {
  rules["shard.shard"] = [](Translator& t, const Operation& op) -> Results {
    if (!t.shardings.contains(op.operands[1]))
      fail(ErrorCode::kUnsupported, "its sharding must come straight from shard.sharding");
    const Operation& sharding = *t.shardings.at(op.operands[1]);
    const std::vector<int64_t> extents =
        extents_of_grid(t.source.symbol(sharding, "grid"), t.source.device_count());
    return {compose::sharded(t.tensor(op.operands[0]), sharding_on_grid(sharding, extents))};
  };
}

}  // namespace plait::compiler::mlir
