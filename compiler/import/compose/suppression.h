#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

struct Suppression {
  // The most boxes to choose for each image and class. A dimension.
  Expr limit;
  // A box is dropped if its intersection with a chosen one is more than this part of their union.
  Expr overlap;
  // If there is one, only boxes with a greater score take part.
  Expr least_score;
};

// Chooses boxes greedily by score, for each image and class. `corners` are [image, 4, box]: the
// least coordinates along two axes, and then the greatest. `scores` are [image, class, box]. The
// result has a row of image, class and box for each, in the order in which they were chosen.
//
// The work grows with the number of boxes that are looked at, times the number that are chosen.
Tensor suppress_overlaps(const Tensor& corners, const Tensor& scores, const Suppression& how);

}  // namespace plait::compiler::compose
