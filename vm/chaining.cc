#include "vm/chaining.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "vm/instruction.h"

namespace plait::vm {
namespace {

constexpr auto kChainedCount =
    static_cast<int32_t>(std::ranges::count_if(kSecondOpcodes, std::identity()));

int32_t second_opcode(const Instruction& instruction) {
  return kSecondOpcodes[static_cast<int>(instruction.opcode)];
}

// The register that the instruction could take from the one before.
std::optional<int32_t> chainable_operand(const Instruction& instruction) {
  if (second_opcode(instruction) == 0 || instruction.opcode == Opcode::kLoop) return std::nullopt;
  return *instruction.fields[is_written(instruction.layout()[0]) ? 1 : 0];
}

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
  size_t previous = 0;
  for (size_t position = 0; position < code.size();) {
    const Instruction instruction = Instruction::decode(code.subspan(position));
    std::optional<int32_t> wanted = chainable_operand(instruction);
    const bool writes = wanted && is_written(instruction.layout()[0]);
    if (instruction.opcode == Opcode::kLoop && left_behind != *instruction.fields[0]) {
      wanted =
          chainable_operand(Instruction::decode(code.subspan(position + *instruction.fields[3])));
    }
    if (wanted && wanted == left_behind && !targets[position]) {
      chained[position] = second_opcode(instruction);
      if (instruction.opcode == Opcode::kLoop && chained[previous] != code[previous]) {
        chained[previous] += kChainedCount;
      }
    }
    left_behind = writes ? std::optional(*instruction.fields[0]) : std::nullopt;
    previous = position;
    position += instruction.size;
  }
  return chained;
}

}  // namespace plait::vm
