// Text in, text out. Each file in cases/ starts with "# passes: NAME…", and ends with a line
// "# gives:" and what those passes make of it for two x86-64-v3 devices, as comments.
#include <gtest/gtest.h>

#include <filesystem>

#include "base/text.h"
#include "compiler/ir/text.h"
#include "compiler/pipeline/compile.h"

namespace plait::compiler {
namespace {

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(PLAIT_PASS_CASES)) {
    names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

class PassCase : public testing::TestWithParam<std::string> {};

TEST_P(PassCase, GivesTheRecordedText) {
  const std::string path = std::string(PLAIT_PASS_CASES) + "/" + GetParam() + ".pir";
  const MappedFile file(path);
  const std::vector<std::string_view> lines = split(file.text(), '\n');
  const std::vector<std::string_view> header = split(lines[0], ' ');
  const std::vector<std::string> passes(header.begin() + 2, header.end());

  const auto marker = std::ranges::find(lines, "# gives:");
  ASSERT_NE(marker, lines.end());
  std::string expected;
  for (const std::string_view line : std::span(marker + 1, lines.end() - 1)) {
    expected += std::string(line.substr(2)) + "\n";
  }
  const Options options = {.devices = {2, DeviceSpec::parse("cpu,arch=x86-64-v3")}};
  EXPECT_EQ(run_passes(ir::parse_program(file.text(), path), passes, options), expected);
}

INSTANTIATE_TEST_SUITE_P(Passes, PassCase, testing::ValuesIn(case_names()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace plait::compiler
