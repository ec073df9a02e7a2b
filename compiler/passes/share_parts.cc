#include "compiler/passes/share_parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string>

#include "compiler/ir/text.h"

namespace plait::compiler {
namespace {

// Fewer parts compile quickly as they are, and their kernels know their offsets.
constexpr size_t kFewestSharedParts = 8;
constexpr size_t kMostSpelledBytes = 256;

// Replaces the constant term of each index into an input, in order, by `change` of it.
ir::Function with_offsets(ir::Function part, const std::function<ir::Expr(int64_t)>& change) {
  const auto shift = [&](const ir::Expr& load) {
    if (part.ops[load.id()].kind != ir::OpKind::kInput) return load;
    std::vector<ir::Expr> indices = load.operands();
    for (ir::Expr& index : indices) {
      const ir::Expr origin = rewrite(index, ir::ScalarOp::kVariable, [](auto&) { return 0; });
      if (const auto offset = origin.as_integer()) index = index - *offset + change(*offset);
    }
    return with_operands(load, std::move(indices));
  };
  for (ir::Op& op : part.ops) op.rewrite_loads(shift);
  return part;
}

ir::Expr offset_symbol(size_t number, int64_t min, int64_t max) {
  return ir::symbol({fmt::format("$offset{}", number), min, max, min});
}

// An update could no longer be proved to work in place, and a large constant is slow to compare.
bool may_be_shared(const ir::Function& part) {
  return std::ranges::none_of(part.ops, [](const ir::Op& op) {
    return op.update || (op.data.path().empty() && op.data.bytes().size() > kMostSpelledBytes);
  });
}

struct PartOffsets {
  size_t part;
  std::vector<int64_t> offsets;
};

// By their text, which has their names and sources, so that traces and errors stay right.
std::map<std::string, std::vector<PartOffsets>> group_parts(std::span<const ir::Function> parts) {
  std::map<std::string, std::vector<PartOffsets>> groups;
  for (size_t part = 0; part < parts.size(); ++part) {
    if (!may_be_shared(parts[part])) continue;
    std::vector<int64_t> offsets;
    ir::Function general = with_offsets(parts[part], [&](int64_t offset) {
      offsets.push_back(offset);
      return offset_symbol(offsets.size(), INT32_MIN, INT32_MAX);
    });
    general.name = "part";
    groups[ir::to_string(ir::Program{{std::move(general)}})].push_back({part, std::move(offsets)});
  }
  return groups;
}

}  // namespace

void share_parts(ir::Function& caller, std::vector<ir::Function>& parts) {
  if (parts.size() < kFewestSharedParts) return;
  std::map<std::string, ir::Op*> calls;
  for (ir::Op& op : caller.ops) {
    if (op.is(ir::Call::Form::kOnce)) calls[op.call.callee] = &op;
  }
  for (const auto& [text, group] : group_parts(parts)) {
    if (group.size() < kFewestSharedParts) continue;
    ir::Function& shared = parts[group[0].part];
    std::vector<ir::Expr> arguments = shared.arguments;
    size_t next = 0;
    shared = with_offsets(shared, [&](int64_t) {
      const size_t slot = next++;
      const auto offset_of = [&](const PartOffsets& each) { return each.offsets[slot]; };
      const auto [least, most] = std::ranges::minmax(group, {}, offset_of);
      ir::Expr offset = offset_symbol(slot, offset_of(least), offset_of(most));
      if (offset.as_integer()) return offset;
      for (const PartOffsets& each : group) {
        calls.at(parts[each.part].name)->details.emplace_back(offset_of(each));
      }
      return arguments.emplace_back(std::move(offset));
    });
    shared.arguments = std::move(arguments);
    for (const PartOffsets& each : group)
      calls.at(parts[each.part].name)->call.callee = shared.name;
  }
  std::erase_if(parts, [&](const ir::Function& part) {
    return calls.at(part.name)->call.callee != part.name;
  });
}

}  // namespace plait::compiler
