#include "compiler/emit/scalar_loop_code.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "compiler/emit/frame_code.h"

namespace plait::compiler {
namespace {

class ScalarLoopCode {
 public:
  ScalarLoopCode(ModuleCode& module, vm::FunctionBuilder& code, const ir::Function& body,
                 std::span<const vm::Register> arguments)
      : code_(code),
        body_(body),
        frame_(module, body, code),
        registers_(arguments),
        again_(body.returned_dimensions[0]),
        next_(std::span(body.returned_dimensions).subspan(1)) {
    for (size_t i = 0; i < next_.size(); ++i) {
      varies_[body.arguments[i]] = next_[i] != body.arguments[i];
    }
  }

  void emit() {
    const std::optional<Counter> counter = find_counter();
    const auto is_counter = [&](size_t i) { return counter && counter->position == i; };
    std::vector<size_t> unbounded;
    for (size_t i = 0; i < registers_.size(); ++i) {
      if (i >= next_.size() || is_counter(i) || stays_in_bounds(i)) {
        bind(i);
      } else {
        unbounded.push_back(i);
      }
    }
    std::vector<size_t> others;
    for (size_t i = 0; i < next_.size(); ++i) {
      if (!is_counter(i) && next_[i] != body_.arguments[i]) others.push_back(i);
    }
    for (const size_t i : others) hoist(next_[i]);
    for (const ir::Op& requirement : body_.ops) hoist(requirement.body);

    const vm::Label top = code_.new_label();
    const auto start_trip = [&] {
      code_.place(top);
      for (const size_t i : unbounded) bind(i);
      for (const ir::Op& requirement : body_.ops) frame_.require(requirement);
    };
    if (!counter) {
      hoist(again_);
      start_trip();
      const vm::Operand again = apart_from_arguments(again_);
      carry(others);
      return code_.jump_if(again, top);
    }

    // Stopping at the counter's bound spares each trip the check of it.
    const int64_t beyond = body_.arguments[counter->position].interval().max + 1;
    const vm::Register count = registers_[counter->position];
    const vm::Operand limit =
        code_.compute(vm::Opcode::kAdd, {value_of(counter->end), counter->lag});
    const vm::Operand stop = code_.compute(vm::Opcode::kMin, {limit, beyond});
    start_trip();
    carry(others);
    code_.emit(vm::Opcode::kLoop, {count}, {counter->step, stop, top});
    code_.check(code_.compute(vm::Opcode::kLessEqual, {limit, count}),
                fmt::format("{} is {{}}, which is above {}",
                            frame_.argument_name(counter->position), beyond - 1),
                {count});
  }

 private:
  // An argument that grows by `step`, while its next value is below `end + lag`.
  struct Counter {
    size_t position;
    int64_t step;
    ir::Expr end;
    int64_t lag;
  };

  vm::Operand value_of(const ir::Expr& dimension) { return frame_.dimensions().value(dimension); }
  void bind(size_t i) { frame_.bind(body_.arguments[i], registers_[i], frame_.argument_name(i)); }

  bool stays_in_bounds(size_t i) const {
    const ir::Interval next = next_[i].interval(), bounds = body_.arguments[i].interval();
    return bounds.min <= next.min && next.max <= bounds.max;
  }

  bool varies(const ir::Expr& expr) {
    if (const auto found = varies_.find(expr); found != varies_.end()) return found->second;
    const bool result =
        std::ranges::any_of(expr.operands(), [&](const ir::Expr& part) { return varies(part); });
    return varies_[expr] = result;
  }

  // Computes the parts that are the same in every trip.
  void hoist(const ir::Expr& expr) {
    if (is_float(expr.type()) || !hoisted_.insert(expr).second) return;
    if (!varies(expr)) value_of(expr);
    for (const ir::Expr& part : expr.operands()) hoist(part);
  }

  std::optional<Counter> find_counter() {
    const ir::Expr test = again_.is(ir::ScalarOp::kCast) ? again_.operand(0) : again_;
    if (!test.is(ir::ScalarOp::kLess) || test.operand(0).type() != ElementType::kI64 ||
        varies(test.operand(1))) {
      return std::nullopt;
    }
    const ir::Expr& end = test.operand(1);
    for (size_t i = 0; i < next_.size(); ++i) {
      const int64_t step = (next_[i] - body_.arguments[i]).as_integer().value_or(0);
      const int64_t lag = (next_[i] - test.operand(0)).as_integer().value_or(-1);
      if (step > 0 && lag >= 0 && lag <= step && end.interval().max <= INT64_MAX - lag &&
          body_.arguments[i].interval().max <= INT64_MAX - step) {
        return Counter{i, step, end, lag};
      }
    }
    return std::nullopt;
  }

  // In no register that `carry` writes.
  vm::Operand apart_from_arguments(const ir::Expr& dimension) {
    const vm::Operand value = value_of(dimension);
    const auto* held = std::get_if<vm::Register>(&value);
    if (held == nullptr || std::ranges::count(registers_, held->index, &vm::Register::index) == 0) {
      return value;
    }
    return code_.compute(vm::Opcode::kMove, {value});
  }

  // Gives these arguments their next values, all at once.
  void carry(std::span<const size_t> positions) {
    if (positions.empty()) return;
    vm::Operands values;
    for (const size_t i : positions.first(positions.size() - 1)) {
      values.push_back(apart_from_arguments(next_[i]));
    }
    const size_t last = positions.back();
    code_.assign(registers_[last], [&] { return value_of(next_[last]); });
    for (size_t n = 0; n < values.size(); ++n) code_.move(registers_[positions[n]], values[n]);
  }

  vm::FunctionBuilder& code_;
  const ir::Function& body_;
  FrameCode frame_;
  std::span<const vm::Register> registers_;
  ir::Expr again_;
  std::span<const ir::Expr> next_;
  ir::ExprMap<bool> varies_;
  std::unordered_set<ir::Expr, ir::ExprHash> hoisted_;
};

}  // namespace

bool is_scalar(const ir::Function& function) {
  const auto is_own_symbol = [&](const ir::Expr& argument) {
    return argument.is(ir::ScalarOp::kSymbol) &&
           std::ranges::count(function.arguments, argument) == 1;
  };
  const auto is_requirement = [](const ir::Op& op) { return op.kind == ir::OpKind::kRequire; };
  return function.linkage == ir::Linkage::kPrivate &&
         std::ranges::all_of(function.arguments, is_own_symbol) &&
         std::ranges::all_of(function.ops, is_requirement);
}

void emit_scalar_loop(ModuleCode& module, vm::FunctionBuilder& code, const ir::Function& body,
                      std::span<const vm::Register> arguments) {
  ScalarLoopCode(module, code, body, arguments).emit();
}

}  // namespace plait::compiler
