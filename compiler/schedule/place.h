// Chooses the logical device of each dispatch.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/program.h"
#include "compiler/schedule/profile.h"

namespace plait::compiler {

struct Placement {
  enum class Strategy : uint8_t {
    kAuto,      // Whatever the cost model finds best for the Goal.
    kPipeline,  // Contiguous stages that take equally long, or with pins, whatever moves little.
    kRandom,    // For testing. A seed gives the same placement everywhere.
  };

  Strategy strategy = Strategy::kAuto;
  uint64_t seed = 0;

  // "auto", "pipeline" or "random:SEED". Throws on anything else.
  static Placement parse(std::string_view text);
  std::string to_string() const;
};

enum class Objective : uint8_t { kLatency, kThroughput };

// What Strategy::kAuto aims for.
struct Goal {
  Objective objective = Objective::kLatency;
  // Bytes, for each device, and infinite for one that has no budget. May be empty.
  std::vector<double> budgets;
};

// Why a dispatch is on its device.
enum class Reason : uint8_t {
  kPinned,
  kOnlyDevice,
  kRandom,
  kStage,
  kNeighbours,
  kOneDevice,
  kFastest,
  kSooner,
  kBalance,
  kBudget,
  kWithReader,
  kPiece,
};

// A few words for people, such as "pinned".
std::string_view describe(Reason reason);

// Gives each op that runs on a device one of the profile's N devices, a whole dispatch at a time.
// An op that is pinned to device S gets S mod N. Returns a reason for each of
// ir::dispatches_of(function), as that is before the pass "pack" adds to them.
std::vector<Reason> place(ir::Function& function, const Profile& profile,
                          const Placement& placement, const Goal& goal);

// By the estimate that placement goes by, for a function that is placed but not yet packed.
bool is_within_budgets(const ir::Function& function, const Profile& profile, const Goal& goal);

// Takes what a placed function keeps on each device out of the budgets, for the next function.
void deduct_constants(const ir::Function& function, const Profile& profile, Goal& goal);

// Throws if an op is on a device that does not exist, as a pin may be until it has been placed.
void require_devices(const ir::Function& function, int device_count);

}  // namespace plait::compiler
