#include "compiler/passes/simplify.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "base/error.h"
#include "compiler/codegen/contraction.h"
#include "compiler/ir/identity.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ir/sharding_text.h"
#include "compiler/ir/update.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::Op;
using ir::OpKind;
using ir::ScalarOp;
using ir::ValueId;

// Up to this many elements, a constant result is computed now and kept in the IR.
constexpr int64_t kMostFoldedElements = int64_t{1} << 16;
// A byte of packed weights may hold this many.
constexpr double kMostGrowth = 8;
// The interpreter is slower than a device, so longer reductions are left to run time, unless they
// only pass over their operands once.
constexpr int64_t kMostPrecomputedTerms = int64_t{1} << 24;
// Constants up to this size are compared by their contents.
constexpr size_t kMostComparedBytes = 256;

bool is_uniform(const Op& constant) {
  const std::span<const std::byte> bytes = constant.data.bytes();
  const auto size = static_cast<size_t>(size_of(constant.type.element));
  return !bytes.empty() && std::memcmp(bytes.data(), bytes.data() + size, bytes.size() - size) == 0;
}

// The devices that would have had partial results get copies.
void drop_reduction(Op& op) {
  op.reduction.reset();
  if (!op.sharding) return;
  for (ir::Sharding::Cut& cut : op.sharding->cuts) {
    if (cut.axis >= op.type.rank()) cut.axis.reset();
  }
}

// A reduction of no terms, or of one, is a plain expression.
void drop_trivial_reduction(Op& op) {
  if (!op.reduction) return;
  const auto& [combiner, extents, term] = *op.reduction;
  const std::optional<int64_t> count = ir::element_count(extents).as_integer();
  if (count != 0 && count != 1 && op.body.contains(ScalarOp::kAccumulator)) return;
  Expr total = count == 1 ? term : identity_of(combiner, term.type());
  op.body = rewrite(op.body, ScalarOp::kAccumulator, [&](const Expr&) { return total; });
  drop_reduction(op);
}

class Simplifier {
 public:
  explicit Simplifier(ir::Function& function)
      : function_(function),
        literals_(function.ops.size()),
        from_parameters_(function.from_parameters()),
        is_sent_(function.ops.size()) {
    for (const Op& op : function.ops) {
      if (op.is_constant() && !op.precomputed)
        stored_elements_ += static_cast<double>(typical_count(op.type.shape));
      if (!op.collective) continue;
      for (const ValueId source : op.collective->sources) is_sent_[source] = true;
    }
  }

  void run() {
    for (ValueId value = 0; value < function_.ops.size(); ++value) {
      Op& op = function_.ops[value];
      op.dispatch.reset();
      if (op.kind == OpKind::kCompute) simplify_compute(value);
      if (op.update || op.sort) simplify_ordered(value);
      if (op.collective) op.renumber([&](ValueId source) { return originals_[source]; });
      if (op.kind == OpKind::kConstant && is_uniform(op)) literals_[value] = element_of(op, 0);
      const bool is_compared = op.kind != OpKind::kInput && !op.collective &&
                               op.data.bytes().size() <= kMostComparedBytes;
      std::string key = is_compared ? ir::key_of(op) : "";
      // What is precomputed may load only from its like.
      if (is_compared && op.precomputed) key += " precomputed";
      if (is_compared && op.sharding) key += ir::to_string(*op.sharding);
      originals_.push_back(key.empty() ? value : by_key_.emplace(key, value).first->second);
    }
    for (ir::Output& output : function_.outputs) output.value = originals_[output.value];
    for (ValueId value = 0; value < function_.ops.size(); ++value) {
      Op& op = function_.ops[value];
      // Nothing uses it, so tidying drops it once it is no longer a requirement.
      if (op.kind == OpKind::kRequire && (originals_[value] != value || is_true(op.body)))
        op.kind = OpKind::kCompute;
    }
  }

 private:
  static Expr element_of(const Op& constant, int64_t position) {
    const ElementType type = constant.type.element;
    return ir::constant(
        type, ir::load_scalar(type, constant.data.bytes().data() + position * size_of(type)));
  }

  Expr simplify_load(const Expr& load) const {
    const ValueId value = originals_[load.id()];
    const Op& source = function_.ops[value];
    if (literals_[value] && !load.contains(ScalarOp::kFail)) return literals_[value];
    if (source.kind == OpKind::kConstant) {
      const std::optional<int64_t> position = position_of(function_, load).as_integer();
      if (position && *position >= 0 && position < source.type.elements().as_integer())
        return element_of(source, *position);
    }
    return function_.load(value, load.operands());
  }

