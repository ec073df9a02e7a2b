#include "compiler/schedule/place.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "compiler/schedule/chains.h"
#include "compiler/schedule/dataflow.h"
#include "compiler/schedule/first_guesses.h"
#include "compiler/schedule/placement_search.h"
#include "compiler/schedule/schedule.h"
#include "compiler/schedule/sizes.h"
#include "compiler/schedule/stage_cuts.h"

namespace plait::compiler {
namespace {

constexpr int kUnplaced = -1;

// Each method fills in the devices that are still kUnplaced.
class Placer {
 public:
  Placer(const ir::Function& function, std::span<const ir::Dispatch> dispatches, int device_count)
      : function_(function),
        dispatches_(dispatches),
        flow_(function, dispatches),
        device_count_(device_count) {
    for (const ir::Dispatch& dispatch : dispatches) {
      const std::optional<int> pin = function.ops[dispatch.ops[0]].device;
      devices_.push_back(pin ? *pin % device_count : kUnplaced);
    }
  }

  const std::vector<int>& devices() const { return devices_; }
  bool has_pins() const {
    return std::ranges::any_of(devices_, [](int device) { return device != kUnplaced; });
  }

  void scatter(uint64_t seed) {
    // The standard fixes what its engines give, but not what its distributions make of that.
    std::mt19937_64 random(seed);
    for (int& device : devices_) {
      const auto drawn = static_cast<int>(random() % device_count_);
      if (device == kUnplaced) device = drawn;
    }
  }

  void follow_neighbours() {
    follow_producers();
    for (int index = count() - 1; index >= 0; --index) {
      for (const int consumer : flow_.consumers[index]) {
        if (devices_[index] == kUnplaced) devices_[index] = devices_[consumer];
      }
    }
    follow_producers();
    std::ranges::replace(devices_, kUnplaced, 0);
  }

  void cut_into_stages() {
    std::vector<double> work;
    for (const ir::Dispatch& dispatch : dispatches_) work.push_back(dispatch.work + 1);
    devices_ = stages_of(work, bytes_crossing_each_cut(), std::vector(device_count_, 1.0));
  }

 private:
  int count() const { return static_cast<int>(dispatches_.size()); }
  double bytes_of(ir::ValueId value) { return sizes_.bytes(function_.ops[value].type); }

  // Each goes to its largest operand that has a device, and among equals to the latest.
  void follow_producers() {
    for (int index = 0; index < count(); ++index) {
      if (devices_[index] != kUnplaced) continue;
      std::pair<double, int> best = {-1, 0};
      for (const ir::ValueId value : dispatches_[index].reads) {
        const int producer = flow_.writer[value];
        if (producer < 0 || devices_[producer] == kUnplaced) continue;
        best = std::max(best, {bytes_of(value), producer});
        devices_[index] = devices_[best.second];
      }
    }
  }

  // Cut N lies just before dispatch N.
  std::vector<double> bytes_crossing_each_cut() {
    std::vector<double> change(count() + 1);
    std::vector<bool> counted(function_.ops.size());
    for (int index = count() - 1; index >= 0; --index) {
      for (const ir::ValueId value : dispatches_[index].reads) {
        if (flow_.writer[value] < 0 || counted[value]) continue;
        counted[value] = true;
        change[flow_.writer[value] + 1] += bytes_of(value);
        change[index + 1] -= bytes_of(value);
      }
    }
    std::partial_sum(change.begin(), change.end(), change.begin());
    return change;
  }

