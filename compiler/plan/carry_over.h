// Follows a plan that another release wrote, whose importer and passes may have made other ops and
// dispatches of the same model. Names of nodes are what the two have in common.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/plan/plan.h"

namespace plait::compiler {

// Whether its list can be followed as it is, after all: it has the program's dispatches, and has
// each pinned one on its device.
bool lists_dispatches_of(const Plan& plan, std::span<const DeviceSpec> devices,
                         const ir::Program& program);

// Each dispatch that is not pinned goes where the plan has most of its nodes, and one with no known
// node follows the dispatch before it. Throws if too few are known for this to be the plan's model.
void carry_over_dispatches(const Plan& plan, std::span<const DeviceSpec> devices,
                           ir::Program& program);

// The plan's chosen shardings, each renumbered for the op of its node that it suits and that lies
// nearest to where it was. One that suits none is left to propagation, and its entry is empty.
std::vector<std::optional<Plan::Chosen>> carry_over_shardings(const Plan& plan,
                                                              const ir::Program& program);

}  // namespace plait::compiler
