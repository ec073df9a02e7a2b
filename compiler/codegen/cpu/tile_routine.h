// The routine at the heart of every contraction: it sums a list of small products into one
// register tile. Kernels with the same tile share it.
#pragma once

#include <map>
#include <string>

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/kernel.h"

namespace plait::compiler {

// By name.
using Routines = std::map<std::string, Kernel>;

struct TileRoutine {
  ElementType type = ElementType::kF32;
  RegisterTile tile;
  // In groups, from one step of depth to the next. A dynamic one is passed with each call.
  ir::Expr row_stride;
  ir::Expr panel_stride;
  // As in Contraction: a step covers a group of the depth, and weights may be narrower than `type`.
  int group = 1;
  ElementType column_type = type;

  // What one column takes of a panel at each step.
  int64_t column_bytes() const { return group * size_of(column_type); }

  struct Arguments {
    // The address of the first tap's row addresses, which lie side by side, and the bytes from
    // there to the next tap's.
    ir::Expr table;
    ir::Expr table_step;
    ir::Expr taps;  // Positive.
    // Each tap covers this part of the depth.
    ir::Expr depth_begin;
    ir::Expr depth_count;
    // The address of the panel's first step. Taps follow one another there.
    ir::Expr panel;
    // The address of the result, whose rows are as long as a panel is wide, and whether to add to
    // what is there (an i64).
    ir::Expr result;
    ir::Expr resumes;
    // Each step of depth prefetches an address, and moves it on by this many bytes.
    ir::Expr prefetch;
    ir::Expr prefetch_step;
  };

  // The same for routines that have the same code.
  std::string name() const;
  Kernel build() const;
  // Adds the routine to `routines`, unless it is there.
  Call call(Routines& routines, const Arguments& arguments) const;
};

}  // namespace plait::compiler
