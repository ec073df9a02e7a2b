// Twins are ops that compute the same from different operands, as the projections of queries, keys
// and values do. They need only one kernel and one launch, whose workgroups each pick a twin's
// buffers. Their weights stay apart, and are stored as they would be anyway.
#pragma once

#include <span>
#include <vector>

#include "compiler/codegen/lowered.h"

namespace plait::compiler {

// Whether that holds, and neither reads the other.
bool are_twins(const ir::Function& function, ir::ValueId a, ir::ValueId b);

// If the dispatch is several contractions that do not read each other, and writes them all: those,
// in sets of twins. Otherwise nothing.
std::vector<std::vector<ir::ValueId>> sets_of_twins(const ir::Function& function,
                                                    const ir::Dispatch& dispatch);

// The dispatch that an op would be by itself.
ir::Dispatch dispatch_of(const ir::Function& function, ir::ValueId value);

// Makes the kernels of the first twin's own dispatch do the work of them all.
void extend_to_twins(const ir::Function& function, std::span<const ir::ValueId> twins,
                     std::span<LoweredKernel> kernels);

}  // namespace plait::compiler
