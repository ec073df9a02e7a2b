// The one function that the runtime itself provides. It takes nothing, and returns two dimensions:
// the context's seed, and how many draws the context has made before. Random tensors are hashes of
// those, and so are pure ops like any other.
#pragma once

#include <string_view>

#include "compiler/ir/program.h"

namespace plait::ir {

inline constexpr std::string_view kDrawFunction = "plait.draw";

inline bool is_draw(const Op& op) {
  return op.is(Call::Form::kOnce) && op.call.callee == kDrawFunction;
}

}  // namespace plait::ir
