#include "compiler/plan/shardings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "base/utf8.h"
#include "compiler/plan/carry_over.h"
#include "compiler/plan/obey.h"
#include "compiler/plan/pattern.h"

namespace plait::compiler {
namespace {

// Without "shares", it has this many equal `pieces`, if that is known.
ir::Sharding::Cut read_cut(const JsonValue& object, std::optional<size_t> pieces) {
  ir::Sharding::Cut cut;
  if (const auto axis = object.find("axis"))
    cut.axis = static_cast<int>(axis->integer(-ir::kMaxAxes, ir::kMaxAxes - 1));
  if (const auto granule = object.find("by")) cut.granule = granule->integer(1, INT32_MAX);
  if (pieces && !object.find("shares")) {
    cut.shares.resize(*pieces, 1);
    return cut;
  }
  for (const JsonValue& share : object.at("shares").elements())
    cut.shares.push_back(share.integer(0, ir::kMostShare));
  return cut;
}

std::string cut_text(const ir::Sharding::Cut& cut) {
  return fmt::format(R"({}"shares": [{}], "by": {})",
                     cut.axis ? fmt::format(R"("axis": {}, )", *cut.axis) : "",
                     fmt::join(cut.shares, ", "), cut.granule);
}

ir::Sharding on_devices(const Plan::Sharding& wish, std::span<const DeviceSpec> devices) {
  ir::Sharding sharding = {wish.cuts};
  for (const std::string& name : wish.devices)
    sharding.devices.push_back(device_named(name, devices));
  return sharding;
}

bool can_be_split(const ir::Op& op) {
  return op.is_constant() || op.kind == ir::OpKind::kInput || op.runs_on_device();
}

int axis_count(const ir::Op& op) {
  return op.type.rank() + (op.reduction ? static_cast<int>(op.reduction->extents.size()) : 0);
}

void apply_chosen(const Plan::Chosen& chosen, std::span<const DeviceSpec> devices,
                  ir::Program& program) {
  const auto function = std::ranges::find_if(program.functions, [&](const ir::Function& it) {
    return valid_utf8(it.name) == chosen.function;
  });
  const bool exists = function != program.functions.end() && chosen.op < std::ssize(function->ops);
  ir::Op* op = exists ? &function->ops[chosen.op] : nullptr;
  if (op == nullptr || label_of(*op) != chosen.pattern || !can_be_split(*op) || op->device) {
    reject("op {} of {} is not {}, free to be split: {}", chosen.op, quote(chosen.function),
           quote(chosen.pattern), kStaleList);
  }
  op->sharding = on_devices(chosen, devices);
  check_sharding(*op->sharding, axis_count(*op));
}

class ShardingGiver {
 public:
  explicit ShardingGiver(ir::Program& program) {
    for (ir::Function& function : program.functions) {
      if (function.linkage != ir::Linkage::kImported) add_tensors(function);
    }
  }

  // Whether its pattern matches anything.
  bool apply(const Plan::Sharding& wish, std::span<const DeviceSpec> devices) {
    const ir::Sharding sharding = on_devices(wish, devices);
    bool is_met = false;
    for (size_t n = 0; n < names_.size(); ++n) {
      if (!matches(wish.pattern, names_[n])) continue;
      is_met = true;
      give(*ops_[n], quote(names_[n]), sharding, wish.pattern);
    }
    return is_met;
  }

  [[noreturn]] void refuse_unmatched(const std::string& pattern) const {
    fail(ErrorCode::kNotFound, "matches no input, weight, value or node that can be split{}",
         hint_for_pattern(pattern, names_));
  }

 private:
  // A node stands for its results, and not for the steps on the way to them.
  void add_tensors(ir::Function& function) {
    const std::vector<std::vector<ir::ValueId>> users = function.users();
    const std::vector<bool> returned = function.returned();
    for (size_t value = 0; value < function.ops.size(); ++value) {
      ir::Op& op = function.ops[value];
      if (!can_be_split(op)) continue;
      const auto is_outside = [&](ir::ValueId user) {
        return function.ops[user].sources != op.sources;
      };
      if (!op.name.empty()) names_.push_back(valid_utf8(op.name));
      if (returned[value] || std::ranges::any_of(users[value], is_outside)) {
        for (const std::string& node : op.sources) names_.push_back(valid_utf8(node));
      }
      ops_.resize(names_.size(), &op);
    }
  }

  void give(ir::Op& op, const std::string& name, ir::Sharding sharding,
            const std::string& pattern) {
    const int rank = op.type.rank();
    for (ir::Sharding::Cut& cut : sharding.cuts) {
      if (!cut.axis) continue;
      if (*cut.axis < -rank || *cut.axis >= rank)
        reject("{} has rank {}, and so no axis {}", name, rank, *cut.axis);
      if (*cut.axis < 0) *cut.axis += rank;
    }
    try {
      check_sharding(sharding, rank);
    } catch (const Error& error) {
      throw error.at(name);
    }
    if (op.device) reject("{} is pinned to one device, so it cannot be split", name);
    if (op.sharding && op.sharding != sharding) {
      reject("{} is split in another way by {}", name,
             given_by_.contains(&op) ? "the sharding " + quote(given_by_[&op]) : "the program");
    }
    if (!op.sharding) given_by_[&op] = pattern;
    op.sharding = std::move(sharding);
  }

