#include "compiler/plan/drawing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/text.h"
#include "compiler/ir/control.h"
#include "compiler/ir/text.h"
#include "compiler/plan/plan.h"
#include "compiler/schedule/collective_cost.h"
#include "compiler/schedule/json.h"
#include "compiler/schedule/sizes.h"

namespace plait::compiler {
namespace {

constexpr size_t kMostLinesInList = 5;
// Graphviz refuses very long strings.
constexpr size_t kMostBytesInLine = 160;

using Lines = std::vector<std::string>;

// In a label, Graphviz gives a meaning to backslashes and to HTML's entities.
std::string dot_label(const Lines& lines) {
  std::string label;
  for (const std::string& line : lines) {
    if (&line != lines.data()) label += "\\n";
    const std::string shown =
        line.size() <= kMostBytesInLine ? line : line.substr(0, kMostBytesInLine) + "…";
    for (const char letter : valid_utf8(shown)) {
      if (letter == '"' || letter == '\\') label += '\\';
      label += letter;
      if (letter == '&') label += "amp;";
    }
  }
  return '"' + label + '"';
}

// The first two and the last two of many.
Lines abridged(Lines lines) {
  if (lines.size() <= kMostLinesInList) return lines;
  const size_t left_out = lines.size() - 4;
  lines.erase(lines.begin() + 3, lines.end() - 2);
  lines[2] = fmt::format("… {} more …", left_out);
  return lines;
}

class Drawing {
 public:
  Drawing(const ir::Function& function, size_t number, const Schedule& schedule,
          std::span<const DeviceSpec> devices)
      : function_(function), number_(number), schedule_(schedule), devices_(devices) {}

  std::string draw() && {
    text_ = fmt::format("  subgraph cluster{} {{\n    label={}; peripheries=0\n", number_,
                        dot_label({printable(function_.name)}));
    function_.is_straight() ? add_partitions() : add_control();
    return text_ + "  }\n";
  }

 private:
  // Such a function leaves its tensor work to those that it calls.
  void add_control() {
    if (function_.linkage == ir::Linkage::kImported) add_node({"imported"}, "shape=plain");
    int previous = -1;
    for (const ir::Op& op : function_.ops) {
      std::string text;
      for (const std::string& callee : ir::callees_of(op)) {
        text += !text.empty() ? " or " : op.is(ir::Call::Form::kLoop) ? "repeat " : "call ";
        text += printable(callee);
      }
      if (op.kind == ir::OpKind::kRead) text = "wait for " + value_label(function_, op.body.id());
      if (text.empty()) continue;
      const int node = add_node({text}, "shape=ellipse");
      if (previous >= 0) add_edge(previous, node, "style=dashed");
      previous = node;
    }
  }

  void add_partitions() {
    for (const ir::ValueId value : function_.inputs()) {
      makers_[value] = add_node(name_and_type(value), "shape=plain");
    }
    std::vector<int> previous(devices_.size(), -1);
    for (const Step& step : schedule_.steps) {
      if (step.kind == Step::Kind::kCollective) add_collective(step);
      if (step.kind != Step::Kind::kExecute) continue;
      const int node = add_partition(step);
      if (const int before = std::exchange(previous[step.device], node); before >= 0) {
        add_edge(before, node, "style=dashed");
      }
    }
    for (const ir::Output& output : function_.outputs) {
      const int node = add_node(
          {printable(output.name), ir::to_string(function_.ops[output.value].type)}, "shape=plain");
      add_edge(makers_.at(output.value), node, "");
    }
  }

  Lines name_and_type(ir::ValueId value) const {
    return {value_label(function_, value), ir::to_string(function_.ops[value].type)};
  }

  int add_node(const Lines& label, std::string_view style) {
    text_ += fmt::format("    f{}n{} [label={} {}]\n", number_, nodes_, dot_label(label), style);
    return nodes_++;
  }

  void add_edge(int from, int to, std::string_view style) {
    text_ += fmt::format("    f{0}n{1} -> f{0}n{2} [{3}]\n", number_, from, to, style);
  }

  int add_partition(const Step& step) {
    const DeviceSpec& device = devices_[step.device];
    Lines names;
    for (const int index : step.dispatches) {
      for (const std::string& name : nodes_of(function_, schedule_.dispatches[index])) {
        names.push_back(printable(name));
      }
    }
    names = abridged(std::move(names));
    names.insert(names.begin(), fmt::format("{} ({}): {} dispatch{}", printable(device.name),
                                            fmt::join(device.kinds, "+"), step.dispatches.size(),
                                            step.dispatches.size() == 1 ? "" : "es"));
    // Steps of the golden ratio keep any number of hues apart.
    const double hue = std::fmod(0.58 + 0.618 * step.device, 1.0);
    const int node = add_node(
        names, fmt::format(R"(shape=box style="filled,rounded" fillcolor="{:.3f} 0.25 1")", hue));
    add_crossings(step, node);
    return node;
  }

  void add_collective(const Step& step) {
    const double bytes = collective_bytes(function_, step.value, sizes_);
    const int node =
        add_node({std::string(collective_name(function_, step)),
                  fmt::format("{}: {}", value_label(function_, step.value), format_bytes(bytes))},
                 "shape=hexagon");
    for (const ir::Party& party : schedule_.collectives.at(step.value)) {
      if (party.source != ir::Party::kNothing) add_edge(makers_.at(party.source), node, "");
      makers_[party.result] = node;
    }
  }

  // A value crosses to a device once, for the first partition there that reads it.
  void add_crossings(const Step& step, int node) {
    std::map<int, Lines> arriving;
    for (const int index : step.dispatches) {
      for (const ir::ValueId value : schedule_.dispatches[index].writes) makers_[value] = node;
      for (const ir::ValueId value : schedule_.dispatches[index].reads) {
        const ir::Op& op = function_.ops[value];
        if (op.is_constant() ||
            (op.runs_on_device() && !op.member && device_of(op) == step.device) ||
            !arrived_.emplace(value, step.device).second) {
          continue;
        }
        const std::string size = format_bytes(sizes_.bytes(op.type));
        arriving[makers_.at(value)].push_back(
            op.runs_on_device() ? fmt::format(" {}: {}", value_label(function_, value), size)
                                : " " + size);
      }
    }
    for (auto& [maker, values] : arriving) {
      add_edge(maker, node, "label=" + dot_label(abridged(std::move(values))));
    }
  }

  const ir::Function& function_;
  size_t number_;
  const Schedule& schedule_;
  std::span<const DeviceSpec> devices_;
  Sizes sizes_ = Sizes::typical();
  std::string text_;
  int nodes_ = 0;
  std::map<ir::ValueId, int> makers_;  // The node that each value comes from.
  std::set<std::pair<ir::ValueId, int>> arrived_;
};

}  // namespace

std::string draw_schedules(const ir::Program& program, std::span<const Schedule> schedules,
                           std::span<const DeviceSpec> devices) {
  std::string text = "digraph plan {\n";
  for (const char* kind : {"graph", "node", "edge"}) {
    text += fmt::format("  {} [fontname=\"Helvetica\" fontsize=10]\n", kind);
  }
  for (size_t index = 0; index < schedules.size(); ++index) {
    text += Drawing(program.functions[index], index, schedules[index], devices).draw();
  }
  return text + "}\n";
}

}  // namespace plait::compiler
