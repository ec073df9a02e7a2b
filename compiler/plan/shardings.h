// The shardings of a plan: their form in the file, and how they reach a program's ops.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/plan/plan.h"
#include "compiler/schedule/json.h"

namespace plait::compiler {

Plan::Sharding read_plan_sharding(const std::string& pattern, const JsonValue& object);
// JSON that reads back as the same.
std::string sharding_text(const Plan::Sharding& sharding);

// For a program that has just been imported and pinned: shards the tensors that the patterns match,
// by their own names or by their nodes'. Throws if a pattern matches nothing, unless the plan is
// another release's, and then gives those patterns.
std::vector<std::string> apply_shardings(const Plan& plan, std::span<const DeviceSpec> devices,
                                         ir::Program& program);

Plan::Chosen read_chosen(const JsonValue& object);
std::string chosen_text(const Plan::Chosen& chosen);

// What a chosen sharding calls its op, and whether an op is free for it and has its axes.
std::string label_of(const ir::Op& op);
bool can_take(const ir::Op& op, const Plan::Sharding& sharding);

// All those of a program in which `auto` has just chosen them, and the way back.
std::vector<Plan::Chosen> list_shardings(const ir::Program& program,
                                         std::span<const DeviceSpec> devices);
void apply_chosen_shardings(const Plan& plan, std::span<const DeviceSpec> devices,
                            ir::Program& program);

}  // namespace plait::compiler
