// Tensors as text, and in .npy, .npz, .safetensors and .pb files.
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "tests/fuzz/runtime/fuzzers.h"
#include "tools/values/npy.h"
#include "tools/values/tensor_proto.h"
#include "tools/values/tensor_text.h"
#include "tools/values/value_reader.h"

namespace plait::fuzz {
namespace {

using tools::HostTensor;

HostTensor tensor_from_text(std::string_view text) {
  const size_t equals = text.find('=');
  const std::optional<tools::TensorType> type = tools::parse_tensor_type(text.substr(0, equals));
  must_hold("a printed type reads back", type.has_value());
  return tools::parse_elements(*type, text.substr(equals + 1));
}

std::string npy_of(const HostTensor& tensor) {
  return tools::npy_header(tensor.type()).append(tensor.bytes());
}

// Whatever was read can be written in every form, and reads back the same.
void check_tensor(const HostTensor& tensor) {
  const std::string text = tools::format_tensor(tensor);
  must_succeed("a printed tensor reads back", [&] {
    must_equal("a printed tensor reads back the same", text,
               tools::format_tensor(tensor_from_text(text)));
  });
  must_succeed("a written tensor reads back", [&] {
    const std::string file = npy_of(tensor);
    std::string_view unread = file;
    HostTensor copy = tools::read_npy(unread);
    copy.settle_type(tensor.type().element);
    must_equal(".npy keeps a tensor", text, tools::format_tensor(copy));
    copy = tools::read_tensor_proto(tools::write_tensor_proto(tensor, "x"));
    must_equal(".pb keeps a tensor", text, tools::format_tensor(copy));
  });
}

// ---- Text ---------------------------------------------------------------------------------------

// A few digits may rightly ask for gigabytes. Even an empty type lends its extents to dynamic ones.
bool asks_for_much(std::string_view value) {
  return std::ranges::any_of(split(value, '='), [](std::string_view part) {
    const std::optional<tools::TensorType> type = tools::parse_tensor_type(part);
    if (!type) return false;
    double count = 1;
    for (const int64_t extent : type->shape) count *= std::max(static_cast<double>(extent), 1.0);
    return count > 256;
  });
}

// Each line is an --input. The function takes just the types that the lines state.
bool check_values(std::string_view input) {
  if (input.find_first_of("@*") != input.npos) return false;  // Those name files.
  std::vector<std::string> values;
  tools::Parameters parameters = {"input"};
  for (const std::string_view value : split(input, '\n')) {
    if (asks_for_much(value) || value.starts_with('+') || value.find("=+") != value.npos)
      return false;
    tools::TensorType type;
    for (const std::string_view part : split(value, '='))
      type = tools::parse_tensor_type(part).value_or(type);
    std::vector<std::string> symbols(type.shape.size());
    if (!symbols.empty()) symbols.back() = "n";
    parameters.list.push_back({fmt::format("x{}", values.size()), type, symbols, 5});
    values.emplace_back(value);
  }
  const tools::ReadOptions options = {.fill_missing = true, .typical = {{"n", 3}}};
  accepts([&] { tools::ValueReader(options).read_expected(parameters, values); });
  for (const HostTensor& tensor : tools::ValueReader(options).read_inputs(parameters, values))
    check_tensor(tensor);
  return true;
}

// ---- Headers of text ----------------------------------------------------------------------------

std::string little_endian(uint64_t value, size_t width) {
  return {reinterpret_cast<const char*>(&value), width};
}

uint64_t integer_at(std::string_view file, size_t offset, size_t width) {
  uint64_t value = 0;
  file.substr(std::min(offset, file.size())).copy(reinterpret_cast<char*>(&value), width);
  return value;
}

// For a file that has the length of its header, in `width` bytes at `offset`, and then the header.
std::string mutate_header(std::string file, size_t offset, size_t width, Mutator& mutator) {
  const size_t start = offset + width;
  if (file.size() < start || mutator.one_in(4)) return mutator.bytes(std::move(file));
  const std::string header = file.substr(start, integer_at(file, offset, width));
  const std::string changed = mutate_text(header, mutator);
  return file.replace(offset, width + header.size(),
                      little_endian(changed.size(), width) + changed);
}

std::string mutate_npy(std::string input, Mutator& mutator) {
  const size_t width = integer_at(input, 6, 1) == 1 ? 2 : 4;
  return mutate_header(std::move(input), 8, width, mutator);
}

std::string mutate_safetensors(std::string input, Mutator& mutator) {
  return mutate_header(std::move(input), 0, 8, mutator);
}

bool check_npy(std::string_view input) {
  do {
    check_tensor(tools::read_npy(input));
  } while (tools::is_npy(input));
  return true;
}

// ---- Archives -----------------------------------------------------------------------------------

bool check_archive(const tools::Archive& archive) {
  bool is_whole = true;
  for (const auto& entry : archive) is_whole &= accepts([&] { check_tensor(entry.second()); });
  return is_whole;
}

bool check_safetensors(std::string_view input) {
  return check_archive(tools::open_safetensors(input));
}

bool check_npz(std::string_view input) { return check_archive(tools::open_npz(input)); }

using Members = std::vector<std::pair<std::string, std::string>>;
constexpr std::string_view kMemberMark = "PK\x03\x04";

// Uncompressed, and with the right checksums.
std::string zip_of(const Members& members) {
  std::string file, directory;
  for (const auto& [name, contents] : members) {
    const uint64_t checksum =
        crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size());
    const std::string size = little_endian(contents.size(), 4);
    // The version, no flags, method, time or date, the checksum, and then the sizes.
    const std::string fields = little_endian(20, 2) + std::string(8, '\0') +
                               little_endian(checksum, 4) + size + size +
                               little_endian(name.size(), 4);
    directory += "PK\x01\x02" + little_endian(20, 2) + fields + std::string(10, '\0') +
                 little_endian(file.size(), 4) + name;
    file += std::string(kMemberMark) + fields + name + contents;
  }
  const std::string count = little_endian(members.size(), 2);
  return file + directory + "PK\x05\x06" + little_endian(0, 4) + count + count +
         little_endian(directory.size(), 4) + little_endian(file.size(), 4) + little_endian(0, 2);
}

// Of what zip_of wrote. Of another file, whatever that gives.
Members members_of(std::string_view file) {
  constexpr size_t kFixedBytes = 30;
  Members members;
  const auto take = [&](size_t count) {
    const std::string_view front = file.substr(0, count);
    file.remove_prefix(front.size());
    return front;
  };
  while (file.starts_with(kMemberMark)) {
    const std::string_view fields = take(kFixedBytes);
    const std::string_view name = take(integer_at(fields, 26, 2));
    take(integer_at(fields, 28, 2));
    members.emplace_back(name, take(integer_at(fields, 18, 4)));
  }
  return members;
}

std::string mutate_npz(std::string input, Mutator& mutator) {
  Members members = members_of(input);
  if (members.empty() || mutator.one_in(3)) return mutator.bytes(std::move(input));
  auto& [name, contents] = members[mutator.below(std::ssize(members))];
  switch (mutator.below(6)) {
    case 0: name = mutate_text(name, mutator); break;
    case 1: mutator.rearrange(members); break;
    default: contents = mutate_npy(contents, mutator);
  }
  return zip_of(members);
}

// ---- Samples ------------------------------------------------------------------------------------

std::vector<std::string> tensor_samples() {
  return {"2x3xf32=[1 -2.5 1e-3][inf nan nan(0x1)]",
          "2xi1=true,0",
          "0x2xi64=",
          "3xi4=-8 0 7",
          "2x1xbf16=[[0.5],[3]]",
          "ui16=0xff",
          "2xf8E4M3FN=448"};
}

std::vector<std::string> samples_as(std::string (*write)(const HostTensor&)) {
  std::vector<std::string> files;
  for (const std::string& text : tensor_samples()) files.push_back(write(tensor_from_text(text)));
  return files;
}

}  // namespace

