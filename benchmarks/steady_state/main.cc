// plait-steady-state: what a loaded module costs between calls, and what its warm calls allocate.
#include <fmt/core.h>

#include <chrono>
#include <ctime>
#include <thread>

#include "tests/base/allocation_count.h"
#include "tools/invocation/invocation.h"

namespace plait::tools {
namespace {

constexpr int kCalls = 1000;

int measure_steady_state(CommandLine& command_line) {
  InvocationFlags flags;
  flags.reading.fill_missing = true;
  flags.declare(command_line,
                "Counts the allocations of warm calls, and then the share of a core that the\n"
                "runtime uses in the second after the last call. Prints JSON.");
  if (!flags.parse(command_line)) return kExitSuccess;

  Invocation invocation(flags);
  for (int call = 0; call < kCalls; ++call) invocation.repeat();
  const int64_t before = allocation_count();
  for (int call = 0; call < kCalls; ++call) invocation.repeat();
  const int64_t allocations = allocation_count() - before;

  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const double idle_use = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  fmt::print(R"({{"calls": {}, "allocations": {}, "idle_use": {}}})"
             "\n",
             kCalls, allocations, idle_use);
  return kExitSuccess;
}

}  // namespace
}  // namespace plait::tools

int main(int argc, char** argv) {
  return plait::tools::run_tool("plait-steady-state", argc, argv,
                                plait::tools::measure_steady_state);
}
