// How a dispatch is cut up, as plain data, and the cost models that choose it for a CPU. Every
// choice gives the right result at every shape; typical dimensions only make it a fast one.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/cpu_target.h"
#include "compiler/codegen/nest.h"

namespace plait::compiler {

struct VectorSchedule {
  // One of the nest's axes or reduced axes; or none, for scalar code.
  ir::Expr variable;
  int lanes = 1;
  // Vectors that are combined independently, to hide the latency of a reduction.
  int unroll = 1;
  // Where the vectors run along an axis, another one that is taken `rows` at a time, since the
  // vectors that the term loads are the same all along it. Or none.
  ir::Expr row;
  int rows = 1;

  std::string to_string() const;
};

VectorSchedule schedule_vectors(const Nest& nest, const CpuTarget& target);

// Sets the schedule's `row` and `rows`, if the nest has such an axis.
void schedule_rows(VectorSchedule& schedule, const Nest& nest, const CpuTarget& target);

// How much of each axis a workgroup takes, given the work for one point of them all, in the units
// of ir::Dispatch::work. The share of axis `vector_axis`, if there is one, is a multiple of
// `granule`.
std::vector<int64_t> schedule_workgroups(std::span<const ir::Expr> axes, double work_per_point,
                                         const ir::Expr& vector_axis, int granule);

// A dimension that is in proportion to the work of `ops` for one point of their first `rank` axes.
ir::Expr work_beyond(const ir::Function& function, std::span<const ir::ValueId> ops, int rank);
// The same for one result that has so many terms.
ir::Expr work_of_terms(std::span<const ir::Expr> extents);

// Keeps a workgroup's work the same at every shape. Gives `shares` at typical dimensions, and
// elsewhere shrinks each as far as the work for one step along its axis grows, or the reverse. Each
// stays a multiple of its axis's `granule`. The axis `first`, if there is one, lies within all
// others.
std::vector<ir::Expr> scale_shares(std::span<const ir::Expr> axes, std::span<const int64_t> shares,
                                   ir::Expr work_per_point, const ir::Expr& first,
                                   const std::function<int(const ir::Expr& axis)>& granule);

struct ContractionSchedule {
  RegisterTile tile;
  // A workgroup takes at most this many rows, and this many panels.
  int64_t block_rows = 0;
  int64_t block_panels = 0;
  // Whether neighbouring workgroups share their panels, or else their rows.
  bool shares_panels = false;
  // All rows pass over this many taps of this depth before moving on, while those are in cache.
  int64_t block_taps = 0;
  int64_t block_depth = 0;
  // Whether, for many rows, narrow weights are widened once for all tiles, and not in each one's
  // registers.
  bool widens_blocks = false;

  std::string to_string() const;
};

ContractionSchedule schedule_contraction(const Contraction& contraction, const CpuTarget& target);

}  // namespace plait::compiler