  // Each name that an op goes by, and that op.
  std::vector<std::string> names_;
  std::vector<ir::Op*> ops_;
  std::map<const ir::Op*, std::string> given_by_;
};

}  // namespace

Plan::Sharding read_plan_sharding(const std::string& pattern, const JsonValue& object) {
  Plan::Sharding sharding = {pattern};
  const std::optional<JsonValue> grid = object.find("grid");
  grid ? object.allow_keys({"grid", "on"}) : object.allow_keys({"axis", "shares", "by", "on"});
  for (const JsonValue& device : object.at("on").elements())
    sharding.devices.push_back(device.text());
  if (sharding.devices.empty()) object.at("on").refuse("expected at least one device");
  if (!grid) {
    sharding.cuts.push_back(read_cut(object, sharding.devices.size()));
    return sharding;
  }
  for (const JsonValue& entry : grid->elements()) {
    entry.allow_keys({"axis", "shares", "by"});
    sharding.cuts.push_back(read_cut(entry, std::nullopt));
  }
  return sharding;
}

std::string sharding_text(const Plan::Sharding& sharding) {
  std::vector<std::string> cuts;
  for (const ir::Sharding::Cut& cut : sharding.cuts) cuts.push_back("{" + cut_text(cut) + "}");
  std::vector<std::string> devices = sharding.devices;
  std::ranges::transform(devices, devices.begin(), json_quote);
  return fmt::format(R"({{{}, "on": [{}]}})",
                     cuts.size() == 1 ? cut_text(sharding.cuts[0])
                                      : fmt::format(R"("grid": [{}])", fmt::join(cuts, ", ")),
                     fmt::join(devices, ", "));
}

Plan::Chosen read_chosen(const JsonValue& object) {
  object.allow_keys({"function", "op", "node", "sharding"});
  return {read_plan_sharding(object.at("node").text(), object.at("sharding")),
          object.at("function").text(), object.at("op").integer(0, INT32_MAX)};
}

std::string chosen_text(const Plan::Chosen& chosen) {
  return fmt::format(R"({{"function": {}, "op": {}, "node": {}, "sharding": {}}})",
                     json_quote(chosen.function), chosen.op, json_quote(chosen.pattern),
                     sharding_text(chosen));
}

std::string label_of(const ir::Op& op) {
  const std::vector<std::string> nodes = nodes_of(op);
  return nodes.empty() ? "" : valid_utf8(nodes[0]);
}

bool can_take(const ir::Op& op, const Plan::Sharding& sharding) {
  const auto has_axis = [&](const ir::Sharding::Cut& cut) { return cut.axis < axis_count(op); };
  return can_be_split(op) && !op.device && std::ranges::all_of(sharding.cuts, has_axis);
}

std::vector<Plan::Chosen> list_shardings(const ir::Program& program,
                                         std::span<const DeviceSpec> devices) {
  std::vector<Plan::Chosen> list;
  for (const ir::Function& function : program.functions) {
    for (ir::ValueId value = 0; value < std::ssize(function.ops); ++value) {
      const ir::Op& op = function.ops[value];
      if (!op.sharding) continue;
      Plan::Sharding sharding = {label_of(op), op.sharding->cuts};
      for (const int device : op.sharding->devices)
        sharding.devices.push_back(devices[device].name);
      list.push_back({std::move(sharding), valid_utf8(function.name), value});
    }
  }
  return list;
}

void apply_chosen_shardings(const Plan& plan, std::span<const DeviceSpec> devices,
                            ir::Program& program) {
  std::vector<std::optional<Plan::Chosen>> chosen(plan.chosen.begin(), plan.chosen.end());
  if (plan.is_from_other_release()) chosen = carry_over_shardings(plan, program);
  for (size_t index = 0; index < chosen.size(); ++index) {
    try {
      if (const auto& sharding = chosen[index]) apply_chosen(*sharding, devices, program);
    } catch (const Error& error) {
      throw error.at(fmt::format("{}: chosen_shardings[{}]", plan.path, index));
    }
  }
}

std::vector<std::string> apply_shardings(const Plan& plan, std::span<const DeviceSpec> devices,
                                         ir::Program& program) {
  if (plan.shardings.empty()) return {};
  std::vector<std::string> idle;
  ShardingGiver giver(program);
  for (const Plan::Sharding& sharding : plan.shardings) {
    try {
      if (giver.apply(sharding, devices)) continue;
      if (!plan.is_from_other_release()) giver.refuse_unmatched(sharding.pattern);
      idle.push_back(sharding.pattern);
    } catch (const Error& error) {
      throw error.at(fmt::format("{}: shardings[{}]", plan.path, quote(sharding.pattern)));
    }
  }
  return idle;
}

}  // namespace plait::compiler
