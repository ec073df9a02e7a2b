// The flags that plait-compile and plait-opt share.
#pragma once

#include <functional>
#include <string>

#include "compiler/pipeline/options.h"
#include "tools/command_line/command_line.h"

namespace plait::tools {

// --dim and --keep, which shape the program as it is imported.
void declare_import_flags(CommandLine& command_line, compiler::Options& options);

class CompilerFlags {
 public:
  // Leaves the command line in the section for flags that look inside the compiler.
  void declare(CommandLine& command_line);

  // Calls `work` with the options that were given, showing its progress and then its times.
  void run(const std::function<void(const compiler::Options&)>& work) const;

 private:
  compiler::Options options_;
  std::string plan_path_;
  bool time_passes_ = false;
};

// The passes and what each does, for --help.
std::string describe_passes();

}  // namespace plait::tools
