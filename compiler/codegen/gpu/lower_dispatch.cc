#include "compiler/codegen/gpu/lower_dispatch.h"

#include <algorithm>

#include "compiler/codegen/gpu/forms.h"
#include "compiler/codegen/gpu/quads.h"
#include "compiler/codegen/gpu/tiling.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ValueId;

// With fewer rows, a tile would be mostly padding.
constexpr int64_t kFewestTileRows = 4;
// With more, nothing but tiles could be fast.
constexpr int64_t kMostRowsWithoutTiles = 32;
constexpr int64_t kFewestTermsForTeam = 16;

std::optional<Contraction> tiled_contraction(const ir::Function& function, ValueId value) {
  std::optional<Contraction> contraction = match_contraction(function, function.ops[value]);
  return contraction && is_tiled_on_gpu(*contraction) ? contraction : std::nullopt;
}

// Whether the threads of a subgroup had better lie along what is reduced than along the results.
bool reduces_along_memory(const ir::Function& function, ValueId value) {
  Nest nest = Nest::over_values(function, value);
  nest.straighten();
  if (!nest.term ||
      ir::element_count(extents_of(nest.reduced)).interval().max < kFewestTermsForTeam)
    return false;
  if (nest.axes.empty()) return true;
  return std::ranges::any_of(nest.reduced, [&](const Expr& variable) {
    return extent_of(variable).interval().max >= kFewestTermsForTeam / 2 &&
           transactions_along(nest.term, variable) <
               transactions_along(nest.term, nest.axes.back());
  });
}

bool chooses_tiles(Choices& choices, const Contraction& contraction) {
  return typical_count(extents_of(contraction.rows)) > kMostRowsWithoutTiles ||
         choices.whether("tiles", is_tiled_on_gpu(contraction));
}

void lower_alone(DispatchMemory& memory, ValueId value, LoweredKernels& kernels) {
  const ir::Op& op = memory.function().ops[value];
  if (op.sort) {
    lower_merges(memory, value, kernels);
  } else if (const auto contraction = match_contraction(memory.function(), op);
             contraction && chooses_tiles(memory.choices(), *contraction)) {
    lower_tiles(memory, value, *contraction, kernels);
  } else if (op.reduction &&
             memory.choices().whether("teams", reduces_along_memory(memory.function(), value))) {
    lower_rows(memory, {&value, 1}, {&value, 1}, kernels);
  } else if (!lower_transpose(memory, value, kernels)) {
    lower_columns(memory, value, kernels);
  }
}

// How many ops, from the first, make one kernel of rows. That pays only if one of them reduces.
size_t count_row_ops(const ir::Function& function, std::span<const ValueId> ops) {
  size_t count = 0;
  while (count < ops.size() && !function.ops[ops[count]].sort &&
         !tiled_contraction(function, ops[count]) && form_rows(function, ops.first(count + 1)))
    ++count;
  const bool reduces = std::ranges::any_of(
      ops.first(count), [&](ValueId value) { return reduces_along_memory(function, value); });
  return reduces ? count : 0;
}

LoweredKernels lower_in_turn(const ir::Function& function, const ir::Dispatch& dispatch,
                             Choices& choices) {
  DispatchMemory memory(function, dispatch, choices);
  LoweredKernels kernels;
  // Even with no elements to write, it may have a check to fail.
  if (function.ops[dispatch.ops[0]].update) {
    lower_update(memory, dispatch.ops[0], kernels);
    return kernels;
  }
  std::vector<ValueId> ops = dispatch.ops;
  std::erase_if(
      ops, [&](ValueId value) { return function.ops[value].type.elements().as_integer() == 0; });
  for (std::span<const ValueId> rest = ops; !rest.empty();) {
    const size_t count = count_row_ops(function, rest);
    const std::span<const ValueId> run =
        rest.first(count > 1 && choices.whether("joins_ops", true) ? count : 1);
    rest = rest.subspan(run.size());
    if (run.size() == 1) {
      lower_alone(memory, run[0], kernels);
      continue;
    }
    std::vector<ValueId> kept;
    std::ranges::copy_if(run, std::back_inserter(kept), [&](ValueId value) {
      return memory.is_argument(value) || std::ranges::any_of(rest, [&](ValueId user) {
               return std::ranges::count(function.ops[user].operands(), value) > 0;
             });
    });
    lower_rows(memory, run, kept, kernels);
  }
  return kernels;
}

}  // namespace

bool is_tiled_on_gpu(const Contraction& contraction) {
  return ir::element_count(extents_of(contraction.rows)).interval().max >= kFewestTileRows;
}

std::vector<LoweredKernel> lower_for_gpu(const ir::Function& function, const ir::Dispatch& dispatch,
                                         Choices& choices) {
  const std::optional<Attention> attention = match_attention(function, dispatch);
  const Expr in_one_pass = attention ? takes_one_pass(*attention, choices) : ir::boolean(false);
  LoweredKernels kernels;
  if (!is_true(in_one_pass)) kernels = lower_in_turn(function, dispatch, choices);
  if (!attention || is_false(in_one_pass)) return kernels;
  for (LoweredKernel& kernel : kernels) {
    kernel.workgroups = select(in_one_pass, 0, kernel.workgroups);
    kernel.scratch_bytes = select(in_one_pass, 0, kernel.scratch_bytes);
  }
  DispatchMemory memory(function, dispatch, choices);
  kernels.push_back(lower_attention_tiles(memory, *attention, in_one_pass));
  return kernels;
}

}  // namespace plait::compiler
