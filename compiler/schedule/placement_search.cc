#include "compiler/schedule/placement_search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "compiler/schedule/cost_model.h"
#include "compiler/schedule/first_guesses.h"
#include "compiler/schedule/partition.h"

namespace plait::compiler {
namespace {

// What each device after the first must gain, since predictions err.
constexpr double kGainPerDevice = 0.02;
// What a call must save by leaving one device, since the others may be asleep. A model of 34 µs
// that was spread for a smaller predicted gain took about 42.
constexpr double kLeastSecondsSaved = 10e-6;
// Among placements of like throughput, these pick one that needs few calls in flight.
constexpr double kGainPerDoubling = 0.02;  // Of the partitions.
constexpr double kWeightOfLatency = 0.01;

// Bounds on refinement: tasks rehearsed, ops partitioned, and placements tried of either kind.
constexpr int64_t kMostRehearsed = 10'000'000;
constexpr int64_t kMostPartitioned = 20'000;
constexpr int64_t kMostTrials = 400;
constexpr int kGuessesRefined = 4;

// Less is better, and each field outweighs the next.
struct Score {
  double bytes_over_budget = 0;
  double padding_over_budget = 0;
  double seconds = 0;

  // Rounding must not pass for progress.
  bool beats(const Score& other) const {
    return Score{bytes_over_budget, padding_over_budget, seconds * (1 + 1e-6)} < other;
  }
  auto operator<=>(const Score&) const = default;
};

struct Candidate {
  Score score;
  Assignment devices;
};

// Each task comes right after those that it needs, so a branch is contiguous.
std::vector<int> branch_by_branch(const TaskGraph& graph) {
  std::vector<int> order;
  std::vector<bool> seen(graph.tasks.size());
  std::vector<std::pair<int, size_t>> path;  // Tasks, and how many of their reads are done.
  const auto visit = [&](int task) {
    if (task == TaskGraph::kNone || seen[task]) return;
    seen[task] = true;
    path.emplace_back(task, 0);
  };
  for (int root = graph.task_count() - 1; root >= 0; --root) {
    for (visit(root); !path.empty();) {
      auto& [task, done] = path.back();
      if (done < graph.tasks[task].reads.size()) {
        visit(graph.buffers[graph.tasks[task].reads[done++]].producer);
      } else {
        if (graph.tasks[task].pin == TaskGraph::kNone) order.push_back(task);
        path.pop_back();
      }
    }
  }
  return order;
}

// Keeps each change that improves the score, until none does or the trials run out.
class Refiner {
 public:
  using Judge = std::function<Score(const Assignment&)>;

  Refiner(Candidate& best, int device_count, Judge judge, int64_t trials)
      : best_(best), device_count_(device_count), judge_(std::move(judge)), trials_(trials) {}

  // `movable` has the tasks that are not pinned, with those side by side that may move together.
  void run(std::span<const int> movable) {
    do {
      improved_ = false;
      move_runs(movable);
      if (!improved_) swap_devices(movable);
      if (!improved_) move_pairs(movable);
    } while (improved_);
  }

 private:
  // Long runs come first, so that a large graph spends its few trials where they count.
  void move_runs(std::span<const int> movable) {
    for (size_t length = std::bit_floor(movable.size()); length > 0; length /= 2) {
      for (size_t first = 0; first < movable.size(); first += (length + 1) / 2) {
        const auto run = movable.subspan(first, std::min(length, movable.size() - first));
        for (int device = 0; device < device_count_; ++device) {
          if (trials_ <= 0) return;
          if (std::ranges::all_of(run, [&](int task) { return best_.devices[task] == device; })) {
            continue;
          }
          attempt([&](Assignment& devices) {
            for (const int task : run) devices[task] = device;
          });
        }
      }
    }
  }

  void swap_devices(std::span<const int> movable) {
    for (int a = 0; a < device_count_; ++a) {
      for (int b = 0; b < a && trials_ > 0; ++b) {
        attempt([&](Assignment& devices) {
          for (const int task : movable) {
            if (devices[task] == a || devices[task] == b) devices[task] = a + b - devices[task];
          }
        });
      }
    }
  }

  // One task takes the place of another, which goes elsewhere.
  void move_pairs(std::span<const int> movable) {
    constexpr size_t kReach = 8;
    for (size_t first = 0; first < movable.size(); ++first) {
      for (const int other : movable.subspan(first, std::min(kReach, movable.size() - first))) {
        const int task = movable[first];
        for (int device = 0; device < device_count_; ++device) {
          if (trials_ <= 0) return;
          if (best_.devices[task] == best_.devices[other] || device == best_.devices[other])
            continue;
          attempt(
              [&](Assignment& devices) { devices[task] = std::exchange(devices[other], device); });
        }
      }
    }
  }

