// A wish that a tensor be held in pieces on several devices, and be computed there. It changes no
// result beyond rounding. The pass `shard` turns it into plain ops, each pinned to a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace plait::ir {

struct Sharding {
  // One dimension of a grid of pieces.
  struct Cut {
    // An axis of the op. Its reduced axes follow its own, and a cut of one leaves partial results.
    // With none, the pieces are copies.
    std::optional<int> axis;
    // The relative size of each piece. Some may be 0, but not all.
    std::vector<int64_t> shares;
    // Pieces start at multiples of this.
    int64_t granule = 1;

    bool operator==(const Cut&) const = default;
  };

  std::vector<Cut> cuts;  // No two have the same axis.
  // For each piece, in row-major order. Like pins, they count modulo the logical devices.
  std::vector<int> devices;

  bool operator==(const Sharding&) const = default;
};

// These keep the arithmetic of a piece's bounds within 64 bits.
inline constexpr int64_t kMostShare = 1 << 16;
inline constexpr int64_t kMostPieces = 4096;
// Code may recurse over the cuts.
inline constexpr size_t kMostCuts = 64;

// Throws unless it keeps the rules above, for an op with this many axes.
void check_sharding(const Sharding& sharding, int axes);

}  // namespace plait::ir
