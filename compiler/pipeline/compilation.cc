#include "compiler/pipeline/compilation.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "compiler/schedule/profile_file.h"

namespace plait::compiler {

Compilation::Compilation(const Options& options)
    : options(options),
      devices(logical_devices(options)),
      profile(options.profile_file.empty() ? built_in_profile(devices, options.is_software)
                                           : read_profile(options.profile_file, devices)) {
  if (is_narrow(options.weights) && is_narrow(options.arithmetic))
    reject("--arithmetic=bf16 stores weights as bf16, so it cannot be combined with --weights");
  for (const DeviceSpec& device : devices) layouts.push_back(layout_target_of(device));
  if (!options.dump_folder.empty()) create_folder(options.dump_folder);
}

Compilation::Compilation(const Compilation& other, const Options& options, ir::Program program)
    : options(options),
      devices(other.devices),
      profile(other.profile),
      layouts(other.layouts),
      program(std::move(program)),
      unread(other.unread) {}

bool Compilation::has_budgets() const {
  return std::ranges::any_of(devices, [](const DeviceSpec& it) { return it.budget.has_value(); });
}

const Plan* Compilation::listing_plan() const {
  return options.plan && options.plan->functions ? &*options.plan : nullptr;
}

bool Compilation::places_freely() const {
  return options.placement.strategy == Placement::Strategy::kAuto && device_count() > 1 &&
         listing_plan() == nullptr;
}

Goal Compilation::goal() const {
  Goal goal = {options.objective.value_or(Objective::kLatency)};
  for (size_t device = 0; device < devices.size(); ++device) {
    const std::optional<int64_t>& budget = devices[device].budget;
    goal.budgets.push_back(budget ? static_cast<double>(*budget) - reserves[device]
                                  : std::numeric_limits<double>::infinity());
  }
  return goal;
}

void Compilation::note(std::string_view line) const {
  if (options.on_note) options.on_note(line);
}

}  // namespace plait::compiler