  void attempt(const std::function<void(Assignment&)>& change) {
    --trials_;
    Assignment devices = best_.devices;
    change(devices);
    const Score score = judge_(devices);
    if (!score.beats(best_.score)) return;
    best_ = {score, std::move(devices)};
    improved_ = true;
  }

  Candidate& best_;
  int device_count_;
  Judge judge_;
  int64_t trials_;
  bool improved_ = false;
};

class PlacementSearch {
 public:
  PlacementSearch(ir::Function& function, std::span<const ir::Dispatch> dispatches,
                  const TaskGraph& graph, const Goal& goal)
      : function_(function),
        dispatches_(dispatches),
        graph_(graph),
        for_latency_(goal.objective == Objective::kLatency),
        budgets_(goal.budgets),
        has_budgets_(std::ranges::any_of(budgets_, [](double it) { return std::isfinite(it); })),
        movable_(branch_by_branch(graph)) {
    budgets_.resize(graph.profile.size(), std::numeric_limits<double>::infinity());
  }

  Choice run() {
    if (movable_.empty()) return {all_on(graph_, 0), {graph_.tasks.size(), Reason::kPinned}};
    std::vector<Candidate> singles;
    for (int device = 0; device < graph_.device_count(); ++device) {
      singles.push_back(estimated(all_on(graph_, device)));
    }
    const Assignment& single = std::ranges::min_element(singles, {}, &Candidate::score)->devices;

    const Candidate alone = {predicted(single), single};
    Candidate best = alone;
    std::vector<Assignment> judged = {single};
    for (Candidate& candidate : refined_guesses(singles)) {
      if (std::ranges::find(judged, candidate.devices) != judged.end()) continue;
      judged.push_back(candidate.devices);
      candidate.score = predicted(candidate.devices);
      if (candidate.score.beats(best.score)) best = std::move(candidate);
    }
    refine(
        best, [&](const Assignment& devices) { return predicted(devices); },
        std::min(kMostTrials, kMostPartitioned / std::ssize(function_.ops)));
    if (gains_too_little(best, alone.score)) best = alone;
    return {best.devices, reasons_for(best.devices, singles)};
  }

 private:
  static bool is_on_one_device(const Assignment& devices) {
    return std::ranges::count(devices, devices[0]) == std::ssize(devices);
  }

  bool gains_too_little(const Candidate& best, Score alone) const {
    const bool has_pins = std::ssize(movable_) < graph_.task_count();
    if (!for_latency_ || has_pins || is_on_one_device(best.devices)) return false;
    alone.seconds -= kLeastSecondsSaved;
    return !best.score.beats(alone);
  }

  Score score_of(const Assignment& devices, double latency, double seconds_per_request,
                 int64_t partitions) const {
    std::vector<bool> used(graph_.profile.size());
    for (const int device : devices) used[device] = true;
    Score score = {.seconds =
                       for_latency_ ? latency : seconds_per_request + kWeightOfLatency * latency};
    score.seconds *= 1 + kGainPerDevice * static_cast<double>(std::ranges::count(used, true) - 1);
    if (!for_latency_) score.seconds *= 1 + kGainPerDoubling * std::log2(partitions);
    if (!has_budgets_) return score;
    const std::vector<MemoryNeed> needs = memory_needs(graph_, devices);
    for (size_t device = 0; device < needs.size(); ++device) {
      score.bytes_over_budget += std::max(needs[device].least() - budgets_[device], 0.0);
      score.padding_over_budget += std::max(needs[device].padded() - budgets_[device], 0.0);
    }
    return score;
  }

  Score estimate(const Assignment& devices) const {
    Rehearsal rehearsal(graph_);
    for (const int task : graph_.by_urgency) rehearsal.run(task, devices[task]);
    return score_of(devices, rehearsal.latency(), rehearsal.seconds_per_request(),
                    rehearsal.partitions());
  }

  Candidate estimated(Assignment devices) const { return {estimate(devices), std::move(devices)}; }

