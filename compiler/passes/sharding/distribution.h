// Which device computes which part of each op: the shardings of a function, spread over its ops.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/program.h"
#include "compiler/passes/index_range.h"

namespace plait::compiler {

// An ir::Sharding, with its pieces' bounds worked out.
struct Distribution {
  struct Cut {
    int count = 1;
    std::optional<int> axis;
    // With an axis: count + 1 dimensions, which rise from 0 to its extent at every shape.
    ir::Shape bounds;

    bool operator==(const Cut&) const = default;
  };

  std::vector<Cut> cuts;
  std::vector<int> devices;

  // A piece's number along each cut, and the reverse.
  std::vector<int> coordinates_of(int piece) const;
  int piece_at(std::span<const int> coordinates) const;
  // What a piece has of the axes with these extents, which are the op's first.
  Box box_of(int piece, std::span<const ir::Expr> extents) const;

  bool operator==(const Distribution&) const = default;
};

// For Distribution::Cut::bounds. runtime/state/state_pieces.cc has the same formula.
ir::Shape bounds_of(const ir::Sharding::Cut& cut, const ir::Expr& extent);
// Where the op cannot be split along an axis, the pieces are copies.
Distribution distribution_of(const ir::Op& op, const ir::Sharding& sharding, int device_count);

bool has_shardings(const ir::Function& function);

// For each value, whether it follows from constants and parameters alone.
std::vector<bool> fixed_values(const ir::Function& function);

// Whether a fixed value is so large that a device should hold only its share.
bool is_weight(const ir::Op& op);

// Gives each value its own sharding, if it has one. Others take theirs from their operands, or else
// from their readers, through the index arithmetic between them. An op that is pinned takes none,
// nor does one that would only be repeated, with its weights, on each device. An update follows its
// destination. A private function's input says how its readers would have it, if all are split.
std::vector<std::optional<Distribution>> distribute(const ir::Function& function, int device_count);

}  // namespace plait::compiler
