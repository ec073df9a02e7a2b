// Finds the meshes on which a program looks better off with its ops split than whole.
#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "compiler/mesh/arrangement.h"

namespace plait::compiler {

struct Proposal {
  Mesh mesh;
  // For each function. One that gains nothing has none, and is left to placement.
  std::vector<std::vector<Seed>> seeds;
  double fullness = 0;  // The most of its budget that a device is expected to need.

  void apply_to(ir::Program& program) const;
};

class MeshSearch {
 public:
  // Analyses `program`, which is outlined and not yet fused. `profile` must outlive this.
  MeshSearch(const ir::Program& program, const Profile& profile);
  ~MeshSearch();

  // The best first, by a rough estimate. There are none if the program has pins or shardings of its
  // own. The goal has a budget for each device.
  std::vector<Proposal> propose(const Goal& goal) const;

  // About how many ops the later passes will have to work on.
  int64_t ops_when_split(const Mesh& mesh) const { return op_count_ * mesh.rows * mesh.columns; }

 private:
  struct Subject;
  struct Verdict;

  Arrangement arranged(const Subject& subject, const Mesh& mesh, const Goal& goal) const;
  // Also gives the proposal its seeds. `alone` has each subject on the fastest device.
  Verdict judge(Proposal& proposal, std::span<const Arrangement> alone, const Goal& goal) const;

  const Profile& profile_;
  size_t function_count_;
  int64_t op_count_ = 0;
  std::list<Subject> subjects_;  // One for each straight function.
  std::vector<double> speeds_;   // For each device.
};

}  // namespace plait::compiler