  void simplify_loads(Op& op) const {
    op.rewrite_loads([&](const Expr& load) { return simplify_load(load); });
  }

  static void make_constant(Op& op, ir::Data data) {
    drop_reduction(op);
    op = {.kind = OpKind::kConstant,
          .name = op.name,
          .sources = op.sources,
          .type = op.type,
          .data = std::move(data),
          .sharding = op.sharding};
  }

  // A private function may never be called, so a check that fails in it is left to run time.
  bool fails_if_called(const Op& op, const std::function<void()>& evaluate) const {
    if (function_.linkage != ir::Linkage::kPrivate) return false;
    const auto is_in_bounds = [&](const Expr& load) { return function_.is_in_bounds(load); };
    if (!op.contains(ScalarOp::kFail) && std::ranges::all_of(op.loads(), is_in_bounds))
      return false;
    try {
      evaluate();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kFailedCheck) throw;
      return true;
    }
    return false;
  }

  void simplify_ordered(ValueId value) {
    Op& op = function_.ops[value];
    const ValueId destination = op.update ? originals_[op.update->destination()] : 0;
    simplify_loads(op);
    if (op.update) op.update->whole = ir::whole_of(destination, op.type);

    const bool is_known = std::ranges::all_of(op.operands(), [&](ValueId operand) {
      return function_.ops[operand].kind == OpKind::kConstant;
    });
    if (is_known && !is_sent_[value] && !op.contains(ScalarOp::kSymbol) &&
        typical_count(op.type.shape) <= kMostFoldedElements &&
        typical_count(op.points()) <= kMostFoldedElements &&
        !fails_if_called(op, [&] { ir::evaluate_constant(function_, value); })) {
      make_constant(op, ir::evaluate_constant(function_, value));
    }
  }

  void simplify_compute(ValueId value) {
    Op& op = function_.ops[value];
    simplify_loads(op);
    drop_trivial_reduction(op);
    if (op.body.is(ScalarOp::kConstant)) literals_[value] = op.body;

    const bool was_precomputed = op.precomputed;
    op.precomputed = op.precomputed || (!is_sent_[value] && is_worth_precomputing(op));
    if (!op.precomputed) return;
    from_parameters_[value] = std::ranges::any_of(
        op.operands(), [&](ValueId operand) -> bool { return from_parameters_[operand]; });
    if (!was_precomputed && !from_parameters_[value] &&
        fails_if_called(op, [&] { ir::stream_constant(function_, value, [](auto) {}); })) {
      op.precomputed = false;
      return;
    }
    op.device.reset();
    if (from_parameters_[value] || typical_count(op.type.shape) > kMostFoldedElements) return;
    std::vector<std::byte> bytes;
    ir::stream_constant(function_, value, [&](std::span<const std::byte> piece) {
      bytes.insert(bytes.end(), piece.begin(), piece.end());
    });
    make_constant(op, ir::Data(std::move(bytes)));
  }

  // Not if the module would grow by much: a broadcast is better left as index arithmetic.
  bool is_worth_precomputing(const Op& op) const {
    if (op.contains(ScalarOp::kSymbol)) return false;
    int64_t allowance = kMostFoldedElements;
    for (const ValueId operand : op.operands()) {
      if (!function_.ops[operand].is_constant()) return false;
      allowance += typical_count(function_.ops[operand].type.shape);
    }
    const int64_t elements = typical_count(op.type.shape);
    // A chain of ops could double the allowance at each step.
    if (static_cast<double>(elements - kMostFoldedElements) > kMostGrowth * stored_elements_)
      return false;
    return elements <= allowance &&
           (!op.reduction || typical_count(op.reduction->extents) <=
                                 std::max(kMostPrecomputedTerms, allowance) / elements);
  }

  ir::Function& function_;
  std::vector<Expr> literals_;  // For values whose elements are all the same.
  std::vector<bool> from_parameters_;
  std::vector<bool> is_sent_;  // By a collective, so that it must stay on its device.
  double stored_elements_ = 0;
  std::vector<ValueId> originals_;
  std::unordered_map<std::string, ValueId> by_key_;
};

}  // namespace

void simplify(ir::Function& function) {
  function.tidy();
  Simplifier(function).run();
  function.tidy();
}

}  // namespace plait::compiler
