#include "compiler/ir/verifier.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "compiler/ir/bounds.h"
#include "compiler/ir/collective.h"
#include "compiler/ir/control.h"
#include "compiler/ir/dispatch.h"
#include "compiler/ir/effects.h"
#include "compiler/ir/text.h"

namespace plait::ir {
namespace {

static_assert(kMaxAxes == limits::kAxes && kMaxExprDepth == limits::kExpressionDepth);

// Rules are broken by throwing, and `current_` tells where.
class Verifier {
 public:
  explicit Verifier(const Function& function) : function_(function) {}

  std::optional<Violation> run() {
    try {
      for (const Expr& argument : function_.arguments) define_or_check(argument, "an argument");
      for_each_op(&Verifier::define_input_symbols);
      for_each_op(&Verifier::check_op);
      for_each_op(&Verifier::check_collective);
      if (std::optional<Violation> violation = find_bad_dispatch(function_)) return violation;
      current_.reset();
      check_outputs();
    } catch (const Error& error) {
      return Violation{current_, error.what()};
    }
    return std::nullopt;
  }

 private:
  // What an expression may refer to.
  struct Scope {
    Shape extents;
    std::optional<ElementType> accumulator;
  };

  void for_each_op(void (Verifier::*check)(const Op&)) {
    for (ValueId value = 0; value < function_.ops.size(); ++value) {
      current_ = value;
      (this->*check)(function_.ops[value]);
    }
  }

  bool is_imported() const { return function_.linkage == Linkage::kImported; }
  const Op& current_op() const { return function_.ops[*current_]; }

  // Whether `expr` was a new symbol.
  bool define(const Expr& expr) {
    if (!expr || !expr.is(ScalarOp::kSymbol)) return false;
    const Symbol& symbol = expr.symbol();
    if (symbol.min > symbol.max) {
      reject("symbol {} has the bounds {}..{}", quote(symbol.name), symbol.min, symbol.max);
    }
    return symbols_.try_emplace(symbol.name, &symbol).second;
  }

  void define_or_check(const Expr& expr, std::string_view role) {
    if (!define(expr)) check_dimension(expr, ElementType::kI64, role);
  }

  void define_input_symbols(const Op& op) {
    if (op.kind != OpKind::kInput) return;
    for (const Expr& extent : op.type.shape) {
      define(extent);
      if (!extent || extent.is(ScalarOp::kConstant) || function_.linkage == Linkage::kPrivate) {
        continue;
      }
      if (!extent.is(ScalarOp::kSymbol)) {
        reject("an input's extent must be a constant or a symbol, not {}", to_string(extent));
      }
      if (const Symbol& symbol = extent.symbol(); symbol.min < 0) {
        reject("symbol {} has the bounds {}..{}", quote(symbol.name), symbol.min, symbol.max);
      }
    }
  }

  void check_op(const Op& op) {
    const size_t axes = op.type.shape.size() + (op.reduction ? op.reduction->extents.size() : 0);
    if (axes > kMaxAxes) reject("has {} axes, and the limit is {}", axes, kMaxAxes);
    check_fields(op);
    if (op.kind == OpKind::kResult) {
      for (const Expr& extent : op.type.shape) define(extent);
    }
    const std::optional<int64_t> bytes = check_shape(op.type.shape, size_of(op.type.element));
    switch (op.kind) {
      case OpKind::kInput: break;
      case OpKind::kConstant:
        if (!bytes) reject("a constant needs a static shape, not {}", to_string(op.type.shape));
        if (*bytes != op.data.bytes().size()) {
          reject("has {} bytes, but {} takes {}", op.data.bytes().size(), to_string(op.type),
                 *bytes);
        }
        break;
      case OpKind::kParameter:
        if (!bytes) reject("a parameter needs a static shape, not {}", to_string(op.type.shape));
        if (op.parameter.name.empty()) reject("a parameter needs a name");
        break;
      case OpKind::kCompute: return check_computation(op);
      case OpKind::kUpdate: return check_update(op);
      case OpKind::kSort: return check_sort(op);
      case OpKind::kRequire: return check_requirement(op);
      case OpKind::kRead: return check_read(op);
      case OpKind::kCall: return check_call(op);
      case OpKind::kCollective: return check_passed(op, op.collective->sources);
      case OpKind::kMember: return join_collective(op.member->collective);
      case OpKind::kResult:
        if (is_imported()) break;
        if (const OpKind before = function_.ops[std::max(*current_ - 1, 0)].kind;
            *current_ == 0 || (before != OpKind::kCall && before != OpKind::kResult)) {
          reject("a result must come right after its call");
        }
        break;
    }
    if (op.body) reject("an input or a constant has no body");
  }

