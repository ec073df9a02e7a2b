#include "compiler/pipeline/keep.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "compiler/plan/pattern.h"

namespace plait::compiler {
namespace {

std::vector<size_t> values_matching(std::span<const SourceValue> values, std::string_view pattern) {
  const auto fits = [&](const std::string& name) { return matches(pattern, name); };
  std::vector<size_t> by_name;
  std::vector<size_t> by_node;
  for (size_t n = 0; n < values.size(); ++n) {
    if (fits(values[n].name)) by_name.push_back(n);
    if (std::ranges::any_of(values[n].nodes, fits)) by_node.push_back(n);
  }
  return by_name.empty() ? by_node : by_name;
}

[[noreturn]] void refuse_unmatched(std::span<const SourceValue> values, std::string_view pattern) {
  std::vector<std::string> names;
  for (const SourceValue& value : values) {
    names.push_back(value.name);
    names.insert(names.end(), value.nodes.begin(), value.nodes.end());
  }
  fail(ErrorCode::kNotFound, "--keep={}: matches no node, and no value that one computes{}",
       printable(pattern), hint_for_pattern(pattern, names));
}

}  // namespace

std::vector<size_t> choose_kept(std::span<const SourceValue> values,
                                std::span<const std::string> patterns) {
  std::vector<size_t> chosen;
  std::set<size_t> seen;
  for (const std::string& pattern : patterns) {
    std::vector<size_t> found = values_matching(values, pattern);
    if (found.empty()) refuse_unmatched(values, pattern);
    const SourceValue& first = values[found[0]];
    std::erase_if(found, [&](size_t n) { return !values[n].obstacle.empty(); });
    if (found.empty()) {
      fail(ErrorCode::kUnsupported, "--keep={}: the value {} {}", printable(pattern),
           quote(first.name), first.obstacle);
    }
    for (const size_t n : found) {
      if (!values[n].is_output && seen.insert(n).second) chosen.push_back(n);
    }
  }
  return chosen;
}

void keep_ops(ir::Program& program, std::span<const std::string> patterns) {
  if (patterns.empty()) return;
  std::set<std::string> called;
  for (const ir::Function& function : program.functions) {
    for (const ir::Op& op : function.ops) called.insert({op.call.callee, op.call.otherwise});
  }
  std::vector<SourceValue> values;
  std::vector<std::pair<ir::Function*, ir::ValueId>> places;
  for (ir::Function& function : program.functions) {
    std::string obstacle;
    if (function.linkage != ir::Linkage::kExported || called.contains(function.name)) {
      obstacle = fmt::format("is inside the function {}; keep the results of the call instead",
                             quote(function.name));
    }
    const std::vector<bool> returned = function.returned();
    for (ir::ValueId id = 0; id < std::ssize(function.ops); ++id) {
      const ir::Op& op = function.ops[id];
      if (op.kind != ir::OpKind::kCompute && op.kind != ir::OpKind::kResult) continue;
      if (op.name.empty() && op.sources.empty()) continue;
      values.push_back(
          {op.name.empty() ? op.sources[0] : op.name, op.sources, returned[id], obstacle});
      places.emplace_back(&function, id);
    }
  }
  for (const size_t n : choose_kept(values, patterns)) {
    places[n].first->outputs.push_back({values[n].name, places[n].second});
  }
}

}  // namespace plait::compiler
