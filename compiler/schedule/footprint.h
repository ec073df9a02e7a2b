// How much of a device's memory a function needs.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/schedule/schedule.h"
#include "compiler/schedule/sizes.h"

namespace plait::compiler {

// The extent at which budgets hold: the symbol's upper bound if it has one, and else the typical.
int64_t budgeted_extent(const ir::Symbol& symbol);

// Sizes are in bytes, and saturate.
struct Footprint {
  Footprint(const ir::Function& function, const Schedule& schedule, const MemoryPlan& plan,
            int device, Sizes& sizes);

  int64_t per_call() const { return arena + scratch + inputs_and_outputs; }

  int64_t constants = 0;
  int64_t arena = 0;
  int64_t scratch = 0;
  int64_t inputs_and_outputs = 0;
  // Each value that the device holds at some time, after its size.
  std::vector<std::pair<int64_t, ir::ValueId>> values;
};

// The scope of the parameters that stand for weights which are absent. They count as constants do.
inline constexpr std::string_view kAbsentScope = "$absent";

// For each device, the bytes of all functions' constants. Those that the module shares count once.
std::vector<int64_t> constant_bytes(const ir::Program& program, std::span<const MemoryPlan> plans);

// What a budget must hold. It leaves out what a function with control flow keeps between its calls.
struct PeakMemory {
  int64_t constants = 0;
  int64_t call = 0;  // Of the function that needs most.

  int64_t total() const { return constants + call; }
};

// For each device. `schedules` and `plans` have an entry for each function.
std::vector<PeakMemory> peak_memory(const ir::Program& program, std::span<const Schedule> schedules,
                                    std::span<const MemoryPlan> plans);

// For a device whose peak is past its budget: says what it needs, and which values are largest.
std::string explain_excess(const ir::Program& program, std::span<const Schedule> schedules,
                           std::span<const MemoryPlan> plans, int device, int64_t budget);

}  // namespace plait::compiler
