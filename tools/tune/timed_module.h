// A model that is compiled under some tuning, and loaded, so that its dispatches can be timed where
// they really run: with their weights as cold, and their operands as warm, as the others leave
// them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/pipeline/compile.h"
#include "runtime/trace/recording.h"
#include "tools/invocation/arguments.h"
#include "tools/tune/tuning_file.h"

namespace plait::tools {

// What to call. Inputs that are not given are made up, at typical extents.
struct Workload {
  std::string function;
  std::vector<std::string> inputs;
};

// Nanoseconds, by the labels of dispatches.
using DispatchTimes = std::map<std::string, double>;

// What the compiler told of the sites that have one SiteId.
struct SeenSite {
  bool is_kernel = false;
  std::string type;  // Of its result.
  std::set<std::string> labels;
  std::vector<compiler::Choice> choices;

  // Whether the dispatch with this label is one of those sites, or was made from one.
  bool covers(const std::string& label) const;
  double time_in(const DispatchTimes& times) const;
};

class TimedModule {
 public:
  TimedModule(const ir::Program& program, compiler::Options options, const Tuning& tuning,
              const Workload& workload);

  // Those whose code runs on this machine.
  const std::map<SiteId, SeenSite>& sites() const { return sites_; }
  // By the name of each target that runs, the hardware that runs it.
  const std::map<std::string, std::string>& hardware() const { return hardware_; }

  // From the initial state.
  DispatchTimes call();

 private:
  void find_hardware(const compiler::Options& options);

  std::map<SiteId, SeenSite> sites_;
  std::map<std::string, std::string> hardware_;
  std::vector<std::byte> image_;
  Handle<plait_module> module_;
  const plait_function_info* function_ = nullptr;
  Recorder recorder_;
  Handle<plait_context> context_;
  Tensors inputs_;
};

}  // namespace plait::tools