  // That it has only the fields which its kind may have.
  void check_fields(const Op& op) const {
    if (op.kind != OpKind::kCompute && (op.reduction || op.precomputed)) {
      reject("only a compute op can reduce or be precomputed");
    }
    if (op.update.has_value() != (op.kind == OpKind::kUpdate) ||
        op.sort.has_value() != (op.kind == OpKind::kSort) ||
        op.collective.has_value() != (op.kind == OpKind::kCollective) ||
        op.member.has_value() != (op.kind == OpKind::kMember)) {
      reject("has the parts of another kind of op");
    }
    if (op.consumed && op.kind != OpKind::kInput) reject("only an input can be consumed");
    if (op.dispatch && !op.runs_on_device()) reject("is in a dispatch, but runs on no device");
    if (op.device && *op.device < 0) reject("is on device {}", *op.device);
    if (op.sharding) {
      if (op.device || !(op.is_constant() || op.kind == OpKind::kInput || op.runs_on_device()))
        reject("only an input, a constant, a parameter or unpinned work can be sharded");
      check_sharding(*op.sharding, static_cast<int>(op.all_extents().size()));
    }
    if (is_imported() &&
        ((op.kind != OpKind::kInput && op.kind != OpKind::kResult) || op.consumed)) {
      reject("an imported function has only results, and inputs that it does not consume");
    }
  }

  // Returns the number of elements times `scale`, if the shape is static.
  std::optional<int64_t> check_shape(const Shape& shape, int64_t scale) {
    bool is_static = true;
    bool is_empty = false;
    for (const Expr& extent : shape) {
      check_dimension(extent, ElementType::kI64, "an extent");
      if (extent.interval().max < 0) reject("has the negative extent {}", to_string(extent));
      const std::optional<int64_t> fixed = extent.as_integer();
      is_static &= fixed.has_value();
      is_empty |= fixed == 0;
      if (fixed > 0 && __builtin_mul_overflow(scale, *fixed, &scale)) {
        reject("the size of {} overflows 64 bits", to_string(shape));
      }
    }
    return is_static ? std::optional(is_empty ? 0 : scale) : std::nullopt;
  }

  void check_dimension(const Expr& expr, ElementType type, std::string_view role) {
    check_whole(expr, role);
    if (expr.type() != type || !expr.is_dimension()) {
      reject("{} must be an {} of constants and symbols, not {}", role, name_of(type),
             to_string(expr));
    }
    if (!expr.is(ScalarOp::kConstant)) check_parts(expr, {});
  }

  static void check_whole(const Expr& expr, std::string_view role) {
    if (!expr) reject("{} is missing", role);
    if (expr.depth() > kMaxExprDepth) {
      reject("{} is more than {} operations deep", role, kMaxExprDepth);
    }
  }

  void check_requirement(const Op& op) {
    check_dimension(op.body, ElementType::kBool, "the condition");
    for (const Expr& detail : op.details) check_dimension(detail, ElementType::kI64, "a detail");
    size_t holes = 0;
    for (size_t at = 0; (at = op.message.find("{}", at)) != op.message.npos; at += 2) ++holes;
    if (holes < op.details.size()) {
      reject("the message has room for {} details, not {}", holes, op.details.size());
    }
  }

  void define_new_symbols(const Op& op) {
    for (const Expr& symbol : op.defines) {
      if (!define(symbol)) reject("can only define a new symbol, not {}", to_string(symbol));
    }
  }

  void check_read(const Op& op) {
    check_whole(op.body, "the element");
    if (!op.body.is(ScalarOp::kLoad) || is_float(op.body.type()) || op.defines.size() != 1 ||
        !std::ranges::all_of(op.body.operands(), &Expr::is_dimension)) {
      reject("can only read one integer element, at a position made of constants and symbols");
    }
    check_parts(op.body, {});
    check_load_bounds(function_, op.body, {});
    define_new_symbols(op);
  }

  void check_call(const Op& op) {
    if (op.is(Call::Form::kBranch) || op.is(Call::Form::kLoop)) {
      check_dimension(op.body, ElementType::kBool, "the condition");
    }
    check_passed(op, op.call.tensors);
    define_new_symbols(op);
  }

