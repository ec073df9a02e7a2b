#include "compiler/pipeline/choose_shardings.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "compiler/mesh/call_counts.h"
#include "compiler/mesh/mesh_search.h"
#include "compiler/passes/outline.h"
#include "compiler/passes/sharding/bind_weights.h"
#include "compiler/pipeline/budgets.h"
#include "compiler/pipeline/pass_table.h"
#include "compiler/plan/shardings.h"
#include "compiler/schedule/cost_model.h"

namespace plait::compiler {
namespace {

// What split ops must gain over whole ones, since they tie the devices more closely together.
constexpr double kLeastGainOfSplitting = 1.05;
// Bounds the ops of all trials together. Past that, the search's own estimate is trusted.
constexpr int64_t kMostOpsTried = 60'000;
// But not if it fills more of a budget than this. If no trial fits, the search is told of budgets
// that are smaller by as much, a few times over.
constexpr double kSafeFullness = 0.85;
constexpr int kMostRounds = 3;

struct Outcome {
  bool breaks_budget = false;
  double seconds = 0;

  auto operator<=>(const Outcome&) const = default;
};

// What the pass "bind-weights" does only for a program that comes with shardings.
ir::Program with_weights_bound(ir::Program program) {
  const size_t functions = program.functions.size();
  bind_weights(program);
  if (program.functions.size() > functions) outline(program);
  return program;
}

// Profiles have the delays of devices that are awake and in step. Those that wait for each other
// often are neither, which can cost a short call all its gain.
double allowance_for_waiting(const Schedule& schedule) {
  constexpr double kToWake = 100e-6;
  constexpr double kForEachWait = 25e-6;
  std::vector<int> partitions(schedule.device_count);
  for (const Step& step : schedule.steps)
    partitions[step.device] += step.kind == Step::Kind::kExecute ? 1 : 0;
  const bool is_alone = std::ranges::count(partitions, 0) + 1 >= schedule.device_count;
  return is_alone ? 0 : kToWake + kForEachWait * std::ranges::max(partitions);
}

Outcome try_out(const Compilation& c, const ir::Program& program, const Proposal& proposal) {
  Options options = c.options;
  options.chooser = {};
  options.on_note = {};
  Compilation trial(c, options, program);
  proposal.apply_to(trial.program);
  Outcome outcome;
  try {
    for (const Pass& pass : passes_from("shard")) pass.apply(trial);
    if (trial.has_budgets()) {
      check_scratch(trial, plan_launches(trial.program, trial.schedules, trial.devices, {}),
                    trial.schedules.size());
    }
  } catch (const Error& error) {
    // Pieces may pass a limit that whole ops keep to.
    if (proposal.mesh.splits_ops() && error.code() != ErrorCode::kInternal)
      return {.breaks_budget = true};
    if (error.code() != ErrorCode::kResourceExhausted || trial.schedules.empty()) throw;
    // Whole ops can still be placed again, with more to spare.
    outcome.breaks_budget = !trial.seems_to_fit;
  }
  const std::vector<double> calls = call_counts(trial.program);
  for (size_t index = 0; index < trial.schedules.size(); ++index) {
    const ir::Function& function = trial.program.functions[index];
    if (!function.is_straight()) continue;
    outcome.seconds += calls[index] * allowance_for_waiting(trial.schedules[index]);
    const Prediction prediction = predict(function, trial.schedules[index], c.profile);
    const bool is_overlapped = options.objective == Objective::kThroughput;
    outcome.seconds +=
        calls[index] * (is_overlapped ? prediction.seconds_per_request : prediction.latency);
  }
  if (proposal.mesh.splits_ops()) outcome.seconds *= kLeastGainOfSplitting;
  return outcome;
}

class MeshJudge {
 public:
  // Meshes are for `bound`, which is c's program with its weights bound.
  MeshJudge(const Compilation& c, const ir::Program& bound)
      : c_(c), bound_(bound), search_(bound, c.profile) {}

  // With no mesh, if ops are best left whole.
  Proposal run() && {
    Goal goal = c_.goal();
    for (int round = 0; round < kMostRounds; ++round) {
      std::vector<Proposal> proposals = search_.propose(goal);
      if (proposals.empty()) break;
      if (!can_afford(proposals[0]) && proposals[0].fullness < kSafeFullness)
        return std::move(proposals[0]);
      if (!outcome_) outcome_ = try_out(c_, c_.program, {});
      for (Proposal& proposal : proposals) {
        if (&proposal == &proposals[0] || can_afford(proposal)) consider(std::move(proposal));
      }
      if (!outcome_.value().breaks_budget) break;
      for (double& budget : goal.budgets) budget *= kSafeFullness;
    }
    return std::move(best_);
  }

 private:
  bool can_afford(const Proposal& proposal) const {
    return ops_tried_ + search_.ops_when_split(proposal.mesh) <= kMostOpsTried;
  }

  void consider(Proposal proposal) {
    // Smaller budgets often lead to the same proposal again.
    if (std::ranges::count(tried_, proposal.seeds) > 0) return;
    tried_.push_back(proposal.seeds);
    ops_tried_ += search_.ops_when_split(proposal.mesh);
    const Outcome outcome = try_out(c_, bound_, proposal);
    if (outcome.breaks_budget || outcome >= outcome_) return;
    best_ = std::move(proposal);
    outcome_ = outcome;
  }

  const Compilation& c_;
  const ir::Program& bound_;
  MeshSearch search_;
  std::vector<decltype(Proposal::seeds)> tried_;
  int64_t ops_tried_ = 0;
  Proposal best_;
  std::optional<Outcome> outcome_;
};

}  // namespace

void choose_shardings(Compilation& c) {
  if (const Plan* plan = c.listing_plan()) {
    if (plan->chosen.empty()) return;
    c.program = with_weights_bound(std::move(c.program));
    apply_chosen_shardings(*plan, c.devices, c.program);
    c.mesh = plan->mesh.empty() ? "edited" : plan->mesh;
  } else if (c.places_freely() && !c.options.no_sharding && !c.keeps_ops_whole) {
    ir::Program bound = with_weights_bound(c.program);
    const Proposal best = MeshJudge(c, bound).run();
    if (!best.mesh.splits_ops()) return;
    c.program = std::move(bound);
    best.apply_to(c.program);
    c.mesh = best.mesh.to_string();
  }
  if (!c.record || c.mesh.empty()) return;
  c.record->mesh = c.mesh;
  c.record->chosen = list_shardings(c.program, c.devices);
}

}  // namespace plait::compiler
