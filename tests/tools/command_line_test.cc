#include "tools/command_line/command_line.h"

#include "tests/base/rejects.h"
#include "tests/base/scratch_folder.h"

namespace plait::tools {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct SampleFlags {
  std::string model;
  std::string output;
  std::vector<std::string> inputs;
  int64_t count = 3;
  double threshold = 0.5;
  bool verbose = false;
  bool should_run = false;

  explicit SampleFlags(std::vector<std::string> arguments) {
    CommandLine line("sample", std::move(arguments));
    line.describe("A sample.", "The end.");
    line.positional("MODEL", model, "The model.");
    line.output("-o,--output=FILE", output, "Where to write.");
    line.option("--input=VALUE", inputs, "An input.");
    line.option("--max_element-count=N", count, "How many.");
    line.option("--threshold=X", threshold, "How near.");
    line.flag("--verbose", verbose, "Say more.");
    should_run = line.parse();
  }
};

TEST(CommandLine, TakesBothFormsOfAValue) {
  const SampleFlags flags({"--input=a", "--input", "b", "m", "-o", "out", "--threshold", "-1e-3"});
  EXPECT_TRUE(flags.should_run);
  EXPECT_EQ(flags.model, "m");
  EXPECT_EQ(flags.output, "out");
  EXPECT_EQ(flags.threshold, -1e-3);
  EXPECT_THAT(flags.inputs, ElementsAre("a", "b"));
}

TEST(CommandLine, TreatsDashesAndUnderscoresAlike) {
  EXPECT_EQ(SampleFlags({"m", "--max-element_count=7"}).count, 7);
}

TEST(CommandLine, PassesValuesThroughUntouched) {
  const SampleFlags flags({"--input=[1,2]", "--input", "-5", "--input=", "--input=a=b,c", "--input",
                           "", "--input=--", "--input=%%", "--input={}", "--", "-m"});
  EXPECT_THAT(flags.inputs, ElementsAre("[1,2]", "-5", "", "a=b,c", "", "--", "%%", "{}"));
  EXPECT_EQ(flags.model, "-m");
}

TEST(CommandLine, LetsTheLastValueWin) {
  const SampleFlags flags({"m", "-o=a", "--output=b", "--verbose", "--verbose=false"});
  EXPECT_EQ(flags.output, "b");
  EXPECT_FALSE(flags.verbose);
  EXPECT_TRUE(SampleFlags({"--verbose=false", "--verbose", "m"}).verbose);
}

TEST(CommandLine, SaysWhatIsWrong) {
  EXPECT_REJECTS(SampleFlags({"m", "--inptu=1"}), R"(--inptu (did you mean "--input"?))");
  EXPECT_REJECTS(SampleFlags({"m", "-input=1"}), R"(-input (did you mean "--input"?))");
  EXPECT_REJECTS(SampleFlags({"m", "--max_element_count=1O"}), R"(whole number, got "1O")");
  EXPECT_REJECTS(SampleFlags({"m", "--threshold=0,5"}), "--threshold: expected a number");
  EXPECT_REJECTS(SampleFlags({"m", "--threshold=nan"}), "--threshold: expected a number");
  EXPECT_REJECTS(SampleFlags({"m", "--verbose=maybe"}), "expected true or false");
  EXPECT_REJECTS(SampleFlags({"m", "--input"}), "--input needs a value, as in --input=VALUE");
  EXPECT_REJECTS(SampleFlags({"m", "--input", "--verbose"}), "--input needs a value");
  EXPECT_REJECTS(SampleFlags({"m", "-o", "-"}), "--output: expected a path, such as /dev/stdout");
  EXPECT_REJECTS(SampleFlags({"m", "n"}), R"(unexpected argument "n")");
  EXPECT_REJECTS(SampleFlags({"--verbose"}), "MODEL is required");
}

TEST(CommandLine, AnswersHelpAndVersionWithoutTheRequiredArguments) {
  testing::internal::CaptureStdout();
  EXPECT_FALSE(SampleFlags({"--help"}).should_run);
  EXPECT_FALSE(SampleFlags({"--version"}).should_run);
  EXPECT_THAT(testing::internal::GetCapturedStdout(),
              testing::AllOf(HasSubstr("--input=VALUE"), HasSubstr("How many. Default: 3."),
                             HasSubstr("The end."), HasSubstr("sample " PLAIT_VERSION)));
}

std::vector<std::string> inputs_from_file(std::string_view contents) {
  const ScratchFolder folder;
  return SampleFlags({"m", "--flagfile", folder.write("f", contents), "--input=last"}).inputs;
}

TEST(FlagFile, ReadsFilesAsPeopleSaveThem) {
  using namespace std::string_view_literals;
  for (const std::string_view contents : {
           "--input=1 2\n--input=b\n"sv,
           "--input=1 2\r--input=b"sv,
           "\xef\xbb\xbf# A comment.\r\n\r\n  --input=1 2\t\r\n--input b\r\n"sv,
           "--input=\"1 2\" \\\n'--input=b'\n"sv,
           "--input=1 2  # Not --input=3.\n--input='b'\t# It's last but one.\n"sv,
           "--input = 1 2\n--input\t'b'\n"sv,
           "\xff\xfe-\0-\0i\0n\0p\0u\0t\0=\0001\0 \0002\0\n\0-\0-\0i\0n\0p\0u\0t\0=\0b\0"sv,
       }) {
    EXPECT_THAT(inputs_from_file(contents), ElementsAre("1 2", "b", "last")) << contents;
  }
}

TEST(FlagFile, KeepsWhatOnlyLooksLikeACommentOrAFlag) {
  EXPECT_THAT(inputs_from_file("--input=run #2\n--input='a # b --c'\n--input=1 -2\n"),
              ElementsAre("run #2", "a # b --c", "1 -2", "last"));
}

TEST(FlagFile, NamesTheLineAtFault) {
  EXPECT_REJECTS(inputs_from_file("\n--output=y --verbose\n"),
                 "/f:2: --verbose needs a line of its");
  EXPECT_REJECTS(inputs_from_file("# One.\r\n\r\n--imput=1\r\n"), "/f:3: unknown flag --imput");
  EXPECT_REJECTS(inputs_from_file("--input\nvalue\n"), "/f:1: --input needs a value");
  EXPECT_REJECTS(inputs_from_file(std::string("\x93NUMPY\1\0", 8)), "is a NumPy array, not a flag");
  EXPECT_REJECTS(SampleFlags({"--flagfile=no/such/file"}), "no/such/file: cannot open");
}

TEST(FlagFile, RefusesToIncludeItselfForEver) {
  const ScratchFolder folder;
  const std::string flag = "--flagfile=" + folder.path("loop");
  folder.write("loop", flag);
  EXPECT_REJECTS(SampleFlags({flag}), "does one name itself?");
}

TEST(RunTool, TurnsAnExceptionIntoAMessageAndAStatus) {
  testing::internal::CaptureStderr();
  EXPECT_EQ(run_tool("sample", 0, nullptr, [](CommandLine&) -> int { reject("no good"); }), 2);
  EXPECT_EQ(run_tool("sample", 0, nullptr, [](CommandLine&) { return kExitMismatch; }), 1);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "sample: no good\n");
}

}  // namespace
}  // namespace plait::tools
