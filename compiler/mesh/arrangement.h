// Lays one function out on a mesh, and estimates what that costs. It takes about as long as reading
// the function does, so every mesh can be tried.
#pragma once

#include <vector>

#include "compiler/mesh/division.h"
#include "compiler/mesh/mesh.h"
#include "compiler/schedule/place.h"

namespace plait::compiler {

// A sharding for one op. Propagation does the rest, as it does for a user's.
struct Seed {
  ir::ValueId value = 0;
  ir::Sharding sharding;

  bool operator==(const Seed&) const = default;
};

struct Arrangement {
  std::vector<Seed> seeds;
  double latency = 0;
  double seconds_per_request = 0;
  // In bytes, for each logical device. Weights stay, and the rest is for one call.
  std::vector<double> weights;
  std::vector<double> working;
};

// The rows share the data's best division. The columns share those of the weights that gain most,
// and repeat the small ops between them. `speeds` and the goal's budgets are for each device.
Arrangement arrange(const Workload& workload, const Divisions& divisions, const Mesh& mesh,
                    const Profile& profile, std::span<const double> speeds, const Goal& goal);

}  // namespace plait::compiler
