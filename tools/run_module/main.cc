// plait-run-module: calls one function of a module, and prints, saves or checks its results.
#include <algorithm>

#include "base/text.h"
#include "tools/invocation/invocation.h"

namespace plait::tools {
namespace {

int run_module(CommandLine& command_line) {
  InvocationFlags flags;
  flags.declare(
      command_line,
      "Calls a function of a compiled module, and prints, saves or checks its results.\n\n"
      "  plait-run-module --module=model.plait --input=@x.npy --output=@y.npy");
  command_line.section("Several calls");
  command_line.separator(
      "--then", [&] { flags.calls.push_back({.function = flags.calls.back().function}); },
      "Make another call in the same context. The --function, --input, --output and "
      "--expected_output that follow are for it.");
  if (!flags.parse(command_line)) return kExitSuccess;
  if (flags.rank != 0) {
    Invocation::serve(flags);
    return kExitSuccess;
  }

  Invocation invocation(flags);
  print_note(invocation.describe_choices_of_device());
  int exit_status = kExitSuccess;
  do {
    invocation.call();
    const Invocation::Report report = invocation.report(/*show_by_default=*/true);
    print(fmt::format("EXEC @{}\n{}", printable(invocation.function_name()), report.text));
    exit_status = std::max(exit_status, report.exit_status);
  } while (invocation.advance());
  print(invocation.report_timing());
  invocation.commit_outputs();
  return exit_status;
}

}  // namespace
}  // namespace plait::tools

int main(int argc, char** argv) {
  return plait::tools::run_tool("plait-run-module", argc, argv, plait::tools::run_module);
}
