#include "compiler/plan/plan.h"

#include <fmt/format.h>

#include <set>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "compiler/ir/text.h"
#include "compiler/plan/shardings.h"
#include "compiler/schedule/json.h"

namespace plait::compiler {
namespace {

// FNV-1a. Plans are kept, so this must be the same on every machine.
class TextHash {
 public:
  void add(std::string_view text) {
    for (const unsigned char letter : text) mix(letter);
    mix(0x100);  // No letter is this, so it marks the end.
  }
  std::string text() const { return fmt::format("{:016x}", state_); }

 private:
  void mix(uint64_t value) { state_ = (state_ ^ value) * 0x100000001b3; }

  uint64_t state_ = 0xcbf29ce484222325;
};

std::vector<std::string> read_texts(const JsonValue& list) {
  std::vector<std::string> texts;
  for (const JsonValue& element : list.elements()) texts.push_back(element.text());
  return texts;
}

std::string read_note(const JsonValue& object, const std::string& key) {
  const std::optional<JsonValue> note = object.find(key);
  return note ? note->text() : "";
}

Plan::Function read_function(const JsonValue& object) {
  object.allow_keys({"name", "sizes", "predicted", "peak_bytes", "dispatches"});
  Plan::Function function = {object.at("name").text()};
  for (const JsonValue& entry : object.at("dispatches").elements()) {
    entry.allow_keys({"device", "why", "predicted_us", "nodes"});
    function.dispatches.push_back(
        {read_texts(entry.at("nodes")), entry.at("device").text(), read_note(entry, "why")});
  }
  return function;
}

void read_plan(const JsonValue& root, Plan& plan) {
  if (root.has("format")) {
    reject("has the key \"format\", as a profile does and no plan; a profile goes to --profile");
  }
  if (!root.has("version")) reject("is not a plan, which has \"version\": {}", Plan::kVersion);
  plan.release = read_note(root, "plait");
  root.check_version(Plan::kVersion);
  root.allow_keys({"version", "plait", "model", "devices", "dimensions", "pins", "shardings",
                   "mesh", "chosen_shardings", "functions", "flags", "digest"});

  plan.digest = read_note(root, "digest");
  if (const auto flags = root.find("flags")) plan.flags = read_texts(*flags);
  if (const auto model = root.find("model")) plan.model = model->text();
  if (const auto devices = root.find("devices")) {
    for (const JsonValue& entry : devices->elements()) plan.devices.push_back(entry.device());
  }
  if (const auto dimensions = root.find("dimensions")) plan.dimensions = read_texts(*dimensions);
  if (const auto pins = root.find("pins")) {
    for (const auto& [pattern, device] : pins->members()) {
      plan.pins.push_back({pattern, device.text()});
    }
  }
  if (const auto shardings = root.find("shardings")) {
    for (const auto& [pattern, object] : shardings->members())
      plan.shardings.push_back(read_plan_sharding(pattern, object));
  }
  plan.mesh = read_note(root, "mesh");
  if (const auto chosen = root.find("chosen_shardings")) {
    for (const JsonValue& entry : chosen->elements()) plan.chosen.push_back(read_chosen(entry));
  }
  if (const auto functions = root.find("functions")) {
    plan.functions.emplace();
    for (const JsonValue& entry : functions->elements()) {
      plan.functions->push_back(read_function(entry));
    }
  }
}

}  // namespace

Plan Plan::read(const std::string& path) {
  const MappedFile file(path);
  Plan plan = {.path = path};
  try {
    read_plan(JsonValue::parse(file.text(), "a plan"), plan);
  } catch (const Error& error) {
    throw plan.locate(error);
  }
  return plan;
}

Error Plan::locate(const Error& error) const {
  if (!is_from_other_release()) return error.at(path);
  return {error.code(), fmt::format("{}: {} (the plan is from Plait {})", path, error.what(),
                                    printable(release))};
}

std::string Plan::compute_digest() const {
  TextHash hash;
  hash.add(model.value_or(""));
  for (const std::string& flag : flags) hash.add(valid_utf8(flag));
  if (dimensions) {
    for (const std::string& range : *dimensions) hash.add(valid_utf8(range));
  }
  for (const Pin& pin : pins) {
    hash.add(pin.pattern);
    hash.add(pin.device);
  }
  for (const Sharding& sharding : shardings) {
    hash.add(sharding.pattern);
    hash.add(sharding_text(sharding));
  }
  if (functions) {
    for (const Chosen& sharding : chosen) hash.add(chosen_text(sharding));
    for (const Function& function : *functions) {
      for (const Dispatch& dispatch : function.dispatches) hash.add(dispatch.device);
    }
  }
  return hash.text();
}

std::string fingerprint_of(const ir::Program& program) {
  TextHash hash;
  for (const ir::Function& function : program.functions) {
    hash.add(function.name);
    for (const ir::Op& op : function.ops) {
      for (const std::string& node : nodes_of(op)) hash.add(node);
      hash.add(fmt::format("{} {}", ir::to_string(op.type), op.body ? ir::to_string(op.body) : ""));
      if (op.reduction) hash.add(ir::to_string(op.reduction->term));
    }
  }
  return hash.text();
}

std::vector<std::string> nodes_of(const ir::Op& op) {
  return op.sources.empty() && !op.name.empty() ? std::vector{op.name} : op.sources;
}

std::vector<std::string> nodes_of(const ir::Function& function, const ir::Dispatch& dispatch) {
  std::vector<std::string> nodes;
  std::set<std::string> seen;
  for (const ir::ValueId value : dispatch.ops) {
    for (const std::string& node : nodes_of(function.ops[value])) {
      if (seen.insert(node).second) nodes.push_back(valid_utf8(node));
    }
  }
  return nodes;
}

}  // namespace plait::compiler
