#include "compiler/ir/identity.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "base/text.h"

namespace plait::ir {
namespace {

// Reading this much of a file costs no more than finding it.
constexpr size_t kMostHashedMappedBytes = 4096;

std::string digest_of(const void* bytes, size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(bytes, size);
  return fmt::format("{:x}.{:x}", hash.high64, hash.low64);
}

std::string key_of(const Data& data) {
  const std::span<const std::byte> bytes = data.bytes();
  if (data.path().empty() || bytes.size() <= kMostHashedMappedBytes) {
    return digest_of(bytes.data(), bytes.size());
  }
  return fmt::format("{} {}", quote(data.path()), data.file_offset());
}

}  // namespace

std::string key_of(const Expr& expr) {
  return fmt::format("{:x}.{:x}", expr.node().fingerprint.high, expr.node().fingerprint.low);
}

std::string key_of(const Op& op) {
  std::string key = fmt::format("{} {} {} {} {} {}{}", static_cast<int>(op.kind),
                                name_of(op.type.element), op.type.rank(), op.device.value_or(-1),
                                op.reduction ? static_cast<int>(op.reduction->combiner) : -1,
                                quote(op.parameter.scope), quote(op.parameter.name));
  if (op.kind == OpKind::kConstant) key += key_of(op.data);
  if (op.update) key += fmt::format(" {}", op.update->parallel.size());
  if (op.collective) {
    key += fmt::format(" {} {}", static_cast<int>(op.collective->kind),
                       static_cast<int>(op.collective->combiner));
    for (const ValueId source : op.collective->sources) key += fmt::format(" {}", source);
  }
  if (op.member) key += fmt::format(" {} {}", op.member->collective, op.member->place);
  if (op.sort && op.sort->descending) key += " descending";
  op.visit_all([&](const Expr& expr) { key += " " + key_of(expr); });
  return key;
}

std::vector<std::string> constant_keys(const Function& function) {
  std::vector<std::string> keys(function.ops.size());
  for (size_t value = 0; value < keys.size(); ++value) {
    if (!function.ops[value].is_constant()) continue;
    Op op = function.ops[value];
    const std::vector<ValueId> operands = op.operands();
    op.renumber([&](ValueId operand) {
      return static_cast<ValueId>(std::ranges::find(operands, operand) - operands.begin());
    });
    std::string key = key_of(op);
    for (const ValueId operand : operands) key += " " + keys[operand];
    keys[value] = digest_of(key.data(), key.size());
  }
  return keys;
}

}  // namespace plait::ir