  void check_passed(const Op& op, std::span<const ValueId> tensors) {
    for (const Expr& passed : op.details) check_dimension(passed, ElementType::kI64, "an argument");
    for (const ValueId tensor : tensors) {
      if (tensor < 0 || tensor >= *current_ || !function_.ops[tensor].is_tensor()) {
        reject("passes %{}, which is no tensor that comes before it", tensor);
      }
    }
  }

  void join_collective(ValueId collective) {
    if (collective < 0 || collective >= *current_ || !function_.ops[collective].collective)
      reject("is a member of %{}, which is no collective that comes before it", collective);
    if (members_.empty() && !function_.is_straight())
      reject("a collective cannot be in a function that has control flow or state");
    members_[collective].push_back(*current_);
  }

  void check_collective(const Op& op) {
    if (op.collective) check_members(function_, op, members_[*current_]);
  }

  void check_computation(const Op& op) {
    Scope scope = {op.type.shape};
    if (op.reduction) {
      const Scope inner = {op.all_extents()};
      check_shape(inner.extents, 1);
      const Expr& term = op.reduction->term;
      check_whole(term, "the reduced term");
      check_parts(term, inner);
      check_load_bounds(function_, term, inner.extents);
      const Combiner combiner = op.reduction->combiner;
      if (term.type() == ElementType::kBool &&
          (combiner == Combiner::kSum || combiner == Combiner::kProduct)) {
        reject("cannot add or multiply i1 elements");
      }
      if (is_storage_type(term.type())) reject("cannot reduce {} elements", name_of(term.type()));
      scope.accumulator = term.type();
    }
    check_whole(op.body, "the body");
    check_parts(op.body, scope);
    check_load_bounds(function_, op.body, scope.extents);
    if (op.body.type() != op.type.element) {
      reject("the body gives {}, but the elements are {}", name_of(op.body.type()),
             name_of(op.type.element));
    }
  }

  void check_update(const Op& op) {
    const Update& update = *op.update;
    if (!update.whole || !update.whole.is(ScalarOp::kLoad)) reject("has no destination");
    check_load(update.whole);
    if (const TensorType& given = function_.ops[update.destination()].type; given != op.type) {
      reject("is {}, but its destination is {}", to_string(op.type), to_string(given));
    }
    const Scope scope = {op.points()};
    if (scope.extents.size() > kMaxAxes) reject("has more than {} axes", kMaxAxes);
    check_shape(scope.extents, 1);
    const auto check = [&](const Expr& expr, ElementType type, std::string_view role) {
      check_whole(expr, role);
      check_parts(expr, scope);
      if (expr.type() != type)
        reject("{} is {}, not {}", role, name_of(expr.type()), name_of(type));
    };
    check(update.condition, ElementType::kBool, "the condition");
    check(op.body, op.type.element, "the value");
    for (const Expr& index : update.indices) check(index, ElementType::kI64, "an index");
    check_current(op.type.element, update.indices.size());
    check_load_bounds(function_, update.condition, scope.extents);
    if (!is_true(update.condition) || std::ranges::count(scope.extents, Expr(0)) > 0) return;
    check_load_bounds(function_, op.body, scope.extents);
    check_write_bounds(function_, update);
  }

  void check_current(ElementType type, size_t indices) const {
    const Op& op = current_op();
    if (!op.update) reject("current can only be in an update");
    if (type != op.type.element || indices != op.type.shape.size()) {
      reject("is {}, which has no {} at {} indices", to_string(op.type), name_of(type), indices);
    }
  }

  void check_sort(const Op& op) {
    if (op.type.element != ElementType::kI64 || op.type.rank() == 0) {
      reject("a sort gives i64 positions along its last axis, not {}", to_string(op.type));
    }
    const Scope scope = {op.points()};
    check_shape(scope.extents, 1);
    if (op.sort->length.interval().max < op.type.shape.back().interval().min) {
      reject("takes {} of {} keys", to_string(op.type.shape.back()), to_string(op.sort->length));
    }
    check_whole(op.body, "the key");
    check_parts(op.body, scope);
    check_load_bounds(function_, op.body, scope.extents);
  }

