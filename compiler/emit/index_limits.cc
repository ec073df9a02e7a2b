#include "compiler/emit/index_limits.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/control.h"

namespace plait::compiler {
namespace {

void tighten(int64_t& known, int64_t limit) {
  if (limit > 0) known = known == 0 ? limit : std::min(known, limit);
}

// The loads within a load's own indices have a limit of their own.
void limit_loads(const ir::Expr& index, int64_t limit, std::vector<int64_t>& limits) {
  std::unordered_set<ir::Expr, ir::ExprHash> seen;
  for (std::vector<ir::Expr> pending = {index}; !pending.empty();) {
    const ir::Expr part = std::move(pending.back());
    pending.pop_back();
    if (!part.contains(ir::ScalarOp::kLoad) || is_float(part.type()) ||
        part.type() == ElementType::kBool || !seen.insert(part).second) {
      continue;
    }
    if (part.is(ir::ScalarOp::kLoad)) {
      tighten(limits[part.id()], limit);
    } else {
      pending.insert(pending.end(), part.operands().begin(), part.operands().end());
    }
  }
}

void limit_operands(const ir::Function& function, ir::ValueId value, std::vector<int64_t>& limits) {
  const ir::Op& op = function.ops[value];
  if (op.kind == ir::OpKind::kCompute && limits[value] > 0) {
    limit_loads(op.body, limits[value], limits);
  }
  std::vector<ir::Expr> accesses = op.loads();
  if (op.update) accesses.push_back(function.load(value, op.update->indices));
  for (const ir::Expr& load : accesses) {
    const ir::Shape& shape = function.ops[load.id()].type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      limit_loads(load.operand(axis), std::max<int64_t>(shape[axis].interval().min, 1), limits);
    }
  }
}

}  // namespace

// Limits pass from users to operands. Callees mostly come after their callers, and each sweep gets
// through one level of calls at least; a limit that needs more than these is missed, and harmless.
IndexLimits::IndexLimits(const ir::Program& program) {
  const int sweeps = program.functions.size() == 1 ? 1 : 4;
  const ir::Callees callees(program);
  for (const ir::Function& function : program.functions) {
    limits_[function.name].resize(function.ops.size());
  }
  const auto cross_call = [&](const ir::Function& caller, ir::ValueId call,
                              const std::string& name) {
    const ir::Function& callee = callees.at(name);
    std::vector<int64_t>& outer = limits_.at(caller.name);
    std::vector<int64_t>& inner = limits_.at(name);
    auto passed = caller.ops[call].call.tensors.begin();
    for (const ir::ValueId input : callee.inputs()) tighten(outer[*passed++], inner[input]);
    for (const ir::Output& output : callee.outputs) tighten(inner[output.value], outer[++call]);
  };
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (const ir::Function& function : std::views::reverse(program.functions)) {
      for (auto value = static_cast<ir::ValueId>(function.ops.size()); value-- > 0;) {
        limit_operands(function, value, limits_.at(function.name));
        for (const std::string& name : ir::callees_of(function.ops[value])) {
          cross_call(function, value, name);
        }
      }
    }
  }
}

}  // namespace plait::compiler
