// Random numbers, as a hash of a key and a position. They are the same on every device, and however
// ops are fused or repeated.
#pragma once

#include <optional>

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

class RandomStream {
 public:
  // Its key is new each time that this point of the program is reached. `seed` takes the place of
  // the context's.
  RandomStream(Builder& builder, std::optional<int64_t> seed);

  // Both give a float that is independent of those at other positions. Use one of them on a stream.
  // In [0, 1), and a multiple of what `type` can tell apart there.
  Expr uniform(ElementType type, const Expr& position) const;
  // With mean 0 and variance 1. `type` is f32 or f64.
  Expr normal(ElementType type, const Expr& position) const;

 private:
  Expr key_;
};

// For each row of unnormalised log-probabilities, `count` independent i64 positions.
Tensor sample_categories(const RandomStream& stream, const Tensor& logits, const Expr& count);

}  // namespace plait::compiler::compose
