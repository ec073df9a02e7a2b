// The interpreter's part for the ops whose elements depend on an order: updates and sorts.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/element_stream.h"
#include "compiler/ir/program.h"

namespace plait::ir {

// Both give the result's bytes. `points` are the values of Op::points(), and errors start with
// `name`.

// Throws if it goes out of bounds, or if its parallel points are not independent.
std::vector<std::byte> interpret_update(const Op& op, std::span<const int64_t> points,
                                        const Leaves& leaves, const std::string& name);

// `count` is the result's last extent.
std::vector<std::byte> interpret_sort(const Op& op, std::span<const int64_t> points, int64_t count,
                                      const Leaves& leaves, const std::string& name);

}  // namespace plait::ir
