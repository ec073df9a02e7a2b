// Where --output sends each result. docs/values.md has the syntax.
#pragma once

#include <map>
#include <span>

#include "base/atomic_file.h"
#include "tools/values/parameters.h"

namespace plait::tools {

// No file appears or changes before commit(), and then each appears whole.
class ValueWriter {
 public:
  // Opens the files, so that a bad path is reported before any work is done.
  ValueWriter(const Parameters& outputs, std::span<const std::string> texts);

  bool prints(size_t index) const { return targets_[index].print; }
  // Of the files, each once.
  std::vector<std::string> paths() const;
  // Adds the result to its file, if it has one. Results that share a file go in by call order.
  void write(size_t index, const HostTensor& result);
  // The files appear together with `others`, which may be null, or none of them does.
  void commit(std::vector<AtomicFile*> others = {});

 private:
  struct Target {
    std::string name;
    bool print = false;
    std::string path;
    AtomicFile* file = nullptr;
  };
  void aim(Target& target, std::string_view text);

  std::vector<Target> targets_;
  std::map<std::string, AtomicFile> files_;  // By canonical path.
};

}  // namespace plait::tools
