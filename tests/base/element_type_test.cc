#include "base/element_type.h"

#include <gtest/gtest.h>

#include <cmath>

namespace plait {
namespace {

using enum ElementType;

uint16_t encode(ElementType type, double value) {
  uint16_t bits = 0;
  store_float(type, &bits, value);
  return bits;
}

double decode(ElementType type, uint16_t bits) { return load_float(type, &bits); }

TEST(ElementType, EveryNameAndCodeLeadsBackToItsType) {
#define PLAIT_CHECK(enumerator, code, name, ...)   \
  EXPECT_EQ(parse_element_type(name), enumerator); \
  EXPECT_EQ(element_type_from_code(code), enumerator);
  PLAIT_ELEMENT_TYPES(PLAIT_CHECK)
#undef PLAIT_CHECK
  EXPECT_EQ(element_type_from_code(8), std::nullopt);
  EXPECT_EQ(element_type_from_code(257), std::nullopt);
}

TEST(ElementType, TakesAliasesAndNothingElse) {
  EXPECT_EQ(parse_element_type("bool"), kBool);
  EXPECT_EQ(parse_element_type("si32"), kI32);
  EXPECT_EQ(parse_element_type("u8"), kU8);
  for (const char* name : {"", "u", "si1", "ui1", "f8", "F32"}) {
    EXPECT_EQ(parse_element_type(name), std::nullopt) << name;
  }
}

TEST(ElementType, ShortFloatsHaveTheirKnownEncodings) {
  EXPECT_EQ(encode(kF16, 1), 0x3c00);
  EXPECT_EQ(encode(kF16, -65504), 0xfbff);
  EXPECT_EQ(encode(kF16, 0x1p-24), 0x0001);
  EXPECT_EQ(encode(kF16, 65520), 0x7c00);
  EXPECT_EQ(encode(kF16, 1e300), 0x7c00);
  EXPECT_EQ(encode(kBF16, 1), 0x3f80);
  EXPECT_EQ(encode(kBF16, -0.0), 0x8000);
  EXPECT_TRUE(std::isnan(decode(kBF16, encode(kBF16, NAN))));
}

TEST(ElementType, EveryShortFloatSurvivesAndEveryTieGoesToEven) {
  for (const ElementType type : {kF16, kBF16}) {
    for (uint16_t bits = 0; std::isfinite(decode(type, bits + 1)); ++bits) {
      ASSERT_EQ(encode(type, decode(type, bits)), bits);
      const double tie = (decode(type, bits) + decode(type, bits + 1)) / 2;
      ASSERT_EQ(encode(type, tie), bits + bits % 2);
      ASSERT_EQ(encode(type, std::nextafter(tie, 0)), bits);
      ASSERT_EQ(encode(type, std::nextafter(tie, INFINITY)), bits + 1);
    }
  }
}

TEST(ElementType, StorageFloatsHaveTheirKnownLimits) {
  for (const auto& [type, largest] : {std::pair(kF8E4M3, 448.0),
                                      {kF8E4M3UZ, 240},
                                      {kF8E5M2, 57344},
                                      {kF8E5M2UZ, 57344},
                                      {kF8E8M0, 0x1p127},
                                      {kF6E2M3, 7.5},
                                      {kF6E3M2, 28},
                                      {kF4E2M1, 6}}) {
    EXPECT_EQ(largest_float(type), largest) << name_of(type);
  }
  EXPECT_EQ(encode(kF8E4M3, -465), 0xff);
  EXPECT_EQ(encode(kF8E4M3UZ, -1e-9), 0);
  EXPECT_EQ(encode(kF8E5M2, 1e9), 0x7c);
  EXPECT_EQ(encode(kF4E2M1, -INFINITY), 0xf);
  EXPECT_EQ(encode(kF8E8M0, 3.9), 128);
}

TEST(ElementType, IntegersKeepTheirLowBitsAndExtendBySign) {
  const auto through = [](ElementType type, int64_t value) {
    char unaligned[9] = {};
    store_integer(type, unaligned + 1, value);
    return load_integer(type, unaligned + 1);
  };
  EXPECT_EQ(through(kI8, 0x1ff), -1);
  EXPECT_EQ(through(kI4, 9), -7);
  EXPECT_EQ(through(kU2, -1), 3);
  EXPECT_EQ(through(kU8, 0x1ff), 255);
  EXPECT_EQ(through(kU32, -1), UINT32_MAX);
  EXPECT_EQ(through(kI64, INT64_MIN), INT64_MIN);
  EXPECT_EQ(through(kBool, 256), 1);
}

}  // namespace
}  // namespace plait
