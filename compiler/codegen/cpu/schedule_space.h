// The legal schedules on a CPU. Each function takes what a cost model of schedule.h proposes, and
// puts every part of it to `choices`.
#pragma once

#include "compiler/codegen/choices.h"
#include "compiler/codegen/cpu/schedule.h"

namespace plait::compiler {

VectorSchedule choose_vectors(Choices& choices, const VectorSchedule& usual, const Nest& nest,
                              const CpuTarget& target);

// The other arguments are those of schedule_workgroups.
std::vector<int64_t> choose_shares(Choices& choices, std::span<const ir::Expr> axes,
                                   double work_per_point, const ir::Expr& vector_axis, int granule);

// The register tile's rows, and the blocks of the reduction. The width of a panel is settled.
void choose_tiles(Choices& choices, const Contraction& contraction, ContractionSchedule& schedule);
// After that, for a contraction that is a dispatch by itself: what a workgroup takes.
void choose_blocks(Choices& choices, const Contraction& contraction, ContractionSchedule& schedule);

}  // namespace plait::compiler
