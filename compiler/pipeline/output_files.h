#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/atomic_file.h"
#include "compiler/pipeline/options.h"

namespace plait::compiler {

// The files that a compilation writes. They are opened first, so that a path that cannot be written
// costs no wait, and they appear together or not at all.
class OutputFiles {
 public:
  // Throws if two are the same file, or if one is the model, the profile or the plan to follow.
  // With Options::plan_only there is no module, and `output` is not used.
  OutputFiles(const std::string& model, const std::string& output, const Options& options);

  // Throws if one is a file that holds weights of `program`.
  void protect_weights_of(const ir::Program& program) const;

  void commit();

  // Those that the options ask for.
  std::optional<AtomicFile> module;
  std::optional<AtomicFile> parameters;
  std::optional<AtomicFile> plan;
  std::optional<AtomicFile> drawing;

 private:
  void protect(const std::string& input) const;

  std::vector<std::string> paths_;
};

}  // namespace plait::compiler
