#include "compiler/pipeline/budgets.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "compiler/schedule/footprint.h"

namespace plait::compiler {
namespace {

constexpr int kMostPlacements = 16;

// By small steps at first, and never by more than a quarter of what is left.
void grow_reserve(double& reserve, int64_t budget) {
  const auto whole = static_cast<double>(budget);
  reserve += std::min(std::max(reserve, whole / 32), (whole - reserve) / 4);
}

// `change_course` is called after each failure, and says whether another attempt would differ.
void retry(Compilation& c, const std::function<void()>& work,
           const std::function<bool()>& change_course) {
  if (!c.has_budgets() || !c.places_freely()) return work();
  const auto start = std::tuple(c.program, c.record, c.mesh, c.passes_run);
  std::optional<Error> first;
  while (true) {
    try {
      return work();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kResourceExhausted) throw;
      if (!first) first = error;
      if (!change_course()) throw Error(first.value());
    }
    std::tie(c.program, c.record, c.mesh, c.passes_run) = start;
  }
}

}  // namespace

void check_budgets(Compilation& c, size_t count) {
  if (!c.has_budgets()) return;
  const std::span schedules(c.schedules.data(), count);
  const std::vector<PeakMemory> peaks = peak_memory(c.program, schedules, c.plans);
  for (int device = 0; device < std::ssize(peaks); ++device) {
    const DeviceSpec& spec = c.devices[device];
    const int64_t budget = spec.budget.value_or(INT64_MAX);
    if (peaks[device].total() <= budget) continue;
    if (c.seems_to_fit) grow_reserve(c.reserves[device], budget);
    const std::string plan = c.options.plan ? c.options.plan->path + ": " : "";
    fail(ErrorCode::kResourceExhausted, "{}device {}: {}", plan, quote(spec.name),
         explain_excess(c.program, schedules, c.plans, device, budget));
  }
}

void check_scratch(Compilation& c, const Kernels& kernels, size_t count) {
  for (size_t index = 0; index < count; ++index)
    c.plans[index].scratch = scratch_of(kernels, index, c.schedules[index], c.devices);
  check_budgets(c, count);
}

void retry_with_more_room(Compilation& c, const std::function<void()>& work) {
  int placements = 0;
  std::vector<double> reserves = c.reserves;
  retry(c, work, [&] {
    return ++placements < kMostPlacements && std::exchange(reserves, c.reserves) != c.reserves;
  });
}

void retry_with_whole_ops(Compilation& c, const std::function<void()>& work) {
  retry(c, work, [&] {
    c.keeps_ops_whole = true;
    std::ranges::fill(c.reserves, 0);
    return !c.mesh.empty();
  });
}

}  // namespace plait::compiler
