// Recognises an output that is an input with more along one axis, and lays it out to grow in place.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

// The growing axis is stored first, so that what is there never moves as more comes.
struct Cache {
  // Nothing unless `output` is such, and the arguments and inputs tell how much it adds.
  static std::optional<Cache> find(const ir::Function& function, ir::ValueId input,
                                   ir::ValueId output);

  // If all that reads it first multiplies it by one constant, does that to the new part instead,
  // and makes views of those readers. The output then has other elements, and is fit only for
  // storage.
  void absorb_scale(ir::Function& function, ir::ValueId input);
  void choose_block(const ir::Function& function);

  // These take an extent or an index for each axis of the output, and give those in storage.
  ir::Shape stored_shape(ir::Shape shape) const;
  std::vector<ir::Expr> stored_index(std::vector<ir::Expr> index) const;

  int axis = 0;
  ir::Expr length;  // Of the input, along that.
  ir::Expr added;
  // The new part, whose variables run over the output's shape with `added` at `axis`.
  ir::Expr part;

  // The op that joins the two. The output is that, or has the same elements on other axes.
  ir::ValueId joined = 0;
  std::vector<ir::Expr> joined_index;  // In the output, at that op's variables.

  // If more than 1, storage has blocks of that many positions, along a last axis. This is for the
  // columns of a matrix product, which can then read them without packing.
  int64_t block = 1;
};

}  // namespace plait::compiler
