// Makes a program follow a plan, or says why it cannot. Errors name the plan and the place in it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/plan/plan.h"

namespace plait::compiler {

inline constexpr std::string_view kStaleList =
    "the list is for another program or other pins; remove \"functions\" to place anew";

// Its position among `devices`. Throws if there is none of that name.
int device_named(const std::string& name, std::span<const DeviceSpec> devices);

// For a program that has just been imported: checks that the plan is for it, and pins the ops that
// the patterns match, as annotations would have.
void apply_pins(const Plan& plan, std::span<const DeviceSpec> devices, ir::Program& program);

// For the same program once simplified, and not yet fused: throws if a pin has nothing left to
// place. Another release's plan may have such pins, and this gives their patterns.
std::vector<std::string> require_pinned_work(const Plan& plan, const ir::Program& program);

// Gives each dispatch the device that the plan lists for it. The plan must have `functions`.
void apply_dispatches(const Plan& plan, std::span<const DeviceSpec> devices, ir::Program& program);

}  // namespace plait::compiler
