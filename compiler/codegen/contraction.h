// Recognises the ops that run on register tiles: matrix products, convolutions and their kin.
//
// A contraction sums row_operand * column_operand. One of its axes, the column axis, indexes only
// the column operand. Its reduced axes are one depth axis, along which the row operand has a fixed
// stride, and any number of taps. So a convolution is a list of small matrix products.
//
// The operands may be narrower than the sum, and are then cast to its type: f32 rows with constant
// f16 or i8 columns, bf16 with bf16 into f32, or ui8 rows with i8 columns into i32.
#pragma once

#include <optional>
#include <vector>

#include "compiler/codegen/cpu_target.h"
#include "compiler/ir/program.h"

namespace plait::compiler {

struct Contraction {
  ir::Expr row_load;
  // The row operand is `row_padding` where this is false. It does not use the depth axis.
  ir::Expr row_guard;
  ir::Expr row_padding;  // A constant, which is zero unless it is an integer.
  // A load, perhaps guarded in the same way, with zeros for padding. Its cast is no part of it.
  ir::Expr column_operand;
  ir::ValueId column_source = 0;

  // The op's variables. Those of extent 1 are left out.
  ir::Expr column;
  std::vector<ir::Expr> batches;  // The other ones that the column operand uses.
  std::vector<ir::Expr> rows;     // The rest.
  std::vector<ir::Expr> taps;
  ir::Expr depth;

  // Of the row operand along the depth axis, in elements.
  ir::Expr row_stride;

  // Of the sum.
  ElementType type() const;
  // How many neighbours along the depth a CPU multiplies in one step: those that fill a 32-bit
  // lane.
  int group() const;
  // Padding is read from a dense row, and a group at once.
  bool needs_dense_rows() const { return !is_true(row_guard) || group() > 1; }
  // Whether only the column operand is narrower than the sum.
  bool has_narrow_weights() const {
    return group() == 1 && column_operand && column_operand.type() != type();
  }
};

// Nothing if the op is not a contraction, or is too narrow to gain from tiles.
std::optional<Contraction> match_contraction(const ir::Function& function, const ir::Op& op);

// A variable that counts through all the rows. It is one even where there is a single row.
ir::Expr row_variable(const Contraction& contraction, int id);
// For substitution: each of the contraction's row variables, at the row whose number is `row`.
std::vector<ir::Expr> row_indices(const Contraction& contraction, const ir::Expr& row);

// The block of results that stays in registers.
struct RegisterTile {
  int rows = 0;
  int vectors = 0;
  int lanes = 0;
  // Where panels are packed for a wider CPU, the tile takes this many parts of each in turn.
  int parts = 1;

  int part_columns() const { return vectors * lanes; }
  // A panel is this many columns of the column operand.
  int columns() const { return parts * part_columns(); }
};

// Where the number of columns is dynamic, the panel of every target divides this.
inline constexpr int kWidestPanel = 64;

RegisterTile register_tile_for(const Contraction& contraction, const CpuTarget& target);

// If whole panels of the column operand can be read where it lies: the number of groups from one
// step of the taps and the depth to the next. The elements of a group must lie side by side.
std::optional<ir::Expr> panel_stride(const ir::Function& function, const Contraction& contraction,
                                     const RegisterTile& tile);

inline const ir::Expr& extent_of(const ir::Expr& variable) { return variable.operand(0); }
ir::Shape extents_of(std::span<const ir::Expr> variables);
using ir::typical_count;
inline int64_t typical_extent(const ir::Expr& variable) {
  return typical_count({&extent_of(variable), 1});
}

// The row-major position of the element that `load` reads.
ir::Expr position_of(const ir::Function& function, const ir::Expr& load);

}  // namespace plait::compiler
