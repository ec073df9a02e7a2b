#include "compiler/import/onnx/sharding_spec.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "compiler/import/compose/sharded.h"

namespace plait::compiler::onnx {
namespace {

// The axis may be several that a reshape has fused. Those after the last split one stay whole.
ir::Sharding::Cut cut_of_axis(const ShardingSpecProto::Axis& axis, const Tensor& tensor) {
  int64_t count = 1;
  int64_t granule = 1;
  for (const auto& [extent, shards] : axis.factors) {
    count *= std::ssize(compose::even_cut({}, shards).shares);
    if (count > ir::kMostPieces) break;
    const int64_t whole = std::clamp<int64_t>(extent.value_or(1), 1, INT32_MAX);
    granule = shards > 1 ? 1 : std::min<int64_t>(granule * whole, INT32_MAX);
  }
  ir::Sharding::Cut cut = compose::even_cut(tensor.axis(axis.axis), count);
  cut.granule = granule;
  return cut;
}

// The devices that hold each of so many shards.
std::vector<std::vector<int64_t>> holders_of(const ShardingSpecProto& spec, size_t shards) {
  std::vector<int64_t> entries = spec.devices;
  if (entries.empty()) {
    entries.resize(shards);
    std::iota(entries.begin(), entries.end(), 0);
  }
  if (shards > 1 && entries.size() != shards)
    reject("has {} shards, but {} devices or groups", shards, entries.size());
  std::vector<std::vector<int64_t>> holders(shards);
  for (size_t n = 0; n < entries.size(); ++n) {
    const auto group = spec.groups.find(entries[n]);
    const std::vector members =
        group == spec.groups.end() ? std::vector{entries[n]} : group->second;
    if (members.empty()) reject("the group {} is empty", entries[n]);
    for (const int64_t device : members) {
      if (device < 0 || device > INT32_MAX) reject("there is no device or group {}", device);
      holders[n % shards].push_back(device);
    }
  }
  return holders;
}

// The same pieces on the same devices, with the cut that steps furthest through the devices first.
// Specs that share a mesh then share a grid, which they need to propagate together.
ir::Sharding in_mesh_order(const ir::Sharding& given) {
  const size_t count = given.cuts.size();
  std::vector<size_t> strides(count, 1);
  for (size_t n = count; n-- > 1;) strides[n - 1] = strides[n] * given.cuts[n].shares.size();
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t n) { return std::pair(-given.devices[strides[n]], n); });
  ir::Sharding result;
  std::vector<size_t> pieces = {0};
  for (const size_t n : order) {
    const size_t extent = result.cuts.emplace_back(given.cuts[n]).shares.size();
    for (const size_t piece : std::exchange(pieces, {})) {
      for (size_t step = 0; step < extent; ++step) pieces.push_back(piece + step * strides[n]);
    }
  }
  for (const size_t piece : pieces) result.devices.push_back(given.devices[piece]);
  return result;
}

ir::Sharding sharding_from(const ShardingSpecProto& spec, const Tensor& tensor) {
  ir::Sharding sharding;
  size_t shards = 1;
  for (const ShardingSpecProto::Axis& axis : spec.axes) {
    ir::Sharding::Cut cut = cut_of_axis(axis, tensor);
    shards *= cut.shares.size();
    if (shards > ir::kMostPieces) reject("has more than {} shards", ir::kMostPieces);
    if (cut.shares.size() > 1) sharding.cuts.push_back(std::move(cut));
  }
  const std::vector<std::vector<int64_t>> holders = holders_of(spec, shards);
  size_t copies = 1;
  for (const std::vector<int64_t>& group : holders) copies = std::max(copies, group.size());
  if (copies > 1) sharding.cuts.push_back(compose::even_cut({}, static_cast<int64_t>(copies)));
  // A smaller group repeats its members, which costs nothing: equal pieces are made once.
  for (const std::vector<int64_t>& group : holders) {
    for (size_t n = 0; n < copies; ++n)
      sharding.devices.push_back(static_cast<int>(group[n % group.size()]));
  }
  return in_mesh_order(sharding);
}

}  // namespace

void check_sharding_specs(const NodeProto& node) {
  for (const ShardingSpecProto& spec : node.sharding_specs) {
    const auto is_among = [&](const Names& names) {
      return std::ranges::count(names, spec.tensor) > 0;
    };
    if (spec.tensor.empty() || !(is_among(node.inputs) || is_among(node.outputs)))
      reject("sharding_spec of {}: the node has no such input or output", quote(spec.tensor));
  }
}

void apply_sharding_spec(const NodeProto& node, std::string_view name,
                         std::optional<Value>& value) {
  const auto spec = std::ranges::find(node.sharding_specs, name, &ShardingSpecProto::tensor);
  if (spec == node.sharding_specs.end() || !value) return;
  try {
    if (!value->tensor) reject("only a tensor can be sharded");
    value->tensor = compose::sharded(*value->tensor, sharding_from(*spec, *value->tensor));
  } catch (const Error& error) {
    throw error.at("sharding_spec of " + quote(name));
  }
}

}  // namespace plait::compiler::onnx
