// The flags that plait-run-module and plait-benchmark-module share.
#pragma once

#include "base/safetensors.h"
#include "tools/command_line/command_line.h"
#include "tools/values/comparison.h"
#include "tools/values/value_reader.h"

namespace plait::tools {

struct CallFlags {
  std::string function;
  std::vector<std::string> inputs;
  std::vector<std::string> expected_outputs;
  std::vector<std::string> outputs;
};

struct InvocationFlags {
  std::vector<std::string> modules;  // Dependencies first.
  // Flags go to the last.
  std::vector<CallFlags> calls = {{}};
  std::vector<std::string> devices;
  std::vector<ScopedPath> parameter_files;
  ReadOptions reading;
  Tolerances tolerances;
  int64_t output_max_element_count = 1024;
  int64_t timeout_ns = 0;  // For each call. 0 is none.
  bool verify_weights = false;
  bool print_dispatches = false;
  bool profile = false;
  std::string profile_out;
  std::string trace;
  std::string benchmark_out;  // plait-benchmark-module declares and writes it.
  bool list_drivers = false;
  bool list_devices = false;
  // These two are from the environment that mpirun or its like has set.
  bool is_one_of_several = false;
  int64_t rank = 0;

  bool wants_timing() const { return profile || !profile_out.empty() || !trace.empty(); }

  // Declares them, and gives --help its summary and a guide to values and devices.
  void declare(CommandLine& command_line, const std::string& summary);

  // Parses, and answers --help, --version, --list_drivers and --list_devices. False if it answered
  // one of them, which leaves the tool nothing to do.
  [[nodiscard]] bool parse(CommandLine& command_line);
};

}  // namespace plait::tools
