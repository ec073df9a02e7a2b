#include "base/utf8.h"

#include <gtest/gtest.h>

namespace plait {
namespace {

TEST(Utf8, OnlyTheShortestFormOfACharacterIsWellFormed) {
  EXPECT_EQ(first_character("€x").code, U'€');
  EXPECT_EQ(first_character("😀").length, 4);
  for (const char* text :
       {"\x80", "\xc0\xaf", "\xe2\x82", "\xe2\x82x", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    EXPECT_EQ(first_character(text).code, Character::kMalformed);
    EXPECT_EQ(first_character(text).length, 1);
  }
}

TEST(Utf8, AJsonStringEscapesWhatIsNotPrintable) {
  EXPECT_EQ(json_quote("é\"\\\n\xe2\x80\xa8\xff"), R"("é\"\\\u000a\u2028\ufffd")");
}

TEST(Utf8, AMessageKeepsItsLinesAndLosesTheMiddleOfAHugeWord) {
  EXPECT_EQ(fit_for_terminal("a\x1b b\nc"), "a\\x1b b\nc");
  const std::string end(500, 'x');
  EXPECT_EQ(fit_for_terminal(std::string(2000, 'x') + " y"), end + "…" + end + " y");
}

}  // namespace
}  // namespace plait
