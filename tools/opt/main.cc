// plait-opt: runs chosen passes on a program, and prints the result.
#include "compiler/pipeline/compile.h"
#include "tools/compile/compiler_flags.h"

namespace plait::tools {
namespace {

int run_chosen_passes(CommandLine& command_line) {
  std::string input;
  std::vector<std::string> passes;
  CompilerFlags flags;
  command_line.describe(
      "Runs passes on a program, verifies it after each, and prints it as .pir. A schedule follows "
      "in comments.\n\n  plait-opt in.pir --pass=simplify --pass=fuse",
      describe_passes());
  command_line.positional("PROGRAM", input, "Whatever plait-compile reads.");
  command_line.option("--pass=NAME", passes, "Once for each pass, in order. See below.");
  flags.declare(command_line);
  if (!command_line.parse()) return kExitSuccess;

  std::string text;
  flags.run([&](const compiler::Options& options) {
    text = compiler::run_passes(compiler::import_program(input, options), passes, options);
  });
  print(text);
  return kExitSuccess;
}

}  // namespace
}  // namespace plait::tools

int main(int argc, char** argv) {
  return plait::tools::run_tool("plait-opt", argc, argv, plait::tools::run_chosen_passes);
}
