#include "compiler/plan/obey.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "compiler/ir/control.h"
#include "compiler/plan/pattern.h"
#include "compiler/schedule/json.h"

namespace plait::compiler {
namespace {

// Runs `work`, and puts `place` in front of its error.
template <typename Work>
void within(std::string_view place, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    throw error.at(place);
  }
}

// The device that a pinned op will run on.
const std::string& home_of(const ir::Op& op, std::span<const DeviceSpec> devices) {
  return devices[op.device.value_or(0) % devices.size()].name;
}

bool has_bodies(const ir::Op& op) {
  return op.is(ir::Call::Form::kBranch) || op.is(ir::Call::Form::kLoop);
}

class Pinner {
 public:
  Pinner(ir::Program& program, std::span<const DeviceSpec> devices) : devices_(devices) {
    for (ir::Function& function : program.functions) functions_[function.name] = &function;
    for (ir::Function& function : program.functions) {
      for (ir::Op& op : function.ops) {
        op.dispatch.reset();  // Pins may part the ops of a dispatch.
        if (has_bodies(op)) add_bodies(op);
        if (!op.runs_on_device()) continue;
        for (const std::string& node : nodes_of(op)) nodes_.push_back({valid_utf8(node), &op});
      }
    }
  }

  void apply(const Plan::Pin& pin, bool must_match) {
    const int device = device_named(pin.device, devices_);
    bool matched = false;
    for (const auto& [name, op] : nodes_) {
      if (!matches(pin.pattern, name)) continue;
      matched = true;
      if (!op->device) {
        op->device = device;
        pinned_by_[op] = &pin;
      } else if (home_of(*op, devices_) != pin.device) {
        reject(
            "puts the node {} on {}, but {} puts it on {}", quote(name), quote(pin.device),
            pinned_by_.contains(op) ? "the pin " + quote(pinned_by_[op]->pattern) : "the program",
            quote(home_of(*op, devices_)));
      }
    }
    if (must_match && !matched) {
      fail(ErrorCode::kNotFound, "matches no node that computes anything{}", hint(pin.pattern));
    }
  }

 private:
  struct Node {
    std::string name;
    ir::Op* op;
  };

  // The node of a branch or a loop stands for all that it holds.
  void add_bodies(const ir::Op& control) {
    std::set<std::string> seen;
    for (std::vector<const ir::Op*> pending = {&control}; !pending.empty();) {
      const std::vector<std::string> bodies = ir::callees_of(*pending.back());
      pending.pop_back();
      for (const std::string& body : bodies) {
        if (!seen.insert(body).second) continue;
        for (ir::Op& op : functions_.at(body)->ops) {
          if (has_bodies(op)) pending.push_back(&op);
          if (!op.runs_on_device()) continue;
          for (const std::string& node : control.sources) nodes_.push_back({valid_utf8(node), &op});
        }
      }
    }
  }

  std::string hint(const std::string& pattern) const {
    std::vector<std::string> names;
    for (const Node& node : nodes_) names.push_back(node.name);
    return fmt::format(
        "{}; one that only passes on a value or a shape, as Identity and Shape do, "
        "runs nowhere, and --write-plan lists the others",
        hint_for_pattern(pattern, names));
  }

  std::span<const DeviceSpec> devices_;
  std::map<std::string, ir::Function*> functions_;
  std::vector<Node> nodes_;
  std::map<const ir::Op*, const Plan::Pin*> pinned_by_;
};

void apply_dispatch(const Plan::Dispatch& listed, const ir::Dispatch& dispatch,
                    std::span<const DeviceSpec> devices, ir::Function& function) {
  const std::vector<std::string> nodes = nodes_of(function, dispatch);
  if (const auto [theirs, ours] = std::ranges::mismatch(listed.nodes, nodes);
      theirs != listed.nodes.end() || ours != nodes.end()) {
    reject("has {} where the program's dispatch has {}: {}",
           theirs == listed.nodes.end() ? "no more nodes" : quote(*theirs),
           ours == nodes.end() ? "no more nodes" : quote(*ours), kStaleList);
  }
  const int device = device_named(listed.device, devices);
  for (const ir::ValueId value : dispatch.ops) {
    ir::Op& op = function.ops[value];
    if (op.device && home_of(op, devices) != listed.device) {
      reject("puts {} on {}, but it is pinned to {}", quote(dispatch.label), quote(listed.device),
             quote(home_of(op, devices)));
    }
    op.device = device;
  }
}

}  // namespace

