// Finds faster schedules for a model by timing it on this machine.
//
// A round compiles the model with one candidate for each site that matters, and calls that module
// and the baseline in turns. What passes decide is settled first, since it changes the kernels.
#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "tools/tune/timed_module.h"

namespace plait::tools {

struct Winner {
  SiteId site;
  Settings settings;
  std::string comment;  // What it is, what it gained, and where.
};

// Improves on `start`, and gives a line that sums up the result. `keep` gets the winners so far,
// after each phase. It stops once no candidate is left, or when another round would overrun
// `budget`.
std::string tune(const ir::Program& program, const compiler::Options& options, Tuning start,
                 const Workload& workload, std::chrono::nanoseconds budget,
                 const std::function<void(std::span<const Winner>)>& keep);

}  // namespace plait::tools
