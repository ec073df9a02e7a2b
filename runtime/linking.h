// A module within a context, with its imports resolved.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/ref.h"
#include "runtime/binding.h"
#include "runtime/host_function.h"
#include "runtime/parameters.h"
#include "runtime/program.h"
#include "vm/instance.h"

namespace plait::runtime {

// What a context is made of.
struct Parts {
  std::vector<Ref<Program>> programs;  // Dependencies first. There is at least one.
  std::vector<Ref<HostFunction>> host_functions;
  std::vector<DeviceSpec> device_overrides;  // As for Binding::bind.
  std::vector<Ref<ParameterFile>> parameter_files;
};

// What an import stands for: a host function, or else a function of an earlier program.
struct Link {
  Ref<HostFunction> host;
  const Function* function = nullptr;
  size_t program = 0;  // In a context, its position among the modules.
  bool uses_state = false;

  const schema::SignatureT& signature() const {
    return host ? host->signature() : function->signature();
  }
};

// For each program, a link for each of its imports. Throws unless just one host function or earlier
// program provides each, and could fit its signature.
std::vector<std::vector<Link>> link_imports(const Parts& parts);

// A program on some of a context's devices.
struct PlacedProgram {
  size_t program;
  Ref<Binding> binding;
  std::vector<Link> links;  // For its imports, and then for its pinned imports.
};

// Takes the links and the binding of each program. Gives the programs in order, and before the last
// a replica of a dependency for each other choice of devices that pinned imports make for it.
std::vector<PlacedProgram> place_programs(const Parts& parts,
                                          std::span<const std::vector<Link>> links,
                                          std::span<const Ref<Binding>> bindings);

// Replicas of a module share its parameters and its globals.
struct LinkedModule {
  const Ref<Program> program;
  const std::vector<Link> links;
  const std::shared_ptr<ParameterSet> parameters;
  const Ref<Binding> binding;
  const size_t first_global;  // In the context's state.
  vm::Instance instance;
};

enum class StateUse : uint8_t { kNone, kReads, kChanges };

// What a function of one of `modules` may do, by way of its imports too.
StateUse state_use_of(const std::vector<std::unique_ptr<LinkedModule>>& modules, size_t module,
                      const Function& function);

}  // namespace plait::runtime
