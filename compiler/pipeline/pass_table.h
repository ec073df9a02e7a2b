// The passes in their order.
#pragma once

#include <span>
#include <string>

#include "compiler/pipeline/compilation.h"
#include "compiler/pipeline/compile.h"

namespace plait::compiler {

struct Pass {
  // Drops the schedules and the memory plans that the pass makes stale, and runs it. For the rest
  // that goes with a pass, see run_pass.h.
  void apply(Compilation& c) const;

  PassInfo info;
  void (*run)(Compilation&);
  bool keeps_schedules = false;
};

std::span<const Pass> pipeline();
// Throws if there is none.
const Pass& find_pass(std::string name);

// Stretches of the pipeline. Each leaves out the pass `end`.
std::span<const Pass> passes_before(const std::string& end);
std::span<const Pass> passes_between(const std::string& first, const std::string& end);
std::span<const Pass> passes_from(const std::string& first);

}  // namespace plait::compiler
