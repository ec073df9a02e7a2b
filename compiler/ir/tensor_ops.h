// The interpreter's part for single ops. Each function takes the values of the op's extents.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/element_stream.h"
#include "compiler/ir/program.h"

namespace plait::ir {

using ByteSink = std::function<void(std::span<const std::byte>)>;

// Pushes the elements into `sink`, in order and in pieces.
void interpret_compute(const Op& op, std::span<const int64_t> shape,
                       std::span<const int64_t> reduced, Leaves leaves, const ByteSink& sink);

// The next two give the result's bytes. `points` are the values of Op::points(), and errors start
// with `name`.

// Throws if it goes out of bounds, or if its parallel points are not independent.
std::vector<std::byte> interpret_update(const Op& op, std::span<const int64_t> points,
                                        const Leaves& leaves, const std::string& name);

// `count` is the result's last extent.
std::vector<std::byte> interpret_sort(const Op& op, std::span<const int64_t> points, int64_t count,
                                      const Leaves& leaves, const std::string& name);

}  // namespace plait::ir