  void check_parts(const Expr& expr, const Scope& scope) {
    visit(expr, [&](const Expr& part) {
      switch (part.op()) {
        case ScalarOp::kSymbol: return check_symbol(part.symbol());
        case ScalarOp::kLoad: return check_load(part);
        case ScalarOp::kCurrent: return check_current(part.type(), part.operands().size());
        case ScalarOp::kVariable:
          if (part.id() >= scope.extents.size()) reject("variable {} is not in scope", part.id());
          if (part.operand(0) != scope.extents[part.id()]) {
            reject("variable {} runs below {}, but its axis has the extent {}", part.id(),
                   to_string(part.operand(0)), to_string(scope.extents[part.id()]));
          }
          return;
        case ScalarOp::kAccumulator:
          if (!scope.accumulator) reject("acc can only follow a reduction");
          if (part.type() != *scope.accumulator) {
            reject("acc is {}, but the reduction gives {}", name_of(part.type()),
                   name_of(*scope.accumulator));
          }
          return;
        case ScalarOp::kLocal:
        case ScalarOp::kAddress: reject("{} can only be in a kernel", info_of(part.op()).name);
        default: return;
      }
    });
  }

  void check_symbol(const Symbol& symbol) const {
    if (current_ && current_op().precomputed) {
      reject("is precomputed, but uses symbol {}", quote(symbol.name));
    }
    const auto found = symbols_.find(symbol.name);
    if (found == symbols_.end()) reject("no input defines symbol {}", quote(symbol.name));
    const Symbol& defined = *found->second;
    if (symbol.min != defined.min || symbol.max != defined.max ||
        symbol.typical != defined.typical) {
      reject("symbol {} differs from its definition in bounds or typical extent",
             quote(symbol.name));
    }
  }

  void check_load(const Expr& load) const {
    if (load.id() < 0 || load.id() >= *current_) {
      reject("loads from %{}, which does not come before it", load.id());
    }
    const Op& source = function_.ops[load.id()];
    const auto name = [&] { return describe_op(function_, load.id()); };
    if (!source.is_tensor()) reject("loads from {}, which is no tensor", name());
    if (load.type() != source.type.element || load.operands().size() != source.type.shape.size()) {
      reject("loads {} with {} indices from {}, which is {}", name_of(load.type()),
             load.operands().size(), name(), to_string(source.type));
    }
    if (current_op().precomputed && !source.is_constant()) {
      reject("is precomputed, but loads from {}, which is not constant", name());
    }
  }

  void check_declared_results() const {
    std::vector<ValueId> results;
    for (ValueId value = 0; value < std::ssize(function_.ops); ++value) {
      if (function_.ops[value].kind == OpKind::kResult) results.push_back(value);
    }
    if (!std::ranges::equal(results, function_.outputs, {}, {}, &Output::value)) {
      reject("an imported function must return its results, in order");
    }
  }

  void check_outputs() {
    if (is_imported()) check_declared_results();
    if (function_.linkage != Linkage::kPrivate &&
        !(function_.arguments.empty() && function_.returned_dimensions.empty())) {
      reject("only a private function can take or return dimensions");
    }
    for (const Expr& dimension : function_.returned_dimensions) {
      check_dimension(dimension, ElementType::kI64, "a returned dimension");
    }
    for (const Output& output : function_.outputs) {
      if (output.value < 0 || output.value >= function_.ops.size() ||
          !function_.ops[output.value].is_tensor()) {
        reject("output {} is %{}, which is no tensor", quote(output.name), output.value);
      }
    }
  }

  const Function& function_;
  std::optional<ValueId> current_;
  std::unordered_map<std::string, const Symbol*> symbols_;
  std::unordered_map<ValueId, std::vector<ValueId>> members_;  // By collective.
};

}  // namespace

std::optional<Violation> find_violation(const Function& function) {
  return Verifier(function).run();
}

void verify(const Program& program) {
  if (const std::optional<BadGlobal> bad = find_bad_global(program)) reject("{}", bad->rule);
  const Callees callees(program);
  for (const Function& function : program.functions) {
    const std::string name = quote(function.name);
    if (&callees.at(function.name) != &function) reject("function {} is defined twice", name);
    std::optional<Violation> violation = find_violation(function);
    if (!violation) violation = find_bad_call(function, callees);
    if (!violation) violation = find_bad_access(function, program);
    if (!violation) continue;
    if (!violation->op) reject("function {}: {}", name, violation->rule);
    reject("function {}: op {}: {}", name, describe_op(function, *violation->op), violation->rule);
  }
}

std::string describe_op(const Function& function, ValueId value) {
  const Op& op = function.ops[value];
  if (!op.name.empty()) return quote(op.name);
  return op.sources.empty() ? fmt::format("%{}", value) : quote(op.sources[0]);
}

}  // namespace plait::ir
