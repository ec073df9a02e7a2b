// The steps that all kinds of attention share. Heads are [batch, heads, sequence, size].
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// From [batch, sequence, heads * size], and back.
Tensor split_heads(const Tensor& x, const Expr& heads);
Tensor merge_heads(const Tensor& x);

// Turns pairs of elements by angles whose tables are [batch, sequence, pairs]. A pair is two
// neighbours if `interleaved`, and otherwise `pairs` apart. Elements after the pairs stay.
Tensor rotate_pairs(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved);

// [batch, heads, queries, keys], in the working type. Groups of query heads may share a key head.
// The scale defaults to 1 / sqrt(size).
Tensor attention_scores(const Tensor& query, const Tensor& key, std::optional<double> scale);
// Bends scores so that they stay within ±`cap`, if that is positive.
Tensor soft_cap(const Tensor& scores, double cap);
// The score of a key that is not seen.
Expr masked_out(ElementType type);
// The weighted sums of values, whose heads may be shared too. They have the type of `weights`.
Tensor attend(const Tensor& weights, const Tensor& value);

}  // namespace plait::compiler::compose
