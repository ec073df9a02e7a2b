// A dispatch is one kernel launch: a run of neighbouring ops with the same Op::dispatch and device.
//
// The ops of a dispatch share their leading axes, and read each other only at their own position on
// those. A workgroup can therefore compute a few rows of them all, and keep in scratch memory the
// values that nothing outside needs. An update or a sort is a dispatch by itself. So is a member
// of a collective, which has no kernel, and reads only its own source.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/program.h"
#include "compiler/ir/verifier.h"

namespace plait::ir {

struct Dispatch {
  std::vector<ValueId> ops;
  // Values from outside, constants too, in order of first use.
  std::vector<ValueId> reads;
  // Those of `ops` that are returned, or read outside.
  std::vector<ValueId> writes;
  // Its sources, shortened to fit a line.
  std::string label;
  // At typical dimensions, in units of about one floating-point operation of a matrix product.
  double work = 0;
  // If its op is a member. All of a collective's come together, by their places, where it stands.
  std::optional<ValueId> collective;
};

// In order. An op that runs on a device and has no Op::dispatch is a dispatch by itself.
std::vector<Dispatch> dispatches_of(const Function& function);

// How many leading axes `ops` share in the sense above, or all of them for a single op.
int shared_rank(const Function& function, std::span<const ValueId> ops);

// The first op that breaks the rules above, in a function whose ops are each valid.
std::optional<Violation> find_bad_dispatch(const Function& function);

// A rough count of the instructions that one evaluation of `expr` takes, index arithmetic aside.
int cost_of(const Expr& expr);

// See Dispatch::work.
double work_of(const Op& op);

}  // namespace plait::ir
