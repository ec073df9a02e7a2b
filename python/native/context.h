// Modules, parameter files and contexts.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "python/native/handles.h"
#include "python/native/host_function.h"

namespace plait::python {

struct Module {
  Owned<plait_module> handle;
};

struct Parameters {
  Owned<plait_parameters> handle;
};

class Context {
 public:
  // A name, a signature, and a callable that is borrowed.
  using HostFunction = std::tuple<std::string, std::string, nb::handle>;

  // As in plait_context_options: ranks, mpi_communicator and rank_timeout_ns.
  using Ranks = std::tuple<int64_t, int64_t, int64_t>;

  // The last of `modules` is the context's own. `parameters` holds Parameters.
  Context(nb::tuple modules, std::vector<std::string> devices, nb::tuple parameters,
          std::vector<HostFunction> host_functions, uint64_t seed, bool trace, Ranks ranks);

  // A child process cannot use the context that it inherits, so it gets a new one here. That would
  // silently lose any state, so a context with state is left to fail, as is one of several ranks.
  plait_context* get();

  const plait_module_info& module(size_t index) const;

 private:
  void open(bool unlock);

  nb::tuple modules_;
  std::vector<std::string> devices_;
  nb::tuple parameters_;
  std::vector<HostFunction> host_functions_;
  std::vector<Supplier> suppliers_;
  uint64_t seed_;
  bool trace_;
  Ranks ranks_;
  Owned<plait_context> handle_;
  int generation_ = 0;
};

void bind_contexts(nb::module_& module);

}  // namespace plait::python