int device_named(const std::string& name, std::span<const DeviceSpec> devices) {
  const auto found = std::ranges::find(devices, name, &DeviceSpec::name);
  if (found != devices.end()) return static_cast<int>(found - devices.begin());
  std::vector<std::string> names;
  for (const DeviceSpec& device : devices) names.push_back(device.name);
  fail(ErrorCode::kNotFound, "there is no device {}{}; the devices are {}", quote(name),
       suggestion(name, names), fmt::join(names, ", "));
}

void apply_pins(const Plan& plan, std::span<const DeviceSpec> devices, ir::Program& program) {
  if (plan.model && !plan.is_from_other_release() && plan.model != fingerprint_of(program)) {
    reject("{}: is the plan of another model: its \"model\" is {}, and this one's is {}", plan.path,
           quote(*plan.model), quote(fingerprint_of(program)));
  }
  if (plan.pins.empty()) return;
  Pinner pinner(program, devices);
  for (const Plan::Pin& pin : plan.pins) {
    within(fmt::format("{}: pins[{}]", plan.path, quote(pin.pattern)),
           [&] { pinner.apply(pin, /*must_match=*/!plan.is_from_other_release()); });
  }
}

std::vector<std::string> require_pinned_work(const Plan& plan, const ir::Program& program) {
  std::vector<std::string> idle;
  for (const Plan::Pin& pin : plan.pins) idle.push_back(pin.pattern);
  for (const ir::Function& function : program.functions) {
    for (const ir::Op& op : function.ops) {
      if (idle.empty() || !(op.runs_on_device() || has_bodies(op))) continue;
      for (const std::string& node : nodes_of(op)) {
        const std::string name = valid_utf8(node);
        std::erase_if(idle, [&](const std::string& pattern) { return matches(pattern, name); });
      }
    }
  }
  if (idle.empty() || plan.is_from_other_release()) return idle;
  reject(
      "{}: pins[{}]: what it matches was simplified away, being constant, unused or a repeat, "
      "so it runs nowhere; remove the pin",
      plan.path, quote(idle[0]));
}

void apply_dispatches(const Plan& plan, std::span<const DeviceSpec> devices, ir::Program& program) {
  const std::vector<Plan::Function>& functions = plan.functions.value();
  if (functions.size() != program.functions.size()) {
    reject("{}: functions: lists {}, and the program has {}", plan.path, functions.size(),
           program.functions.size());
  }
  for (size_t index = 0; index < functions.size(); ++index) {
    const std::string place = fmt::format("{}: functions[{}]", plan.path, index);
    const auto& [name, listed] = functions[index];
    ir::Function& function = program.functions[index];
    if (name != valid_utf8(function.name)) {
      reject("{}: is {}, and the program's is {}", place, quote(name), quote(function.name));
    }
    const std::vector<ir::Dispatch> dispatches = ir::dispatches_of(function);
    for (size_t number = 0; number < std::min(listed.size(), dispatches.size()); ++number) {
      within(fmt::format("{}.dispatches[{}]", place, number),
             [&] { apply_dispatch(listed[number], dispatches[number], devices, function); });
    }
    if (listed.size() != dispatches.size()) {
      reject("{}.dispatches: lists {}, and the program has {}: {}", place, listed.size(),
             dispatches.size(), kStaleList);
    }
  }
}

}  // namespace plait::compiler
