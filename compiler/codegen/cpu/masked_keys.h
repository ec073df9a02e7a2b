// Finds the blocks of keys that an attention's mask hides from a tile of queries, whatever the form
// of that mask. That shows without the products: each is at most the norm of the queries times that
// of the keys, and so each score lies between two that can be had from the mask alone.
#pragma once

#include <functional>

#include "compiler/codegen/attention.h"
#include "compiler/codegen/kernel_builder.h"

namespace plait::compiler {

// Whether its scores depend on the key in a way that bounds on the products can see through.
bool may_mask_keys(const Attention& attention);

struct TileOfScores {
  // Takes an element at each step of a variable through a range.
  using Visitor =
      std::function<void(const ir::Expr& element, const ir::Expr& variable, const Range& range)>;
  // Writes loops that visit all the elements of an operand.
  using Elements = std::function<void(const Visitor&)>;

  // Two variables, and what the tile covers of each.
  ir::Expr row;
  Range rows;
  ir::Expr key;
  Range keys;
  // In terms of those. The score is expanded, and its accumulator is the product.
  ir::Expr score;
  ir::Expr peak;

  ir::Expr is_packed;  // The elements below can be read only while this holds.
  Elements queries;
  // The values count too, since zero times one that is not finite is not zero.
  Elements keys_and_values;
};

// An i1 that is false only if every term of the tile is exactly zero. It changes the two variables.
// `energy` is an f32 local that the tiles of a block share, and that starts as 0 for each block.
ir::Expr may_have_terms(KernelBuilder& builder, int lanes, const ir::Expr& energy,
                        const TileOfScores& tile);

}  // namespace plait::compiler
