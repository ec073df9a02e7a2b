#include "compiler/plan/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "base/text.h"
#include "compiler/ir/control.h"
#include "compiler/schedule/collective_cost.h"
#include "compiler/schedule/cost_model.h"
#include "compiler/schedule/footprint.h"

namespace plait::compiler {
namespace {

// Devices whose weights and peaks are within this part of each other's share a row.
constexpr double kLikeness = 0.05;
constexpr size_t kMostRunsNamed = 2;

std::string format_seconds(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 1e-3) return fmt::format("{:.2f} ms", seconds * 1e3);
  return fmt::format("{:.1f} us", seconds * 1e6);
}

// The first column is aligned to the left, and the others to the right.
std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t n = 0; n < row.size(); ++n) widths[n] = std::max(widths[n], row[n].size());
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t n = 0; n < row.size(); ++n) {
      text += n == 0 ? fmt::format("  {:<{}}", row[n], widths[n])
                     : fmt::format("  {:>{}}", row[n], widths[n]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

// As in " at batch = 1, past = 128".
std::string extents_text(std::span<const ir::Symbol> symbols, const Sizes::Choice& extent_of) {
  std::string text;
  for (const ir::Symbol& symbol : symbols) {
    text += fmt::format("{} {} = {}", text.empty() ? " at" : ",", printable(symbol.name),
                        extent_of(symbol));
  }
  return text;
}

// Those of its inputs and of the state that it loads.
std::vector<ir::Symbol> symbols_at_entry(const ir::Function& function) {
  const ir::Definitions definitions(function);
  std::vector<ir::Symbol> symbols = function.symbols();
  std::erase_if(symbols, [&](const ir::Symbol& symbol) {
    const ir::ValueId value = definitions.of(symbol);
    return value != ir::Definitions::kAtEntry &&
           !(function.ops[value].kind == ir::OpKind::kResult &&
             function.ops[value - 1].is(ir::Call::Form::kLoad));
  });
  return symbols;
}

// What one call takes.
struct CallCost {
  struct Traffic {
    int64_t count = 0;
    double bytes = 0;
  };

  double latency = 0;
  double seconds_per_request = 0;
  std::vector<double> busy_seconds;
  std::map<std::string, Traffic> exchanges;  // By kind.

  // `next` starts when this has ended.
  void append(const CallCost& next) {
    latency += next.latency;
    seconds_per_request += next.seconds_per_request;
    busy_seconds.resize(std::max(busy_seconds.size(), next.busy_seconds.size()));
    for (size_t n = 0; n < next.busy_seconds.size(); ++n) busy_seconds[n] += next.busy_seconds[n];
    for (const auto& [kind, traffic] : next.exchanges) {
      exchanges[kind].count += traffic.count;
      exchanges[kind].bytes += traffic.bytes;
    }
  }
};

CallCost cost_of_schedule(const ir::Function& function, const Schedule& schedule,
                          const Profile& profile) {
  Prediction prediction = predict(function, schedule, profile);
  CallCost cost = {prediction.latency, prediction.seconds_per_request,
                   std::move(prediction.busy_seconds)};
  Sizes sizes = Sizes::typical();
  for (const Step& step : schedule.steps) {
    if (step.kind == Step::Kind::kCollective) {
      CallCost::Traffic& traffic = cost.exchanges[std::string(collective_name(function, step))];
      ++traffic.count;
      traffic.bytes += collective_bytes(function, step.value, sizes);
    }
    if (step.kind != Step::Kind::kTransfer) continue;
    const ir::Op& op = function.ops[step.value];
    if (!op.runs_on_device()) continue;
    const bool is_near = profile[step.device].machine == profile[device_of(op)].machine;
    CallCost::Traffic& traffic = cost.exchanges[is_near ? "transfers" : "transfers between hosts"];
    ++traffic.count;
    traffic.bytes += bounded_bytes(op.type, sizes);
  }
  return cost;
}

class Summary {
 public:
  Summary(const ir::Program& program, std::span<const Schedule> schedules,
          std::span<const MemoryPlan> memory, std::span<const DeviceSpec> devices,
          const Profile& profile)
      : program_(program),
        callees_(program),
        devices_(devices),
        peaks_(peak_memory(program, schedules, memory)),
        costs_(schedules.size()),
        is_settled_(schedules.size()) {
    for (size_t index = 0; index < schedules.size(); ++index) {
      if (!program.functions[index].is_straight()) continue;
      costs_[index] = cost_of_schedule(program.functions[index], schedules[index], profile);
      is_settled_[index] = true;
    }
  }

  std::string text() && {
    std::string text;
    bool is_complete = true;
    std::vector<ir::Symbol> symbols;
    for (size_t index = 0; index < costs_.size(); ++index) {
      const ir::Function& function = program_.functions[index];
      if (function.linkage != ir::Linkage::kExported) continue;
      for (const ir::Symbol& symbol : symbols_at_entry(function)) {
        if (std::ranges::count(symbols, symbol.name, &ir::Symbol::name) == 0)
          symbols.push_back(symbol);
      }
      is_complete &= cost_of(index).has_value();
      text += times_text(index);
    }
    for (size_t index = 0; index < costs_.size() && !is_complete; ++index) {
      const ir::Function& function = program_.functions[index];
      if (function.linkage == ir::Linkage::kPrivate && function.is_straight())
        text += times_text(index);
    }
    return text + fmt::format("\nMemory of each device{}\n{}",
                              extents_text(symbols, budgeted_extent), memory_table());
  }

 private:
  // Nothing if that depends on branches, loops, recursion or imports.
  const std::optional<CallCost>& cost_of(size_t index) {
    const ir::Function& function = program_.functions[index];
    if (is_settled_[index] || function.linkage == ir::Linkage::kImported) return costs_[index];
    is_settled_[index] = true;
    CallCost total;
    for (const ir::Op& op : function.ops) {
      if (ir::callees_of(op).empty()) continue;
      const auto& part = cost_of(&callees_.at(op.call.callee) - program_.functions.data());
      if (!op.is(ir::Call::Form::kOnce) || !part) return costs_[index];
      total.append(*part);
    }
    return costs_[index] = std::move(total);
  }

  std::string times_text(size_t index) {
    const ir::Function& function = program_.functions[index];
    const std::string title = fmt::format(
        "\n{}{}\n", printable(function.name),
        extents_text(symbols_at_entry(function), [](const ir::Symbol& it) { return it.typical; }));
    const std::optional<CallCost>& cost = cost_of(index);
    if (!cost) return title + "  takes as long as the parts that its control flow runs\n";
    std::vector<std::vector<std::string>> rows = {
        {"latency", format_seconds(cost->latency)},
        {"per request, with many in flight", format_seconds(cost->seconds_per_request)}};
    const auto working = std::ranges::count_if(cost->busy_seconds, [](double s) { return s > 0; });
    rows.push_back({"devices at work", fmt::format("{} of {}", working, devices_.size())});
    double bytes = 0;
    for (const auto& [kind, traffic] : cost->exchanges) bytes += traffic.bytes;
    rows.push_back({"exchanged between devices", format_bytes(bytes)});
    for (const auto& [kind, traffic] : cost->exchanges)
      rows.push_back({fmt::format("  {}: {}", kind, traffic.count), format_bytes(traffic.bytes)});
    return title + format_table(rows);
  }

  bool are_alike(int a, int b) const {
    const auto is_near = [](int64_t x, int64_t y) {
      return static_cast<double>(std::abs(x - y)) <=
             kLikeness * static_cast<double>(std::max(x, y));
    };
    return devices_[a].kinds == devices_[b].kinds && devices_[a].budget == devices_[b].budget &&
           is_near(peaks_[a].constants, peaks_[b].constants) &&
           is_near(peaks_[a].total(), peaks_[b].total());
  }

  // Runs of neighbours are named by their ends.
  std::string names_text(std::span<const int> members) const {
    std::vector<std::string> runs;
    for (size_t first = 0, last = 0; first < members.size(); first = ++last) {
      if (runs.size() == kMostRunsNamed) {
        runs.push_back(fmt::format("{} more", members.size() - first));
        break;
      }
      while (last + 1 < members.size() && members[last + 1] == members[last] + 1) ++last;
      runs.push_back(printable(devices_[members[first]].name));
      if (last > first) runs.back() += " to " + printable(devices_[members[last]].name);
    }
    return fmt::to_string(fmt::join(runs, ", "));
  }

  // A row has the most that any of its devices needs.
  std::string memory_table() const {
    std::vector<std::vector<int>> sets;
    for (int device = 0; device < std::ssize(devices_); ++device) {
      const auto set = std::ranges::find_if(
          sets, [&](const std::vector<int>& it) { return are_alike(it[0], device); });
      (set == sets.end() ? sets.emplace_back() : *set).push_back(device);
    }
    std::vector<std::vector<std::string>> rows = {
        {"devices", "count", "weights", "peak", "budget"}};
    for (const std::vector<int>& members : sets) {
      int64_t weights = 0;
      int64_t peak = 0;
      for (const int device : members) {
        weights = std::max(weights, peaks_[device].constants);
        peak = std::max(peak, peaks_[device].total());
      }
      const std::optional<int64_t>& budget = devices_[members[0]].budget;
      rows.push_back({names_text(members), std::to_string(members.size()), format_size(weights),
                      format_size(peak), budget ? format_size(*budget) : "none"});
    }
    return format_table(rows);
  }

  const ir::Program& program_;
  ir::Callees callees_;
  std::span<const DeviceSpec> devices_;
  std::vector<PeakMemory> peaks_;
  // For each function.
  std::vector<std::optional<CallCost>> costs_;
  std::vector<bool> is_settled_;
};

}  // namespace

std::string summarise_plan(const ir::Program& program, std::span<const Schedule> schedules,
                           std::span<const MemoryPlan> memory, std::span<const DeviceSpec> devices,
                           const Profile& profile, std::string_view mesh) {
  std::string text = "Prediction from shapes and a profile. Nothing was run or measured.\n";
  if (!mesh.empty()) text += fmt::format("Mesh: {}\n", printable(mesh));
  return text + Summary(program, schedules, memory, devices, profile).text();
}

}  // namespace plait::compiler
