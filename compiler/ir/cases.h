// Ops whose element is a different formula at each position of a few short axes.
#pragma once

#include <span>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::ir {

// The one of `choices` that `position` names.
Expr choose_case(const Expr& position, std::span<const Expr> choices);

// Those of `axes`, the last aside, that are short and at each step of which `body` chooses anew. A
// kernel does best to write out all their cases together, so that those share what they have in
// common.
std::vector<Expr> case_axes(const Expr& body, std::span<const Expr> axes);

// How many cases that makes for a compute op without a reduction. For any other op, 1.
int64_t case_count(const Op& op);

}  // namespace plait::ir
