#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

enum class Order : uint8_t { kAscending, kDescending };

// The i64 positions along `axis` of the first `count` elements in that order, which is a dimension.
// Equal elements keep their order. NaN is the greatest, and the two zeros are equal.
Tensor sorted_positions(const Tensor& x, int64_t axis, const Expr& count,
                        Order order = Order::kAscending);

}  // namespace plait::compiler::compose
