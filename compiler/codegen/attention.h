// Recognises an attention that can run in one pass over its keys, without storing its scores. In
// the form that passes/normalise_attention.h gives it, that is five ops with the same leading axes:
//
//   scores[…, k] = sum(d) query * key then any function of that, such as a scale and a mask
//   peak[…]      = max(k) scores[…, k]
//   terms[…, k]  = exp(scores[…, k] - peak[…])
//   total[…]     = sum(k) terms[…, k]
//   result[…, c] = sum(k) terms[…, k] * value then any function of that and of total[…]
//
// Nothing else reads the first four. A kernel takes the keys a block at a time, and keeps for each
// query the greatest score so far. Whenever that grows, it scales its sums down to match.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/codegen/nest.h"
#include "compiler/ir/dispatch.h"

namespace plait::compiler {

// The first four of those ops.
struct SoftmaxOfProducts {
  ir::ValueId scores = 0;
  ir::ValueId peak = 0;
  ir::ValueId terms = 0;
  ir::ValueId total = 0;
};

// Nothing unless `terms` and `total` are part of such a four, whatever else reads them.
std::optional<SoftmaxOfProducts> match_softmax(const ir::Function& function, ir::ValueId terms,
                                               ir::ValueId total);

// Whether an op that has these leading extents reads `load` at its own position on them, and then
// at `rest`.
bool is_in_own_row(const ir::Function& function, const ir::Expr& load,
                   std::span<const ir::Expr> leading, std::span<const ir::Expr> rest = {});

struct Attention {
  // Kernels may number their own variables from here.
  static constexpr int kVariables = ir::kMaxAxes + 5;

  SoftmaxOfProducts softmax;
  ir::ValueId result = 0;

  // Variables. Each point of `batches` has keys and values of its own, and `row` counts through the
  // queries that share those: all of a group's, where heads are grouped.
  std::vector<ir::Expr> batches;
  ir::Expr row;
  ir::Expr key;
  ir::Expr depth;   // Of a query and a key. Its extent is static.
  ir::Expr column;  // Of a value and a result. So is this one's.

  // In f32, and in terms of those.
  ir::Expr query_operand;
  ir::Expr key_operand;
  ir::Expr value_operand;
  ir::Expr score;  // The accumulator is the product of a query and a key.
  // The accumulator is the sum of terms times values. Loads of `softmax.total` have no indices.
  ir::Expr output;
  ir::Expr target;  // The element that takes the output.

  std::vector<ir::ValueId> ops() const {
    return {softmax.scores, softmax.peak, softmax.terms, softmax.total, result};
  }
  // The same over a kernel's buffers, but for the loads of the total, which become `total`.
  Attention addressed(const Addressing& addressing, const ir::Expr& total) const;
};

// The attention that ends in `result`, whatever else reads its ops. Nothing if no two queries ever
// share their keys: there is then one row of scores for each pass over those anyway.
std::optional<Attention> match_attention(const ir::Function& function, ir::ValueId result);
// The same, if the dispatch is all of an attention and writes only its result.
std::optional<Attention> match_attention(const ir::Function& function,
                                         const ir::Dispatch& dispatch);

// What kernels share.

// The running peak starts here, and not at minus infinity, so that a score of minus infinity has a
// term of zero even before a key has been seen. A finite mask, however large, is a score like any.
ir::Expr first_peak();
// The greater of the two. A NaN score need not win, since its term spoils the total.
ir::Expr raised_peak(const ir::Expr& peak, const ir::Expr& score);
// The total that the five ops give, where the terms of a kernel sum to `sum`.
ir::Expr final_total(const Attention& attention, const ir::Expr& sum);
// In what emitters know.
ir::Expr exp_for_kernel(const ir::Expr& x);

}  // namespace plait::compiler
