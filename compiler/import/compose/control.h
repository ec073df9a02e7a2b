// Branches and loops. Their bodies are callbacks that build with the same builder, and may use any
// tensor or dimension from before. Nothing that a body makes may be used after it, other than what
// it gives back, and constants.
//
// Conditions are i1 dimensions, which Builder::read can give. Element types and ranks must agree
// wherever two paths meet. Extents need not: where they differ, the result has a new symbol.
#pragma once

#include <functional>

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// Builds in line. If `build` throws, its requirements, reads and calls are taken back.
void all_or_nothing(Builder& builder, const std::function<void()>& build);

// If the condition is known, builds just that side, in line.
Values branch(Builder& builder, const Expr& condition, const std::function<Values()>& then,
              const std::function<Values()>& otherwise);

struct Trip {
  Expr again;
  Values next;
};

// Unless `enter` is false, runs `body` on `initial`, and then on what it gives, for as long as it
// says so. Gives the last of those. A dimension may be any of kAnyInteger, unless `bounds` has an
// entry for it. `body` is built again whenever an extent turns out to change between trips.
Values loop(Builder& builder, const Expr& enter, const Values& initial,
            const std::function<Trip(const Values&)>& body,
            std::span<const ir::Interval> bounds = {});

// A loop whose body gets the trip's number, from 0 to below the dimension `count`.
Values repeat(Builder& builder, const Expr& count, const Values& initial,
              const std::function<Values(const Expr& trip, const Values&)>& body);

}  // namespace plait::compiler::compose
