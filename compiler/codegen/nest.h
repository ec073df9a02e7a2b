// An op as a nest of loops over flat buffers, whose axes may be split and merged freely.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

// A nest numbers its variables below this.
inline constexpr int kNestVariables = 56;

// Gives the element of a kernel's buffer that stands for a load in the IR.
using Addressing = std::function<ir::Expr(const ir::Expr& load)>;

struct Nest {
  // Variables, outermost first. Those of extent 1 are left out.
  std::vector<ir::Expr> axes;
  std::vector<ir::Expr> reduced;
  // Axes that take_cases() has set apart.
  std::vector<ir::Expr> cases;

  ir::Combiner combiner = ir::Combiner::kSum;
  ir::Expr term;  // None without a reduction.
  ir::Expr body;
  ir::Expr target;  // The element that takes the body.
  // Only an update has one. Its `axes` are the parallel ones, and `reduced` are the serial ones.
  ir::Expr condition;

  // The first `outer_rank` axes of the op are left to loops around the nest.
  static Nest of(const ir::Function& function, ir::ValueId value, const Addressing& addressing,
                 int outer_rank = 0);

  // For a look at its accesses, outside any kernel: each value stands for its own flat buffer.
  static Nest over_values(const ir::Function& function, ir::ValueId value);

  // With expand_for_kernel applied to each part.
  Nest expanded() const;

  // Splits axes that are used with floordiv and mod, and merges neighbours that are contiguous in
  // every access. The first `fixed` axes stay as they are.
  void straighten(int fixed = 0);

  // Moves the axes that ir/cases.h would write out from `axes` to `cases`, but not the first
  // `fixed`.
  void take_cases(int fixed = 0);

  // If the term is guarded so that it counts only for the first steps of a reduced `variable`, as
  // in the last piece of a split reduction: drops the guard, and gives the number of those steps.
  // That may use the other variables, but none of `spread`. Otherwise gives nothing.
  std::optional<ir::Expr> take_limit(const ir::Expr& variable, std::span<const ir::Expr> spread);

 private:
  static Nest of_update(const ir::Function& function, ir::ValueId value,
                        const Addressing& addressing);

  void substitute(std::span<const ir::Expr> values);
  bool split_one(std::vector<ir::Expr>& variables, int first);
  void merge_all(std::vector<ir::Expr>& variables, int first);
  std::optional<int> unused_variable() const;
  std::vector<ir::Expr> parts() const;

  uint64_t taken_ = 0;  // A bit for each variable.
};

// `expr` in what emitters know: see half_floats.h and math.h.
ir::Expr expand_for_kernel(const ir::Expr& expr);

// The variables over `extents`, numbered from `first`, without those of extent 1.
std::vector<ir::Expr> loop_variables(std::span<const ir::Expr> extents, int first = 0);

// `body` with `total` for its accumulator.
ir::Expr with_total(const ir::Expr& body, const ir::Expr& total);

// Two dimensions whose product is a variable's extent.
struct Factors {
  ir::Expr quotient;
  ir::Expr divisor;
};

// Those by the second of which `expr` divides the variable.
std::optional<Factors> find_divisor(const ir::Expr& expr, const ir::Expr& variable);

}  // namespace plait::compiler
