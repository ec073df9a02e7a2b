// Keeps the error of a sum of floats from growing with its length. Each addition rounds in
// proportion to the sum so far, so a million tenths that are added one by one in f32 are off by 1%.
//
// Every few steps, a running sum is therefore moved into a second, settled one, and starts again
// from the error of that move. This is Kahan's summation, at a small part of its cost.
#pragma once

#include <vector>

#include "compiler/codegen/kernel_builder.h"

namespace plait::compiler {

inline constexpr int kStepsPerSettling = 64;

// Whether a reduction that takes `steps` steps is a sum of floats, and may be long enough for it.
bool needs_compensation(ir::Combiner combiner, ElementType type, const ir::Expr& steps);

// Both are locals, with the same lanes. What they add up to stays the same.
void settle(KernelBuilder& builder, const ir::Expr& settled, const ir::Expr& running);

// For reductions in locals. It writes no code for those that need no compensation.
class CompensatedSums {
 public:
  // Before the loops, which add to each of the `running` locals in at most `steps` steps.
  CompensatedSums(KernelBuilder& builder, ir::Combiner combiner, std::vector<ir::Expr> running,
                  const ir::Expr& steps);

  void end_step();
  // After the loops. The running locals then hold the results.
  void finish();

 private:
  KernelBuilder& builder_;
  std::vector<ir::Expr> running_;
  std::vector<ir::Expr> settled_;
  ir::Expr steps_left_;
};

}  // namespace plait::compiler
