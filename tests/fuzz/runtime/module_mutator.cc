#include "tests/fuzz/runtime/module_mutator.h"

#include <algorithm>
#include <cstring>

#include "tests/fuzz/fuzzer.h"
#include "vm/file_layout.h"
#include "vm/function_type.h"
#include "vm/instruction.h"
#include "vm/tables.h"

namespace plait::fuzz {
namespace {

using vm::FileHeader;

FileHeader header_of(std::string_view file) {
  FileHeader header;
  file.copy(reinterpret_cast<char*>(&header), sizeof header);
  return header;
}

std::string_view flatbuffer_of(std::string_view file) {
  return file.substr(std::min(file.size(), sizeof(FileHeader)), header_of(file).flatbuffer_size);
}

int32_t register_of(vm::Kind kind, schema::FunctionT& function, Random& random) {
  std::vector<int32_t> found;
  for (int32_t n = 0; n < std::ssize(function.registers); ++n) {
    if (function.registers[n] == kind) found.push_back(n);
  }
  if (!found.empty()) return random.pick(found);
  function.registers.push_back(kind);
  return static_cast<int32_t>(function.registers.size()) - 1;
}

// Its registers are of the right kinds, and its other fields are guesses.
std::vector<int32_t> random_instruction(schema::FunctionT& function, Random& random) {
  std::vector words = {static_cast<int32_t>(random.below(std::ssize(vm::kOpcodes)))};
  for (const char field : vm::kOpcodes[words[0]].layout) {
    if (const std::optional<vm::Kind> kind = vm::kind_of_letter(field)) {
      words.push_back(register_of(*kind, function, random));
    } else if (vm::is_list(field)) {
      const size_t counts = words.size();
      words.resize(counts + vm::kKinds.size());
      for (const vm::Kind group : vm::kKinds) {
        if (!random.one_in(3)) continue;
        ++words[counts + static_cast<int>(group)];
        words.push_back(register_of(group, function, random));
      }
    } else {
      words.push_back(static_cast<int32_t>(field == 'l' ? random.between(-9, 9) : random.below(3)));
    }
  }
  return words;
}

// Where its instructions start, as far as they can be decoded.
std::vector<size_t> instruction_starts(std::span<const int32_t> code) {
  std::vector<size_t> starts = {0};
  accepts([&] {
    while (starts.back() < code.size())
      starts.push_back(starts.back() + vm::Instruction::decode(code.subspan(starts.back())).size);
  });
  return starts;
}

void mutate_function(schema::FunctionT& function, Mutator& mutator) {
  std::vector<int32_t>& code = function.code;
  const std::vector<size_t> starts = instruction_starts(code);
  const size_t chosen = mutator.below(std::ssize(starts));
  const auto start = code.begin() + starts[chosen];
  const int64_t way = mutator.below(8);
  if (way < 3) {
    const std::vector<int32_t> words = random_instruction(function, mutator);
    const bool replaces = way == 0 && chosen + 1 < starts.size();
    code.insert(replaces ? code.erase(start, code.begin() + starts[chosen + 1]) : start,
                words.begin(), words.end());
  } else if (way < 6 && !code.empty()) {
    int32_t& word = code[mutator.below(std::ssize(code))];
    word = static_cast<int32_t>(mutator.number(word));
  } else if (way == 6) {
    mutator.one_in(2) ? mutator.rearrange(function.registers)
                      : mutator.rearrange(function.constants);
  } else {
    std::string& text = mutator.one_in(2) ? function.type : function.name;
    text = mutator.bytes(text);
  }
}

// Overwrites a scalar or an offset.
void mutate_tables(std::string& file, Mutator& mutator) {
  const size_t width = mutator.pick<size_t>({1, 2, 4, 4, 8});
  const size_t count = flatbuffer_of(file).size() / width;
  if (count == 0) return;
  char* place = &file[sizeof(FileHeader) + mutator.below(count) * width];
  int64_t value = 0;
  std::memcpy(&value, place, width);
  value = mutator.one_in(4) ? value ^ 4 : mutator.number(value);
  std::memcpy(place, &value, width);
}

}  // namespace

std::string module_file(schema::ModuleT& contents) {
  constexpr uint64_t kMostBytes = 64;
  for (const auto& segment : contents.segments) segment->size = std::min(segment->size, kMostBytes);
  flatbuffers::FlatBufferBuilder builder;
  builder.ForceDefaults(true);
  builder.Finish(schema::Module::Pack(builder, &contents));

  const FileHeader header = {.flatbuffer_size = builder.GetSize()};
  std::string file(reinterpret_cast<const char*>(&header), sizeof header);
  file.append(reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize());
  std::vector<uint64_t> checksums;
  for (const auto& segment : contents.segments) {
    const size_t start = file.size();
    file.resize(vm::segment_offset_after(start) + segment->size);
    vm::Checksum checksum;
    checksum.add(bytes_of(file).subspan(start));
    checksums.push_back(checksum.value());
  }
  for (const uint64_t& sum : checksums)
    file.append(reinterpret_cast<const char*>(&sum), sizeof sum);
  return with_header_sealed(std::move(file));
}

std::string with_header_sealed(std::string file) {
  if (file.size() < sizeof(FileHeader)) return file;
  FileHeader header = header_of(file);
  header.file_size = file.size();
  header.checksum = header.compute_checksum(bytes_of(flatbuffer_of(file)));
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

std::string mutate_module(std::string input, Mutator& mutator) {
  schema::ModuleT contents;
  const int64_t way = mutator.below(16);
  if (way == 0) return mutator.bytes(std::move(input));
  if (way == 1) return with_header_sealed(mutator.bytes(std::move(input)));
  // No other check is made, so that a module can pass through states that the verifier refuses.
  if (way < 8 || !vm::unpack_tables(bytes_of(flatbuffer_of(input)), contents) ||
      contents.functions.empty()) {
    mutate_tables(input, mutator);
    return with_header_sealed(std::move(input));
  }
  if (way == 8) {
    contents.functions.erase(contents.functions.begin() +
                             mutator.below(std::ssize(contents.functions)));
  } else if (way == 9 && !contents.strings.empty()) {
    std::string& text = contents.strings[mutator.below(std::ssize(contents.strings))];
    text = mutate_text(text, mutator);
  } else {
    mutate_function(*contents.functions[mutator.below(std::ssize(contents.functions))], mutator);
  }
  return module_file(contents);
}

}  // namespace plait::fuzz
