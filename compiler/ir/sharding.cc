#include "compiler/ir/sharding.h"

#include <algorithm>

#include "base/error.h"

namespace plait::ir {

void check_sharding(const Sharding& sharding, int axes) {
  if (sharding.cuts.size() > kMostCuts) reject("is sharded in more than {} ways", kMostCuts);
  int64_t pieces = 1;
  for (const auto& [axis, shares, granule] : sharding.cuts) {
    if (axis && (*axis < 0 || *axis >= axes))
      reject("is sharded along axis {}, but has {} axes", *axis, axes);
    if (axis && std::ranges::count(sharding.cuts, axis, &Sharding::Cut::axis) > 1)
      reject("is sharded twice along axis {}", *axis);
    if (shares.empty() || std::ranges::min(shares) < 0 || std::ranges::max(shares) == 0 ||
        std::ranges::max(shares) > kMostShare) {
      reject("needs shares that are from 0 to {}, and not all 0", kMostShare);
    }
    if (granule < 1) reject("is sharded in steps of {}", granule);
    pieces *= std::ssize(shares);
    if (pieces > kMostPieces) reject("is sharded into more than {} pieces", kMostPieces);
  }
  if (pieces != sharding.devices.size())
    reject("is sharded into {} pieces, but on {} devices", pieces, sharding.devices.size());
  if (const int least = std::ranges::min(sharding.devices); least < 0)
    reject("is sharded on device {}", least);
}

}  // namespace plait::ir
