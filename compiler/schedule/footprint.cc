#include "compiler/schedule/footprint.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/text.h"
#include "compiler/ir/identity.h"
#include "compiler/ir/text.h"
#include "compiler/schedule/memory_plan.h"

namespace plait::compiler {
namespace {

// A few of these still add up to an integer.
constexpr double kSaturatedBytes = 0x1p60;
constexpr int kLargestShown = 3;

int64_t saturated(double bytes) { return static_cast<int64_t>(std::min(bytes, kSaturatedBytes)); }

}  // namespace

int64_t budgeted_extent(const ir::Symbol& symbol) {
  return symbol.max < ir::kDefaultMaxExtent ? symbol.max : symbol.typical;
}

Footprint::Footprint(const ir::Function& function, const Schedule& schedule, const MemoryPlan& plan,
                     int device, Sizes& sizes) {
  const auto hold = [&](ir::ValueId value) {
    const double bytes = sizes.bytes(function.ops[value].type);
    values.emplace_back(saturated(bytes), value);
    return bytes;
  };

  for (const ConstantPool& pool : plan.pools) {
    if (!std::ranges::binary_search(pool.devices, device)) continue;
    constants += pool.bytes;
    for (const ConstantPool::Entry& entry : pool.entries) hold(entry.value);
  }

  double without_reuse = 0;
  for (const auto& [value, offset] : plan.arenas[device].offsets) without_reuse += hold(value);
  arena = without_reuse < kSaturatedBytes ? sizes.value(plan.arenas[device].bytes)
                                          : saturated(without_reuse);

  if (!plan.scratch.empty()) {
    for (const ir::Expr& bytes : plan.scratch[device]) {
      scratch = std::max(scratch, saturated(static_cast<double>(sizes.value(bytes))));
    }
  }

  double apart = 0;
  for (const Step& step : schedule.steps) {
    if (step.device != device && step.kind != Step::Kind::kCollective) continue;
    if (step.kind == Step::Kind::kTransfer && !plan.arenas[device].offsets.contains(step.value)) {
      apart += hold(step.value);
    }
    for (const ir::ValueId value : allocated_apart(function, schedule, plan, step)) {
      if (device_of(function.ops[value]) == device) apart += hold(value);
    }
  }
  inputs_and_outputs = saturated(apart);
}

std::vector<int64_t> constant_bytes(const ir::Program& program, std::span<const MemoryPlan> plans) {
  std::multimap<std::string, const ConstantPool*> stored;
  std::vector<int64_t> totals(plans.empty() ? 0 : plans[0].arenas.size());
  for (size_t index = 0; index < plans.size(); ++index) {
    const ir::Function& function = program.functions[index];
    const std::vector<std::string> keys = ir::constant_keys(function);
    const bool lacks_weights = std::ranges::any_of(
        function.ops, [](const ir::Op& op) { return op.parameter.scope == kAbsentScope; });
    for (const ConstantPool& pool : plans[index].pools) {
      const auto serves = [&](const auto& earlier) {
        return std::ranges::includes(earlier.second->devices, pool.devices);
      };
      int64_t end = pool.bytes;
      for (const auto& [value, offset] : pool.entries | std::views::reverse) {
        const int64_t bytes = std::exchange(end, offset) - offset;
        // Each function derives its own from parameters.
        const bool may_share =
            !pool.from_parameters || lacks_weights || !function.ops[value].precomputed;
        const auto [first, last] = stored.equal_range(keys[value]);
        if (may_share && std::any_of(first, last, serves)) continue;
        stored.emplace(keys[value], &pool);
        for (const int device : pool.devices) totals[device] += bytes;
      }
    }
  }
  return totals;
}

std::vector<PeakMemory> peak_memory(const ir::Program& program, std::span<const Schedule> schedules,
                                    std::span<const MemoryPlan> plans) {
  std::vector<PeakMemory> peaks;
  for (const int64_t bytes : constant_bytes(program, plans.first(schedules.size())))
    peaks.push_back({bytes});
  for (size_t index = 0; index < schedules.size(); ++index) {
    for (int device = 0; device < std::ssize(peaks); ++device) {
      Sizes sizes(budgeted_extent);
      const Footprint call(program.functions[index], schedules[index], plans[index], device, sizes);
      peaks[device].call = std::max(peaks[device].call, call.per_call());
    }
  }
  return peaks;
}

std::string explain_excess(const ir::Program& program, std::span<const Schedule> schedules,
                           std::span<const MemoryPlan> plans, int device, int64_t budget) {
  std::vector<Footprint> footprints;
  const int64_t constants = constant_bytes(program, plans.first(schedules.size()))[device];
  for (size_t index = 0; index < schedules.size(); ++index) {
    Sizes sizes(budgeted_extent);
    footprints.emplace_back(program.functions[index], schedules[index], plans[index], device,
                            sizes);
  }
  const auto worst = std::ranges::max_element(footprints, {}, &Footprint::per_call);
  const ir::Function& function = program.functions[worst - footprints.begin()];
  Footprint& footprint = *worst;
  std::vector<std::string> extents;
  for (const ir::Symbol& symbol : function.symbols()) {
    extents.push_back(fmt::format("{} = {}", printable(symbol.name), budgeted_extent(symbol)));
  }
  std::ranges::sort(footprint.values, {}, [](auto it) { return std::pair(-it.first, it.second); });
  std::vector<std::string> largest;
  for (const auto& [bytes, value] : footprint.values | std::views::take(kLargestShown)) {
    largest.push_back(fmt::format("\"{}\" ({}, {})", value_label(function, value),
                                  ir::to_string(function.ops[value].type), format_size(bytes)));
  }
  return fmt::format(
      "needs {}{}{}, but its budget is {}: {} of constants, {} of intermediate values, {}and {} "
      "of inputs and outputs; the largest: {}",
      format_size(constants + footprint.per_call()), extents.empty() ? "" : " at ",
      fmt::join(extents, ", "), format_size(budget), format_size(constants),
      format_size(footprint.arena),
      footprint.scratch > 0 ? format_size(footprint.scratch) + " of scratch, " : "",
      format_size(footprint.inputs_and_outputs), fmt::join(largest, ", "));
}

}  // namespace plait::compiler
