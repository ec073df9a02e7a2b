#include "compiler/mesh/mesh_search.h"

#include <algorithm>
#include <cmath>

#include "compiler/mesh/call_counts.h"
#include "compiler/passes/sharding/expose_splits.h"

namespace plait::compiler {
namespace {

// What splitting must gain over whole ops, and each doubling of the devices over none, since the
// estimate errs.
constexpr double kLeastGain = 1.08;
constexpr double kGainPerDoubling = 0.03;
// Among meshes of like throughput, this picks one that needs few calls in flight.
constexpr double kWeightOfLatency = 0.002;
constexpr size_t kMostProposals = 3;
// Every later pass works on each piece of each op, and this many take them about half a minute.
constexpr int64_t kMostSplitOps = 250'000;
// A function that needs less of a budget than this stays whole, if splitting does not speed it up.
constexpr double kSlightShare = 1.0 / 16;

// Makes `function` what the pass "shard" will see. Gives each value's former number.
std::vector<ir::ValueId> see_through_views(ir::Function& function) {
  compose_views(function);
  std::vector<bool> is_needed = function.returned();
  std::vector<ir::ValueId> kept;
  for (auto value = static_cast<ir::ValueId>(function.ops.size()); value-- > 0;) {
    const ir::Op& op = function.ops[value];
    if (!is_needed[value] && op.kind == ir::OpKind::kCompute) continue;
    kept.push_back(value);
    for (const ir::ValueId operand : op.operands()) is_needed[operand] = true;
  }
  std::ranges::reverse(kept);
  function.reorder(kept);
  return kept;
}

bool says_where_it_runs(const ir::Program& program) {
  const auto is_placed = [](const ir::Op& op) { return op.device || op.sharding || op.dispatch; };
  return std::ranges::any_of(
             program.functions,
             [&](const ir::Function& it) { return std::ranges::any_of(it.ops, is_placed); }) ||
         std::ranges::any_of(program.globals,
                             [](const ir::Global& it) { return it.sharding.has_value(); });
}

double seconds_for(Objective objective, const Arrangement& arrangement) {
  if (objective == Objective::kLatency) return arrangement.latency;
  return arrangement.seconds_per_request + kWeightOfLatency * arrangement.latency;
}

}  // namespace

void Proposal::apply_to(ir::Program& program) const {
  for (size_t index = 0; index < seeds.size(); ++index) {
    for (const Seed& seed : seeds[index])
      program.functions[index].ops[seed.value].sharding = seed.sharding;
  }
}

struct MeshSearch::Subject {
  Subject(size_t index, double calls, ir::Function original)
      : index(index),
        calls(calls),
        function(std::move(original)),
        numbers(see_through_views(function)),
        workload(function),
        divisions(workload) {}

  size_t index;
  double calls;
  ir::Function function;
  std::vector<ir::ValueId> numbers;
  Workload workload;
  Divisions divisions;
};

// Less is better, and each field outweighs the next.
struct MeshSearch::Verdict {
  double bytes_over_budget = 0;
  int64_t ops_over_limit = 0;
  double seconds = 0;

  auto operator<=>(const Verdict&) const = default;
};

MeshSearch::MeshSearch(const ir::Program& program, const Profile& profile)
    : profile_(profile), function_count_(program.functions.size()) {
  if (profile.size() < 2 || says_where_it_runs(program)) return;
  const std::vector<double> calls = call_counts(program);
  for (size_t index = 0; index < function_count_; ++index) {
    const ir::Function& function = program.functions[index];
    op_count_ += std::ssize(function.ops);
    if (function.is_straight()) subjects_.emplace_back(index, calls[index], function);
  }
  for (const DeviceProfile& device : profile) {
    double seconds = 1e-9;
    for (const Subject& subject : subjects_) {
      for (const OpLoad& load : subject.workload.ops)
        seconds += subject.calls * load.seconds_on(device);
    }
    speeds_.push_back(1 / seconds);
  }
}

MeshSearch::~MeshSearch() = default;

std::vector<Proposal> MeshSearch::propose(const Goal& goal) const {
  if (subjects_.empty()) return {};
  const std::vector<Mesh> meshes = meshes_over(speeds_);
  std::vector<Arrangement> alone;
  for (const Subject& subject : subjects_) alone.push_back(arranged(subject, meshes[0], goal));
  const bool stages_may_help =
      goal.objective == Objective::kThroughput ||
      std::ranges::any_of(goal.budgets, [](double it) { return it < INFINITY; });

  Verdict whole = {INFINITY};
  std::vector<std::pair<Verdict, Proposal>> ranked;
  for (const Mesh& mesh : meshes) {
    if (mesh.stages > 1 && !stages_may_help) continue;
    Proposal proposal = {mesh};
    const Verdict verdict = judge(proposal, alone, goal);
    if (!mesh.splits_ops()) whole = std::min(whole, verdict);
    if (std::ranges::all_of(proposal.seeds, &std::vector<Seed>::empty)) continue;
    const auto after =
        std::ranges::upper_bound(ranked, verdict, {}, &std::pair<Verdict, Proposal>::first);
    ranked.emplace(after, verdict, std::move(proposal));
    ranked.resize(std::min(ranked.size(), kMostProposals));
  }
  std::vector<Proposal> proposals;
  for (auto& [verdict, proposal] : ranked) {
    verdict.seconds *= kLeastGain;
    if (verdict < whole) proposals.push_back(std::move(proposal));
  }
  return proposals;
}

Arrangement MeshSearch::arranged(const Subject& subject, const Mesh& mesh, const Goal& goal) const {
  return arrange(subject.workload, subject.divisions, mesh, profile_, speeds_, goal);
}

MeshSearch::Verdict MeshSearch::judge(Proposal& proposal, std::span<const Arrangement> alone,
                                      const Goal& goal) const {
  const auto fastest = std::ranges::max_element(speeds_) - speeds_.begin();
  Verdict verdict;
  std::vector<double> weights(profile_.size());
  std::vector<double> working(profile_.size());
  proposal.seeds.resize(function_count_);
  auto next = alone.begin();
  for (const Subject& subject : subjects_) {
    const Arrangement& whole = *next++;
    Arrangement chosen = arranged(subject, proposal.mesh, goal);
    const bool is_slight =
        whole.weights[fastest] + whole.working[fastest] < kSlightShare * goal.budgets[fastest];
    if (is_slight && seconds_for(goal.objective, whole) <= seconds_for(goal.objective, chosen))
      chosen = whole;
    verdict.seconds += subject.calls * seconds_for(goal.objective, chosen);
    for (size_t device = 0; device < profile_.size(); ++device) {
      weights[device] += chosen.weights[device];
      working[device] = std::max(working[device], chosen.working[device]);
    }
    for (Seed& seed : chosen.seeds) seed.value = subject.numbers[seed.value];
    proposal.seeds[subject.index] = std::move(chosen.seeds);
  }
  for (size_t device = 0; device < profile_.size(); ++device) {
    const double need = weights[device] + working[device];
    verdict.bytes_over_budget += std::max(need - goal.budgets[device], 0.0);
    proposal.fullness = std::max(proposal.fullness, need / goal.budgets[device]);
  }
  if (proposal.mesh.splits_ops())
    verdict.ops_over_limit = std::max<int64_t>(ops_when_split(proposal.mesh) - kMostSplitOps, 0);
  verdict.seconds *= 1 + kGainPerDoubling * std::log2(proposal.mesh.devices.size());
  return verdict;
}

}  // namespace plait::compiler
