#include "base/safetensors.h"

#include <gmock/gmock.h>

#include "tests/base/rejects.h"

namespace plait {
namespace {

using testing::ElementsAre;
using testing::Key;

// The tensors' bytes are gone by the time that this returns.
std::map<std::string, StoredTensor> read_with_header(const std::string& header) {
  const uint64_t length = header.size();
  const std::string file = std::string(reinterpret_cast<const char*>(&length), 8) + header + "1234";
  return read_safetensors(std::as_bytes(std::span(file)));
}

const std::string kByteEntry = R"({"dtype":"U8","shape":[],"data_offsets":[0,1]})";

TEST(Safetensors, WhatIsWrittenReadsBack) {
  const std::string elements = "12345678";
  const std::span bytes = std::as_bytes(std::span(elements));
  const std::pair<std::string, StoredTensor> tensors[] = {
      {"a \"b\"\\\n", {.element = ElementType::kU16, .shape = {1, 3}, .bytes = bytes.first(6)}},
      {"empty", {.element = ElementType::kBF16, .shape = {0}}},
      {"größe", {.element = ElementType::kBool, .shape = {2}, .bytes = bytes.last(2)}}};
  const std::string header = safetensors_header(tensors);
  EXPECT_EQ(header.size() % 64, 0);
  const std::string file = header + elements;
  const auto read = read_safetensors(std::as_bytes(std::span(file)));
  for (const auto& [name, tensor] : tensors) {
    EXPECT_EQ(read.at(name).element, tensor.element);
    EXPECT_EQ(read.at(name).shape, tensor.shape);
    EXPECT_TRUE(std::ranges::equal(read.at(name).bytes, tensor.bytes));
  }
}

TEST(Safetensors, FloatsOfEightBitsHaveTheFormatsNames) {
  using enum ElementType;
  for (const auto& [dtype, type] : {std::pair("F8_E4M3", kF8E4M3),
                                    {"F8_E4M3FNUZ", kF8E4M3UZ},
                                    {"F8_E5M2", kF8E5M2},
                                    {"F8_E5M2FNUZ", kF8E5M2UZ},
                                    {"F8_E8M0", kF8E8M0}}) {
    const std::string entry = std::string(kByteEntry).replace(kByteEntry.find("U8"), 2, dtype);
    EXPECT_EQ(read_with_header(R"({"x":)" + entry + "}").at("x").element, type) << dtype;
  }
}

TEST(Safetensors, NamesMayHaveAnyEscape) {
  EXPECT_THAT(read_with_header(R"({"\u0041\u00e9\u20ac\ud83d\ude00\/\t":)" + kByteEntry + "}"),
              ElementsAre(Key("Aé€😀/\t")));
}

TEST(Safetensors, WhatIsUnknownIsPassedOver) {
  const auto tensors = read_with_header(R"( { "__metadata__": {"a": "}"}, "x": {
      "more": [1.5e-3, null, {"b": true}], "dtype": "C64", "shape": [4], "data_offsets": [0, 4]
    } }  )");
  ASSERT_THAT(tensors, ElementsAre(Key("x")));
  EXPECT_EQ(tensors.at("x").element, std::nullopt);
  EXPECT_EQ(tensors.at("x").dtype, "C64");
}

TEST(Safetensors, BadHeadersAreRefused) {
  const auto with_shape = [](const std::string& shape) {
    return R"({"x":{"dtype":"F32","data_offsets":[0,4],"shape":)" + shape + "}}";
  };
  const std::pair<std::string, const char*> cases[] = {
      {"[]", "not a JSON object, at byte 8"},
      {"{} {}", "not a JSON object"},
      {R"({"x":)" + kByteEntry + ",}", "not a JSON object"},
      {R"({"\ud83dx":)" + kByteEntry + "}", "not a JSON object"},
      {R"({"__metadata__":)" + std::string(100'000, '['), "not a JSON object"},
      {R"({"x":)" + kByteEntry + R"(,"x":)" + kByteEntry + "}", R"(tensor "x": is listed twice)"},
      {with_shape("[1.0]"), R"(no valid "shape")"},
      {with_shape("[9223372036854775808]"), R"(no valid "shape")"},
      {with_shape("[4611686018427387905]"), "is too large"},
      {with_shape("[2]"), "takes 8 bytes, but there are 4"},
  };
  for (const auto& [header, message] : cases) EXPECT_REJECTS(read_with_header(header), message);
}

TEST(Safetensors, AScopeComesBeforeAPath) {
  const auto parts = [](std::string_view text) {
    const ScopedPath parsed = ScopedPath::parse(text);
    return parsed.scope + "|" + parsed.path;
  };
  EXPECT_EQ(parts("w.safetensors"), "|w.safetensors");
  EXPECT_EQ(parts("model=runs/lr=1/w"), "model|runs/lr=1/w");
  EXPECT_EQ(parts("runs/lr=1/w"), "|runs/lr=1/w");
  EXPECT_REJECTS(parts("model="), "expected [SCOPE=]FILE");
}

}  // namespace
}  // namespace plait
