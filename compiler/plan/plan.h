// A plan says which device runs what. docs/plans.md describes its file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/device_spec.h"
#include "base/error.h"
#include "compiler/ir/dispatch.h"

namespace plait::compiler {

// All that a compilation takes from a plan file. Devices are referred to by name.
struct Plan {
  // Raised only when a key changes its meaning. A new key needs no new version, since a release
  // refuses the keys that it does not know.
  static constexpr int kVersion = 1;

  struct Pin {
    std::string pattern;
    std::string device;
  };
  struct Sharding {
    std::string pattern;
    std::vector<ir::Sharding::Cut> cuts;  // Negative axes count from the end.
    std::vector<std::string> devices;
  };
  // One that `auto` gave to an op, as the pass "choose-shardings" sees it. The pattern is its
  // label.
  struct Chosen : Sharding {
    std::string function;
    int64_t op = 0;
  };
  struct Dispatch {
    std::vector<std::string> nodes;
    std::string device;
    std::string why;
    double predicted_seconds = 0;  // Written, but not read back.
  };
  struct Function {
    std::string name;
    std::vector<Dispatch> dispatches;  // As they are before packing.
  };

  // Checks the form of the file. Errors name the path and the place in it.
  static Plan read(const std::string& path);

  // For an error in reading it: names the file, and the release that wrote it if that is another.
  Error locate(const Error& error) const;

  // Of all that decides the placement. It equals `digest` until someone edits the plan.
  std::string compute_digest() const;
  // Whether it is just as this release wrote it.
  bool is_unedited() const { return !is_from_other_release() && digest == compute_digest(); }

  // If so, it is followed as carry_over.h says.
  bool is_from_other_release() const { return !release.empty() && release != PLAIT_VERSION; }

  std::string path;
  std::string release;               // Of the Plait that wrote it, if one did.
  std::optional<std::string> model;  // See fingerprint_of.
  std::vector<DeviceSpec> devices;
  std::optional<std::vector<std::string>> dimensions;  // As --dim takes them.
  std::vector<Pin> pins;
  std::vector<Sharding> shardings;
  std::optional<std::vector<Function>> functions;
  // These two belong to `functions`, and mean nothing without them.
  std::string mesh;
  std::vector<Chosen> chosen;
  // Those with which it was made, but for the devices and the dimensions.
  std::vector<std::string> flags;
  std::string digest;
};

// Of the names, types and expressions in a program that has just been imported. Weights do not
// count, so a plan outlives fine-tuning.
std::string fingerprint_of(const ir::Program& program);

// The nodes that an op came from, or else its own name if it has one.
std::vector<std::string> nodes_of(const ir::Op& op);
// The same for a whole dispatch, without repeats, and as valid UTF-8.
std::vector<std::string> nodes_of(const ir::Function& function, const ir::Dispatch& dispatch);

}  // namespace plait::compiler