  Score predicted(const Assignment& devices) {
    assign(function_, dispatches_, devices);
    const Schedule schedule = partition(function_, graph_.device_count());
    const Prediction prediction = predict(function_, schedule, graph_.profile);
    return score_of(devices, prediction.latency, prediction.seconds_per_request,
                    std::ranges::count(schedule.steps, Step::Kind::kExecute, &Step::kind));
  }

  void refine(Candidate& candidate, Refiner::Judge judge, int64_t trials) const {
    Refiner(candidate, graph_.device_count(), std::move(judge), trials).run(movable_);
  }

  // The best of them, each before and after, since refinement may exploit the estimate's errors.
  std::vector<Candidate> refined_guesses(const std::vector<Candidate>& singles) const {
    std::vector<Candidate> guesses = singles;
    const auto add = [&](Assignment devices) {
      if (std::ranges::find(guesses, devices, &Candidate::devices) != guesses.end()) return;
      guesses.push_back(estimated(std::move(devices)));
    };
    for (const bool look_ahead : {true, false}) add(list_schedule(graph_, look_ahead));
    if (has_budgets_ || !for_latency_) {
      for (const std::vector<int>& order : stage_orders(singles)) {
        add(fill_stages(graph_, order, budgets_, !for_latency_));
      }
    }

    // Judging them takes a partitioning each, so a huge graph gets only the best.
    const bool is_huge = std::ssize(function_.ops) > kMostPartitioned / kGuessesRefined;
    std::vector<Candidate> chosen;
    for (int rank = 0; rank < (is_huge ? 1 : kGuessesRefined) && !guesses.empty(); ++rank) {
      const auto next = std::ranges::min_element(guesses, {}, &Candidate::score);
      if (!is_huge) chosen.push_back(*next);
      refine(
          *next, [&](const Assignment& devices) { return estimate(devices); },
          kMostRehearsed / kGuessesRefined / graph_.task_count());
      chosen.push_back(std::move(*next));
      guesses.erase(next);
    }
    return chosen;
  }

  // The devices as they were declared; and from the fastest to the slowest, starting anywhere.
  std::vector<std::vector<int>> stage_orders(const std::vector<Candidate>& singles) const {
    constexpr int kMostTurns = 4;
    std::vector<int> order(graph_.profile.size());
    std::iota(order.begin(), order.end(), 0);
    std::vector<std::vector<int>> orders = {order};
    std::ranges::sort(order, {}, [&](int it) { return std::pair(singles[it].score.seconds, it); });
    for (int turn = 0; turn < std::min(kMostTurns, graph_.device_count()); ++turn) {
      if (order != orders[0]) orders.push_back(order);
      std::ranges::rotate(order, order.end() - 1);
    }
    return orders;
  }

  std::vector<Reason> reasons_for(const Assignment& devices,
                                  const std::vector<Candidate>& singles) const {
    const auto fastest = std::ranges::min_element(
        singles, {}, [](const Candidate& single) { return single.score.seconds; });
    const bool forced_off = fastest->score.padding_over_budget > 0 &&
                            fastest->score.seconds <= estimate(devices).seconds;
    const bool on_one = is_on_one_device(devices);
    const auto reason_for = [&](int task) {
      if (forced_off && devices[task] != fastest->devices[task]) return Reason::kBudget;
      if (on_one) return Reason::kOneDevice;
      const std::vector<double>& seconds = graph_.tasks[task].seconds;
      const auto as_fast = [&](double other) { return other <= seconds[devices[task]]; };
      if (std::ranges::count_if(seconds, as_fast) == 1) return Reason::kFastest;
      return for_latency_ ? Reason::kSooner : Reason::kBalance;
    };
    std::vector<Reason> reasons;
    for (int task = 0; task < graph_.task_count(); ++task) reasons.push_back(reason_for(task));
    return reasons;
  }

  ir::Function& function_;
  std::span<const ir::Dispatch> dispatches_;
  const TaskGraph& graph_;
  bool for_latency_;
  std::vector<double> budgets_;
  bool has_budgets_;
  std::vector<int> movable_;
};

}  // namespace

Choice search_placement(ir::Function& function, std::span<const ir::Dispatch> dispatches,
                        const TaskGraph& graph, const Goal& goal) {
  return PlacementSearch(function, dispatches, graph, goal).run();
}

void assign(ir::Function& function, std::span<const ir::Dispatch> dispatches,
            const Assignment& devices) {
  for (size_t index = 0; index < dispatches.size(); ++index) {
    for (const ir::ValueId value : dispatches[index].ops) {
      function.ops[value].device = devices[index];
    }
  }
}

}  // namespace plait::compiler
