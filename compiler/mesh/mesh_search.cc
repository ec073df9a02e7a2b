#include "compiler/mesh/mesh_search.h"

#include <algorithm>
#include <cmath>
#include <list>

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
constexpr int64_t kMostPieces = 250'000;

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

struct Subject {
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

struct Verdict {
  double bytes_over_budget = 0;
  int64_t pieces_over_limit = 0;
  double seconds = 0;

  auto operator<=>(const Verdict&) const = default;
};

bool says_where_it_runs(const ir::Function& function) {
  return std::ranges::any_of(
      function.ops, [](const ir::Op& op) { return op.device || op.sharding || op.dispatch; });
}

class MeshSearch {
 public:
  MeshSearch(const ir::Program& program, const Profile& profile, const Goal& goal)
      : function_count_(program.functions.size()),
        profile_(profile),
        goal_(goal),
        has_budgets_(std::ranges::any_of(goal.budgets, [](double it) { return it < INFINITY; })) {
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

  std::vector<Proposal> run() {
    const std::vector<Mesh> meshes = meshes_over(speeds_);
    for (const Subject& subject : subjects_) alone_.push_back(arranged(subject, meshes[0]));

    Verdict whole = {INFINITY};
    std::vector<std::pair<Verdict, Proposal>> ranked;
    for (const Mesh& mesh : meshes) {
      if (mesh.stages > 1 && goal_.objective == Objective::kLatency && !has_budgets_) continue;
      Proposal proposal = {mesh};
      const Verdict verdict = judge(proposal);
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

 private:
  Arrangement arranged(const Subject& subject, const Mesh& mesh) const {
    return arrange(subject.workload, subject.divisions, mesh, profile_, speeds_, goal_);
  }

  double seconds_of(const Arrangement& it) const {
    if (goal_.objective == Objective::kLatency) return it.latency;
    return it.seconds_per_request + kWeightOfLatency * it.latency;
  }

  // Also gives the proposal its seeds.
  Verdict judge(Proposal& proposal) const {
    Verdict verdict;
    std::vector<double> weights(profile_.size());
    std::vector<double> working(profile_.size());
    proposal.seeds.resize(function_count_);
    auto alone = alone_.begin();
    for (const Subject& subject : subjects_) {
      Arrangement chosen = arranged(subject, proposal.mesh);
      const int home = static_cast<int>(std::ranges::max_element(speeds_) - speeds_.begin());
      const bool is_slight = alone->weights[home] + alone->working[home] < goal_.budgets[home] / 16;
      if (is_slight && seconds_of(*alone) <= seconds_of(chosen)) chosen = *alone;
      ++alone;
      verdict.seconds += subject.calls * seconds_of(chosen);
      for (size_t device = 0; device < profile_.size(); ++device) {
        weights[device] += chosen.weights[device];
        working[device] = std::max(working[device], chosen.working[device]);
      }
      for (Seed& seed : chosen.seeds) seed.value = subject.numbers[seed.value];
      proposal.seeds[subject.index] = std::move(chosen.seeds);
    }
    for (size_t device = 0; device < profile_.size(); ++device) {
      const double need = weights[device] + working[device];
      verdict.bytes_over_budget += std::max(need - goal_.budgets[device], 0.0);
      proposal.fullness = std::max(proposal.fullness, need / goal_.budgets[device]);
    }
    if (proposal.mesh.splits_ops()) {
      const int64_t pieces = op_count_ * proposal.mesh.rows * proposal.mesh.columns;
      verdict.pieces_over_limit = std::max<int64_t>(pieces - kMostPieces, 0);
    }
    verdict.seconds *= 1 + kGainPerDoubling * std::log2(proposal.mesh.devices.size());
    return verdict;
  }

  size_t function_count_;
  int64_t op_count_ = 0;
  const Profile& profile_;
  const Goal& goal_;
  bool has_budgets_;
  std::list<Subject> subjects_;
  std::vector<Arrangement> alone_;  // Of each, on the fastest device.
  std::vector<double> speeds_;
};

}  // namespace

void Proposal::apply_to(ir::Program& program) const {
  for (size_t index = 0; index < seeds.size(); ++index) {
    for (const Seed& seed : seeds[index])
      program.functions[index].ops[seed.value].sharding = seed.sharding;
  }
}

std::vector<Proposal> propose_meshes(const ir::Program& program, const Profile& profile,
                                     const Goal& goal) {
  if (profile.size() < 2 || std::ranges::any_of(program.functions, says_where_it_runs)) return {};
  return MeshSearch(program, profile, goal).run();
}

}  // namespace plait::compiler
