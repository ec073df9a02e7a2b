#include "compiler/codegen/twins.h"

#include <algorithm>

#include "compiler/codegen/contraction.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ValueId;

// What stands in `twin` for a value that `first` reads or writes.
ValueId counterpart(const ir::Function& function, ValueId first, ValueId twin, ValueId value) {
  if (value == first) return twin;
  const std::vector<ValueId> operands = function.ops[first].operands();
  return function.ops[twin].operands()[std::ranges::find(operands, value) - operands.begin()];
}

// On a GPU, each twin gets `scratch_bytes` of its own.
void extend_kernel(const ir::Function& function, std::span<const ValueId> twins,
                   const Expr& scratch_bytes, LoweredKernel& lowered) {
  Kernel& kernel = lowered.kernel;
  const Expr workgroups = lowered.workgroups;
  const size_t own = lowered.values.size();
  std::vector<Expr> symbols(kernel.parameters.begin() + std::ssize(lowered.values),
                            kernel.parameters.end());
  kernel.parameters.resize(own);

  // The workgroups of each twin follow those of the one before.
  Block prologue;
  for (const ValueId twin : twins.subspan(1)) {
    Branch turn = {less_equal(workgroups, kernel.workgroup)};
    turn.body.emplace_back(Assign{kernel.workgroup, kernel.workgroup - workgroups});
    if (kernel.is_for_gpu())
      turn.body.emplace_back(Assign{kernel.scratch, kernel.scratch + scratch_bytes});
    for (size_t place = 0; place < own; ++place) {
      const ValueId value = counterpart(function, twins[0], twin, lowered.values[place]);
      const bool is_shared = std::ranges::all_of(twins, [&](ValueId other) {
        return counterpart(function, twins[0], other, lowered.values[place]) == value;
      });
      if (is_shared) continue;
      kernel.parameters.push_back(kernel.add_local());
      lowered.values.push_back(value);
      turn.body.emplace_back(Assign{kernel.parameters[place], kernel.parameters.back()});
    }
    prologue.emplace_back(std::move(turn));
  }
  kernel.body.insert(kernel.body.begin(), prologue.begin(), prologue.end());

  add_symbols(symbols, workgroups);
  if (kernel.is_for_gpu()) add_symbols(symbols, scratch_bytes);
  kernel.parameters.insert(kernel.parameters.end(), symbols.begin(), symbols.end());
  lowered.workgroups = workgroups * twins.size();
  if (kernel.is_for_gpu()) lowered.scratch_bytes = scratch_bytes * twins.size();
  lowered.schedule.push_back(std::to_string(twins.size()) + " twins side by side");
}

}  // namespace

bool are_twins(const ir::Function& function, ValueId a, ValueId b) {
  const ir::Op& first = function.ops[a];
  ir::Op second = function.ops[b];
  if (first.kind != ir::OpKind::kCompute || second.kind != ir::OpKind::kCompute ||
      first.type != second.type || first.device != second.device ||
      first.reduction.has_value() != second.reduction.has_value()) {
    return false;
  }
  const auto correspond = [&](ValueId of_a, ValueId of_b) {
    return of_a != b && of_b != a && function.ops[of_a].type == function.ops[of_b].type &&
           function.ops[of_a].is_constant() == function.ops[of_b].is_constant();
  };
  if (!std::ranges::equal(first.operands(), second.operands(), correspond)) return false;
  second.renumber([&](ValueId operand) { return counterpart(function, b, a, operand); });
  return first.body == second.body &&
         (!first.reduction || (first.reduction->combiner == second.reduction->combiner &&
                               first.reduction->extents == second.reduction->extents &&
                               first.reduction->term == second.reduction->term));
}

std::vector<std::vector<ValueId>> sets_of_twins(const ir::Function& function,
                                                const ir::Dispatch& dispatch) {
  const auto stands_alone = [&](ValueId value) {
    const std::vector<ValueId> operands = function.ops[value].operands();
    return match_contraction(function, function.ops[value]) &&
           std::ranges::find_first_of(operands, dispatch.ops) == operands.end();
  };
  if (dispatch.ops.size() < 2 || dispatch.writes != dispatch.ops ||
      !std::ranges::all_of(dispatch.ops, stands_alone)) {
    return {};
  }
  std::vector<std::vector<ValueId>> sets;
  for (const ValueId value : dispatch.ops) {
    const auto set = std::ranges::find_if(
        sets, [&](const auto& twins) { return are_twins(function, twins[0], value); });
    (set != sets.end() ? *set : sets.emplace_back()).push_back(value);
  }
  return sets;
}

ir::Dispatch dispatch_of(const ir::Function& function, ValueId value) {
  const ir::Op& op = function.ops[value];
  return {.ops = {value}, .reads = op.operands(), .writes = {value}, .work = ir::work_of(op)};
}

void extend_to_twins(const ir::Function& function, std::span<const ValueId> twins,
                     std::span<LoweredKernel> kernels) {
  if (twins.size() < 2 || kernels.empty()) return;
  // The kernels of a dispatch only ever reserve more.
  const Expr scratch_bytes = kernels.back().scratch_bytes;
  for (LoweredKernel& kernel : kernels) extend_kernel(function, twins, scratch_bytes, kernel);
}

}  // namespace plait::compiler