  const ir::Function& function_;
  std::span<const ir::Dispatch> dispatches_;
  Dataflow flow_;
  int device_count_;
  Sizes sizes_ = Sizes::typical();
  std::vector<int> devices_;
};

Choice place_by_rule(const ir::Function& function, std::span<const ir::Dispatch> dispatches,
                     const TaskGraph& graph, const Placement& placement) {
  Placer placer(function, dispatches, graph.device_count());
  Reason reason = Reason::kStage;
  if (placement.strategy == Placement::Strategy::kRandom) {
    reason = Reason::kRandom;
    placer.scatter(placement.seed);
  } else if (placer.has_pins()) {
    reason = Reason::kNeighbours;
    placer.follow_neighbours();
  } else {
    placer.cut_into_stages();
  }
  if (graph.device_count() == 1) reason = Reason::kOnlyDevice;
  return {placer.devices(), std::vector(dispatches.size(), reason)};
}

std::vector<MemoryNeed> needs_as_placed(const ir::Function& function, const Profile& profile) {
  const TaskGraph graph(function, ir::dispatches_of(function), profile);
  return memory_needs(graph, all_on(graph, 0));
}

// A tensor that a function updates for its caller stays where the update is. So that goes where the
// tensor is read most, or else all of the tensor would cross at each call.
void keep_with_readers(const ir::Function& function, std::span<const ir::Dispatch> dispatches,
                       Choice& choice) {
  const Dataflow flow(function, dispatches);
  const std::vector<bool> returned = function.returned();
  for (size_t index = 0; index < dispatches.size(); ++index) {
    const ir::ValueId value = dispatches[index].ops[0];
    const ir::Op& op = function.ops[value];
    if (op.device || !returned[value] || !updates_callers_tensor(function, op) ||
        flow.consumers[index].empty()) {
      continue;
    }
    const int reader = std::ranges::max(flow.consumers[index], {},
                                        [&](int other) { return dispatches[other].work; });
    if (choice.devices[index] == choice.devices[reader]) continue;
    choice.devices[index] = choice.devices[reader];
    choice.reasons[index] = Reason::kWithReader;
  }
}

}  // namespace

Placement Placement::parse(std::string_view text) {
  if (text == "auto") return {Strategy::kAuto};
  if (text == "pipeline") return {Strategy::kPipeline};
  constexpr std::string_view kRandomPrefix = "random:";
  if (text.starts_with(kRandomPrefix)) {
    uint64_t seed = 0;
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + kRandomPrefix.size(), last, seed);
    if (error == std::errc() && end == last) return {Strategy::kRandom, seed};
  }
  reject(
      "expected auto, pipeline or random:SEED with a whole number as the seed, or a path such "
      "as ./plan, got {}",
      quote(text));
}

std::string Placement::to_string() const {
  if (strategy == Strategy::kRandom) return fmt::format("random:{}", seed);
  return strategy == Strategy::kAuto ? "auto" : "pipeline";
}

std::string_view describe(Reason reason) {
  switch (reason) {
    case Reason::kPinned: return "pinned";
    case Reason::kOnlyDevice: return "the only device";
    case Reason::kRandom: return "drawn at random";
    case Reason::kStage: return "part of this device's pipeline stage";
    case Reason::kNeighbours: return "stays with its operands or its readers";
    case Reason::kOneDevice: return "the whole function is fastest on this one device";
    case Reason::kFastest: return "this device runs it fastest";
    case Reason::kSooner:
      return "ends the call soonest, given transfers and the other devices' work";
    case Reason::kBalance: return "evens out the devices' loads";
    case Reason::kBudget: return "the fastest device's budget is too small for the whole function";
    case Reason::kWithReader: return "updates a lasting tensor where that is read";
    case Reason::kPiece: return "this device's piece in the mesh";
  }
  PLAIT_UNREACHABLE();
}

std::vector<Reason> place(ir::Function& function, const Profile& profile,
                          const Placement& placement, const Goal& goal) {
  const std::vector<ir::Dispatch> dispatches = ir::dispatches_of(function);
  const TaskGraph graph(function, dispatches, profile);
  Choice choice = placement.strategy == Placement::Strategy::kAuto && profile.size() > 1
                      ? search_placement(function, dispatches, graph, goal)
                      : place_by_rule(function, dispatches, graph, placement);
  if (placement.strategy != Placement::Strategy::kRandom) {
    keep_with_readers(function, dispatches, choice);
  }
  assign(function, dispatches, choice.devices);
  for (int task = 0; task < graph.task_count(); ++task) {
    if (graph.tasks[task].pin != TaskGraph::kNone) choice.reasons[task] = Reason::kPinned;
  }
  return choice.reasons;
}

bool is_within_budgets(const ir::Function& function, const Profile& profile, const Goal& goal) {
  if (std::ranges::all_of(goal.budgets, [](double it) { return std::isinf(it); })) return true;
  return std::ranges::equal(needs_as_placed(function, profile), goal.budgets, std::less_equal(),
                            &MemoryNeed::least);
}

void deduct_constants(const ir::Function& function, const Profile& profile, Goal& goal) {
  const std::vector<MemoryNeed> needs = needs_as_placed(function, profile);
  for (size_t device = 0; device < goal.budgets.size(); ++device) {
    goal.budgets[device] -= needs[device].constants;
  }
}

void require_devices(const ir::Function& function, int device_count) {
  for (ir::ValueId value = 0; value < std::ssize(function.ops); ++value) {
    const ir::Op& op = function.ops[value];
    if (!op.runs_on_device() || device_of(op) < device_count) continue;
    reject("\"{}\" is on device {}, but the last is {}; declare more, or run the pass \"place\"",
           value_label(function, value), device_of(op), device_count - 1);
  }
}

}  // namespace plait::compiler
