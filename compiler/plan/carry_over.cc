#include "compiler/plan/carry_over.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "compiler/plan/obey.h"
#include "compiler/plan/shardings.h"

namespace plait::compiler {
namespace {

// A node that is cheap to repeat is in several dispatches, and says less about each.
using Votes = std::map<int, double>;

std::map<std::string, Votes> votes_of_nodes(const Plan& plan, std::span<const DeviceSpec> devices) {
  std::map<std::string, std::vector<int>> homes;
  const std::vector<Plan::Function>& functions = plan.functions.value();
  for (size_t index = 0; index < functions.size(); ++index) {
    for (size_t number = 0; number < functions[index].dispatches.size(); ++number) {
      const Plan::Dispatch& dispatch = functions[index].dispatches[number];
      try {
        const int device = device_named(dispatch.device, devices);
        for (const std::string& node : dispatch.nodes) homes[node].push_back(device);
      } catch (const Error& error) {
        throw error.at(fmt::format("{}: functions[{}].dispatches[{}]", plan.path, index, number));
      }
    }
  }
  std::map<std::string, Votes> votes;
  for (const auto& [node, list] : homes) {
    for (const int device : list) votes[node][device] += 1 / static_cast<double>(list.size());
  }
  return votes;
}

}  // namespace

bool lists_dispatches_of(const Plan& plan, std::span<const DeviceSpec> devices,
                         const ir::Program& program) {
  const auto is_same = [&](const Plan::Function& listed, const ir::Function& function) {
    const auto agrees = [&](const Plan::Dispatch& entry, const ir::Dispatch& dispatch) {
      const std::optional<int>& pin = function.ops[dispatch.ops[0]].device;
      return entry.nodes == nodes_of(function, dispatch) &&
             (!pin || devices[*pin % devices.size()].name == entry.device);
    };
    return listed.name == valid_utf8(function.name) &&
           std::ranges::equal(listed.dispatches, ir::dispatches_of(function), agrees);
  };
  return std::ranges::equal(plan.functions.value(), program.functions, is_same);
}

void carry_over_dispatches(const Plan& plan, std::span<const DeviceSpec> devices,
                           ir::Program& program) {
  const std::map<std::string, Votes> known = votes_of_nodes(plan, devices);
  int64_t named = 0;
  int64_t strangers = 0;
  int device = 0;
  for (ir::Function& function : program.functions) {
    for (const ir::Dispatch& dispatch : ir::dispatches_of(function)) {
      const std::vector<std::string> nodes = nodes_of(function, dispatch);
      Votes votes;
      for (const std::string& node : nodes) {
        if (!known.contains(node)) continue;
        for (const auto& [candidate, weight] : known.at(node)) votes[candidate] += weight;
      }
      named += nodes.empty() ? 0 : 1;
      strangers += !nodes.empty() && votes.empty() ? 1 : 0;
      if (!votes.empty())
        device = std::ranges::max_element(votes, {}, &Votes::value_type::second)->first;
      if (const auto pin = function.ops[dispatch.ops[0]].device)
        device = *pin % static_cast<int>(devices.size());
      for (const ir::ValueId value : dispatch.ops) function.ops[value].device = device;
    }
  }
  if (4 * strangers > named) {
    reject("{}: is the plan of another model: it has no node of {} of the {} dispatches", plan.path,
           strangers, named);
  }
}

std::vector<std::optional<Plan::Chosen>> carry_over_shardings(const Plan& plan,
                                                              const ir::Program& program) {
  using Site = std::pair<size_t, ir::ValueId>;       // A function, and an op of it.
  std::map<std::string, std::set<Site>> free_sites;  // By label.
  std::vector<std::string> names;
  for (const ir::Function& function : program.functions) {
    for (ir::ValueId value = 0; value < std::ssize(function.ops); ++value)
      free_sites[label_of(function.ops[value])].emplace(names.size(), value);
    names.push_back(valid_utf8(function.name));
  }
  // For each of the plan's functions, how far its latest op has moved. The next has moved alike.
  std::map<std::string, int64_t> drifts;
  std::vector<std::optional<Plan::Chosen>> result;
  for (const Plan::Chosen& old : plan.chosen) {
    int64_t& drift = drifts[old.function];
    const auto distance = [&](const Site& site) {
      return std::pair(names[site.first] != old.function, std::abs(site.second - old.op - drift));
    };
    std::set<Site>& sites = free_sites[old.pattern];
    std::optional<Site> best;
    for (const Site& site : sites) {
      const ir::Op& op = program.functions[site.first].ops[site.second];
      if (can_take(op, old) && (!best || distance(site) < distance(*best))) best = site;
    }
    result.emplace_back();
    if (!best) continue;
    result.back() = Plan::Chosen{old, names[best->first], best->second};
    drift = best->second - old.op;
    sites.erase(*best);
  }
  return result;
}

}  // namespace plait::compiler
