#include "vm/chaining.h"

#include <algorithm>
#include <optional>

#include "vm/instruction.h"

namespace plait::vm {
namespace {

#define PLAIT_CHAINED(enumerator) Opcode::enumerator,
constexpr Opcode kChained[] = {PLAIT_CHAINED_OPCODES(PLAIT_CHAINED)};
#undef PLAIT_CHAINED

std::vector<bool> jump_targets(std::span<const int32_t> code) {
  std::vector<bool> targets(code.size());
  for (size_t position = 0; position < code.size();) {
    const Instruction instruction = Instruction::decode(code.subspan(position));
    const size_t label = instruction.layout().find('l');
    if (label != std::string_view::npos) targets[position + *instruction.fields[label]] = true;
    position += instruction.size;
  }
  return targets;
}

}  // namespace

std::vector<int32_t> chain_results(std::span<const int32_t> code) {
  const std::vector<bool> targets = jump_targets(code);
  std::vector<int32_t> chained(code.begin(), code.end());
  std::optional<int32_t> left_behind;
  for (size_t position = 0; position < code.size();) {
    const Instruction instruction = Instruction::decode(code.subspan(position));
    const auto index = std::ranges::find(kChained, instruction.opcode) - kChained;
    const bool may_chain = index < std::ssize(kChained);
    const bool writes = may_chain && is_written(instruction.layout()[0]);
    if (may_chain && !targets[position] && left_behind == *instruction.fields[writes ? 1 : 0]) {
      chained[position] = static_cast<int32_t>(std::ssize(kOpcodes) + index);
    }
    left_behind = writes ? std::optional(*instruction.fields[0]) : std::nullopt;
    position += instruction.size;
  }
  return chained;
}

}  // namespace plait::vm
