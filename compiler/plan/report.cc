#include "compiler/plan/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/utf8.h"
#include "compiler/plan/pattern.h"
#include "compiler/plan/shardings.h"
#include "compiler/schedule/collective_cost.h"
#include "compiler/schedule/cost_model.h"
#include "compiler/schedule/footprint.h"

namespace plait::compiler {
namespace {

using Entries = std::vector<std::string>;

std::string member(const std::string& key, std::string_view value) {
  return fmt::format("{}: {}", json_quote(key), value);
}

std::string inline_object(const Entries& members) {
  return fmt::format("{{{}}}", fmt::join(members, ", "));
}

std::string inline_texts(Entries texts) {
  std::ranges::transform(texts, texts.begin(), json_quote);
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

// A line for each entry, between the two `brackets`, which are themselves at `depth`.
std::string block(std::string_view brackets, const Entries& entries, size_t depth) {
  if (entries.empty()) return std::string(brackets);
  const std::string indent = '\n' + std::string(2 * depth, ' ');
  return fmt::format("{}{}  {}{}{}", brackets[0], indent, fmt::join(entries, ',' + indent + "  "),
                     indent, brackets[1]);
}

std::string microseconds(double seconds) { return fmt::format("{:.1f}", seconds * 1e6); }

std::string sizes_text(const ir::Function& function) {
  Entries sizes;
  for (const ir::Symbol& symbol : function.symbols()) {
    sizes.push_back(member(symbol.name, fmt::format(R"({{"for_time": {}, "for_memory": {}}})",
                                                    symbol.typical, budgeted_extent(symbol))));
  }
  return block("{}", sizes, 3);
}

// Of the dispatches that really run, which later passes have added to those that the plan lists.
std::string work_text(const ir::Function& function, const Schedule& schedule) {
  Sizes sizes = Sizes::typical();
  double bytes = 0;
  double products = 0;
  double other = 0;
  for (const ir::Dispatch& dispatch : schedule.dispatches) {
    const Demand demand(function, dispatch, sizes);
    bytes += demand.bytes + demand.streamed;
    products += demand.products;
    other += demand.other;
  }
  return fmt::format(R"({{"dispatches": {}, "bytes_moved": {:.0f}, "product_flops": {:.0f}, )"
                     R"("other_work": {:.0f}}})",
                     schedule.dispatches.size(), bytes, products, other);
}

// How many of each kind.
std::string collectives_text(const ir::Function& function, const Schedule& schedule) {
  std::map<std::string, int> counts;
  for (const Step& step : schedule.steps) {
    if (step.kind == Step::Kind::kCollective)
      ++counts[std::string(collective_name(function, step))];
  }
  Entries members;
  for (const auto& [name, count] : counts) members.push_back(member(name, std::to_string(count)));
  return inline_object(members);
}

double seconds_of(const ir::Function& function, const ir::Dispatch& dispatch,
                  const ir::Collectives& collectives, Sizes& sizes, const Profile& profile) {
  if (const std::optional<ir::ValueId> whole = dispatch.collective)
    return collective_seconds(function, *whole, collectives.at(*whole), sizes, profile);
  return Demand(function, dispatch, sizes)
      .seconds_on(profile[device_of(function.ops[dispatch.ops[0]])]);
}

std::string prediction_text(const ir::Function& function, const Schedule& schedule,
                            const Profile& profile, std::span<const DeviceSpec> devices) {
  const Prediction prediction = predict(function, schedule, profile);
  Entries busy;
  for (size_t device = 0; device < devices.size(); ++device) {
    busy.push_back(member(devices[device].name, microseconds(prediction.busy_seconds[device])));
  }
  return block(
      "{}",
      {member("latency_us", microseconds(prediction.latency)),
       member("pipelined_us", microseconds(prediction.seconds_per_request)),
       member("busy_us", inline_object(busy)), member("work", work_text(function, schedule)),
       member("collectives", collectives_text(function, schedule))},
      3);
}

// As budgets count it: the constants of every function, and one call of this one.
std::string memory_text(const ir::Function& function, const Schedule& schedule,
                        const MemoryPlan& memory, std::span<const int64_t> all_constants,
                        std::span<const DeviceSpec> devices) {
  Entries peaks;
  for (int device = 0; device < std::ssize(devices); ++device) {
    Sizes sizes(budgeted_extent);
    const Footprint call(function, schedule, memory, device, sizes);
    const int64_t constants = all_constants[device];
    peaks.push_back(
        member(devices[device].name,
               fmt::format(R"({{"total": {}, "constants": {}, "intermediates": {}, "scratch": {}, )"
                           R"("inputs_and_outputs": {}}})",
                           constants + call.per_call(), constants, call.arena, call.scratch,
                           call.inputs_and_outputs)));
  }
  return block("{}", peaks, 3);
}

// Passes after placement may turn a listed dispatch into several, which start with the same node.
// Listed ones that start alike share the time of those in proportion.
Plan::Function with_final_times(Plan::Function listed, const ir::Function& function,
                                const Schedule& schedule, const Plan& plan,
                                const Profile& profile) {
  std::map<std::pair<std::string, std::string>, double> before, after;
  const auto key = [](const std::string& device, const Entries& nodes) {
    return std::pair(device, nodes.empty() ? "" : nodes[0]);
  };
  Sizes sizes = Sizes::typical();
  for (const ir::Dispatch& dispatch : schedule.dispatches) {
    const int device = device_of(function.ops[dispatch.ops[0]]);
    after[key(plan.devices[device].name, nodes_of(function, dispatch))] +=
        seconds_of(function, dispatch, schedule.collectives, sizes, profile);
  }
  for (const Plan::Dispatch& it : listed.dispatches) {
    before[key(it.device, it.nodes)] += it.predicted_seconds;
  }
  for (Plan::Dispatch& it : listed.dispatches) {
    const auto found = after.find(key(it.device, it.nodes));
    if (found == after.end() || it.predicted_seconds == 0) continue;
    it.predicted_seconds *= found->second / before[found->first];
  }
  return listed;
}

std::string dispatches_text(const Plan::Function& function) {
  Entries lines;
  for (const Plan::Dispatch& dispatch : function.dispatches) {
    lines.push_back(inline_object({member("device", json_quote(dispatch.device)),
                                   member("why", json_quote(dispatch.why)),
                                   member("predicted_us", microseconds(dispatch.predicted_seconds)),
                                   member("nodes", inline_texts(dispatch.nodes))}));
  }
  return block("[]", lines, 3);
}

}  // namespace

void list_dispatches(const ir::Function& function, std::span<const std::string> reasons,
                     const Profile& profile, Plan& plan) {
  Plan::Function listed = {function.name};
  const ir::Collectives collectives = ir::collectives_of(function);
  Sizes sizes = Sizes::typical();
  for (const ir::Dispatch& dispatch : ir::dispatches_of(function)) {
    const int device = device_of(function.ops[dispatch.ops[0]]);
    Plan::Dispatch entry = {nodes_of(function, dispatch), plan.devices[device].name,
                            reasons[listed.dispatches.size()],
                            seconds_of(function, dispatch, collectives, sizes, profile)};
    const auto pin = std::ranges::find_if(plan.pins, [&](const Plan::Pin& pin) {
      return pin.device == entry.device && std::ranges::any_of(entry.nodes, [&](const auto& node) {
               return matches(pin.pattern, node);
             });
    });
    if (pin != plan.pins.end()) entry.why = "pinned by " + pin->pattern;
    listed.dispatches.push_back(std::move(entry));
  }
  if (!plan.functions) plan.functions.emplace();
  plan.functions->push_back(std::move(listed));
}

std::string plan_text(const Plan& plan, const ir::Program& program,
                      std::span<const Schedule> schedules, std::span<const MemoryPlan> memory,
                      const Profile& profile) {
  Entries devices;
  for (const DeviceSpec& device : plan.devices) devices.push_back(device.to_string());
  Entries pins;
  for (const Plan::Pin& pin : plan.pins)
    pins.push_back(member(pin.pattern, json_quote(pin.device)));
  Entries shardings;
  for (const Plan::Sharding& sharding : plan.shardings)
    shardings.push_back(member(sharding.pattern, sharding_text(sharding)));
  const std::vector<int64_t> constants = constant_bytes(program, memory.first(schedules.size()));
  Entries chosen;
  for (const Plan::Chosen& sharding : plan.chosen) chosen.push_back(chosen_text(sharding));
  Entries functions;
  for (size_t index = 0; index < schedules.size(); ++index) {
    const ir::Function& function = program.functions[index];
    const Schedule& schedule = schedules[index];
    Entries members = {member("name", json_quote(function.name))};
    // The others only make calls, and how many is not known.
    if (function.is_straight()) {
      members.insert(
          members.end(),
          {member("sizes", sizes_text(function)),
           member("predicted", prediction_text(function, schedule, profile, plan.devices)),
           member("peak_bytes",
                  memory_text(function, schedule, memory[index], constants, plan.devices))});
    }
    const Plan::Function listed =
        with_final_times(plan.functions.value()[index], function, schedule, plan, profile);
    members.push_back(member("dispatches", dispatches_text(listed)));
    functions.push_back(block("{}", members, 2));
  }
  return block(
             "{}",
             {member("version", std::to_string(Plan::kVersion)),
              member("plait", json_quote(PLAIT_VERSION)),
              member("model", json_quote(plan.model.value())),
              member("devices", inline_texts(devices)),
              member("dimensions", inline_texts(plan.dimensions.value())),
              member("pins", block("{}", pins, 1)), member("shardings", block("{}", shardings, 1)),
              member("mesh", json_quote(plan.mesh)),
              member("chosen_shardings", block("[]", chosen, 1)),
              member("functions", block("[]", functions, 1)),
              member("flags", inline_texts(plan.flags)),
              member("digest", json_quote(plan.compute_digest()))},
             0) +
         '\n';
}

}  // namespace plait::compiler
