#include "compiler/mesh/workload.h"

#include <algorithm>

#include "compiler/passes/sharding/distribution.h"
#include "compiler/schedule/footprint.h"

namespace plait::compiler {
namespace {

double share_left_by_fusion(const ir::Op& op, const Demand& demand) {
  if (demand.products > 0 || op.update || op.sort) return 1;
  return op.reduction ? 0.5 : 0.15;
}

}  // namespace

double OpLoad::seconds_on(const DeviceProfile& device, Portion portion) const {
  if (!demand) return 0;
  Demand part = *demand;
  for (double* work : {&part.products, &part.large_tiles, &part.small_tiles, &part.other})
    *work *= portion.work;
  // A piece of the data needs all of the weights.
  double weights = weight_bytes;
  for (double* moved : {&part.streamed, &part.bytes}) {
    const double of_weights = std::min(*moved, weights);
    weights -= of_weights;
    *moved = of_weights * portion.weights + (*moved - of_weights) * portion.work;
  }
  return unfused * part.seconds_on(device);
}

Workload::Workload(const ir::Function& function)
    : function(function),
      is_fixed(fixed_values(function)),
      returned(function.returned()),
      users(function.users()),
      operands(function.ops.size()),
      ops(function.ops.size()) {
  Sizes typical = Sizes::typical();
  Sizes budgeted(budgeted_extent);
  for (ir::ValueId value = 0; value < std::ssize(function.ops); ++value) {
    const ir::Op& op = function.ops[value];
    if (!op.is_tensor()) continue;
    OpLoad& load = ops[value];
    load.bytes = bounded_bytes(op.type, typical);
    load.held_bytes = bounded_bytes(op.type, budgeted);
    const std::vector<ir::ValueId> reads = op.operands();
    for (const ir::ValueId read : reads) {
      if (is_fixed[read]) load.weight_bytes += ops[read].held_bytes;
      if (!is_fixed[read]) operands[value].push_back(read);
    }
    if (is_fixed[value]) {
      // What is widened or repeated from smaller constants is stored as those.
      if (!reads.empty()) load.held_bytes = std::min(load.held_bytes, load.weight_bytes);
      load.weight_bytes = 0;
      continue;
    }
    for (const ir::Expr& read : op.loads()) {
      const bool is_larger = !load.weight || ops[read.id()].bytes > ops[load.weight.id()].bytes;
      if (is_fixed[read.id()] && is_larger) load.weight = read;
    }
    const bool is_view = op.kind == ir::OpKind::kCompute && op.body.is(ir::ScalarOp::kLoad);
    if (!op.runs_on_device() || is_view || op.member) continue;
    const ir::Dispatch alone = {
        .ops = {value}, .reads = reads, .writes = {value}, .work = ir::work_of(op)};
    load.unfused = share_left_by_fusion(op, load.demand.emplace(function, alone, typical));
  }
}

std::optional<int> Workload::weight_axis(const AxisUse& use) const {
  const ir::Expr& weight = ops[use.value].weight;
  for (int axis = 0; weight && axis < std::ssize(weight.operands()); ++axis) {
    if (axis_behind(function.ops[use.value], weight.operand(axis)) == use.axis) return axis;
  }
  return std::nullopt;
}

}  // namespace plait::compiler
