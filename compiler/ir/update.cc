#include "compiler/ir/update.h"

#include <algorithm>

namespace plait::ir {

Expr whole_of(ValueId value, const TensorType& type) {
  return load(type.element, value, std::vector<Expr>(type.shape.size(), 0));
}

bool reads_what_it_replaces(const Op& update) {
  const Update& how = *update.update;
  const auto reads = [&](const Expr& expr, bool may_read_target) {
    return std::ranges::any_of(collect(expr, ScalarOp::kLoad), [&](const Expr& load) {
      return load.id() == how.destination() && !(may_read_target && load.operands() == how.indices);
    });
  };
  // Without serial axes, an element is written once, after its new value is known.
  return reads(update.body, how.serial.empty()) || reads(how.condition, false) ||
         std::ranges::any_of(how.indices, [&](const Expr& index) { return reads(index, false); });
}

}  // namespace plait::ir
