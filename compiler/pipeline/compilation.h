#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/emit/kernels.h"
#include "compiler/pipeline/options.h"
#include "compiler/schedule/schedule.h"

namespace plait::compiler {

// A program on its way to a module. Its options must outlive it.
struct Compilation {
  explicit Compilation(const Options& options);
  // For a trial of `program` on the devices of `other`. It records nothing.
  Compilation(const Compilation& other, const Options& options, ir::Program program);

  int device_count() const { return static_cast<int>(devices.size()); }
  bool has_budgets() const;
  // The plan to follow, if it lists the dispatches.
  const Plan* listing_plan() const;
  // Whether it is left to `auto` to share the work among several devices.
  bool places_freely() const;
  // What `auto` aims for, with a budget for each device.
  Goal goal() const;

  void note(std::string_view line) const;

  const Options& options;
  std::vector<DeviceSpec> devices;
  Profile profile;
  std::vector<Target> layouts;
  int passes_run = 0;

  ir::Program program;
  UnreadWeights unread;  // They return as memory is planned.
  // Each is empty, or has an entry for each function.
  std::vector<Schedule> schedules;
  std::vector<MemoryPlan> plans;
  // What has been decided so far, if that is to be written.
  std::optional<Plan> record;
  std::string mesh;  // How `auto` has split the ops, if it has. For people.

  // These three serve the retries of budgets.h.
  bool seems_to_fit = false;     // Whether `auto` expects its placement to be within the budgets.
  bool keeps_ops_whole = false;  // Since the mesh that `auto` chose broke a budget.
  // For each device, the bytes of its budget that placement is not told of.
  std::vector<double> reserves = std::vector<double>(devices.size());
};

}  // namespace plait::compiler