Fuzzer values_fuzzer() {
  std::vector<std::string> seeds = tensor_samples();
  seeds.emplace_back("x0=2x?xi64=random:0..9\n3.5\n?xf16=random");
  return {"values", seeds, check_values};
}

Fuzzer npy_fuzzer() {
  std::vector<std::string> seeds = samples_as(npy_of);
  const std::string header = R"({"descr": ">i2", "fortran_order": True, "shape": (2L, 3L)})";
  seeds.push_back("\x93NUMPY" + little_endian(2, 2) + little_endian(header.size(), 4) + header +
                  "aabbccddeeff" + seeds[0]);
  return {"npy", seeds, check_npy, mutate_npy};
}

Fuzzer npz_fuzzer() {
  const std::vector<std::string> arrays = samples_as(npy_of);
  return {"npz", {zip_of({{"x.npy", arrays[0]}, {"arr_0.npy", arrays[1]}})}, check_npz, mutate_npz};
}

Fuzzer safetensors_fuzzer() {
  const std::string header = R"({"__metadata__": {"format": "pt\n\u00e9\ud83d\ude00"},
    "w": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]},
    "none": {"dtype": "I64", "shape": [0, 3], "data_offsets": [8, 8]},
    "b": {"dtype": "U8", "shape": [], "data_offsets": [8, 9]}})";
  return {"safetensors",
          {little_endian(header.size(), 8) + header + "aabbccdde"},
          check_safetensors,
          mutate_safetensors};
}

Fuzzer tensor_proto_fuzzer() {
  std::vector<std::string> seeds =
      samples_as([](const HostTensor& tensor) { return tools::write_tensor_proto(tensor, "x"); });
  seeds.emplace_back("\x08\x02\x10\x07\x3a\x02\x05\x06");  // Two i64, as a packed list.
  return {"tensor_proto", seeds,
          [](std::string_view input) {
            check_tensor(tools::read_tensor_proto(input));
            return true;
          },
          [](std::string input, Mutator& mutator) { return mutator.bytes(std::move(input)); }};
}

}  // namespace plait::fuzz
