#include "compiler/import/compose/sharded.h"

#include "base/error.h"

namespace plait::compiler::compose {

Tensor sharded(const Tensor& x, ir::Sharding sharding) {
  for (ir::Sharding::Cut& cut : sharding.cuts) {
    if (cut.axis) cut.axis = x.axis(*cut.axis);
  }
  check_sharding(sharding, x.rank());
  Builder& builder = x.builder();
  const Origin origin = builder.origin();
  builder.set_origin({origin.source, origin.place});
  Tensor result = builder.add({.type = {x.element(), x.shape()},
                               .body = x(ir::variables_over(x.shape())),
                               .sharding = std::move(sharding)});
  builder.set_origin(origin);
  return result;
}

ir::Sharding::Cut even_cut(std::optional<int> axis, int64_t count) {
  if (count < 1 || count > ir::kMostPieces)
    reject("expected 1 to {} shards, got {}", ir::kMostPieces, count);
  return {axis, std::vector<int64_t>(count, 1)};
}

}  // namespace plait::compiler::compose
