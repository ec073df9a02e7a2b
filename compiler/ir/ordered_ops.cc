// Interprets the ops whose elements depend on an order: updates and sorts.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "base/error.h"
#include "compiler/ir/tensor_ops.h"

namespace plait::ir {
namespace {

// Goes one point at a time, since each may read what the last one wrote.
class UpdateRun {
 public:
  UpdateRun(const Op& op, std::span<const int64_t> points, const Leaves& leaves,
            const std::string& name)
      : op_(op),
        points_(points),
        leaves_(leaves),
        name_(name),
        variables_(points.size()),
        result_(leaves.tensor(op.update->destination())),
        bytes_(result_.elements,
               result_.elements + product_of(result_.shape) * size_of(op.type.element)) {
    result_.elements = bytes_.data();
  }

  std::vector<std::byte> run() && {
    const Update& update = *op_.update;
    const int condition = compile(update.condition);
    const int value = compile(op_.body);
    const int target = compile(current(op_.type.element, update.indices));
    const int64_t steps = product_of(points_.subspan(update.parallel.size()));
    for (const int64_t count = product_of(points_); point_ < count; ++point_) {
      parallel_point_ = point_ / steps;
      if (evaluate(condition).integer != 0) {
        const Scalar element = evaluate(value);
        const int64_t position = position_of(terms_[target]);
        touch(position, /*writes=*/true);
        store_scalar(op_.type.element, &bytes_[position * size_of(op_.type.element)], element);
      }
      for (size_t axis = points_.size(); axis-- > 0;) {
        if (++variables_[axis] < points_[axis]) break;
        variables_[axis] = 0;
      }
    }
    return std::move(bytes_);
  }

 private:
  struct Term {
    Expr expr;
    std::vector<int> operands;
    TensorView tensor;
    Scalar value = {0};
    int64_t known_at = -1;
  };

  struct Use {
    int64_t parallel_point = 0;
    bool is_shared = false;
    bool is_written = false;
  };

  int compile(const Expr& expr) {
    if (const auto found = compiled_.find(expr); found != compiled_.end()) return found->second;
    Term term = {expr};
    for (const Expr& operand : expr.operands()) term.operands.push_back(compile(operand));
    if (expr.is(ScalarOp::kLoad)) term.tensor = leaves_.tensor(expr.id());
    if (expr.is(ScalarOp::kCurrent)) term.tensor = result_;
    if (expr.is(ScalarOp::kConstant)) term.value = expr.scalar();
    if (expr.is(ScalarOp::kSymbol)) term.value = {leaves_.symbol(expr.symbol())};
    terms_.push_back(std::move(term));
    return compiled_[expr] = static_cast<int>(terms_.size()) - 1;
  }

  const Scalar& evaluate(int index) {
    Term& term = terms_[index];
    if (std::exchange(term.known_at, point_) != point_) term.value = value_of(term);
    return term.value;
  }

  Scalar value_of(const Term& term) {
    const Expr& expr = term.expr;
    using enum ScalarOp;
    switch (expr.op()) {
      case kConstant:
      case kSymbol: return term.value;
      case kVariable: return {variables_[expr.id()]};
      case kFail: throw Error(ErrorCode::kFailedCheck, expr.message());
      case kIf: return evaluate(term.operands[evaluate(term.operands[0]).integer != 0 ? 1 : 2]);
      case kLoad:
      case kCurrent: {
        const int64_t position = position_of(term);
        if (expr.is(kCurrent)) touch(position, /*writes=*/false);
        return load_scalar(expr.type(), term.tensor.elements + position * size_of(expr.type()));
      }
      default: return operate(term);
    }
  }

  Scalar operate(const Term& term) {
    const Expr& expr = term.expr;
    const auto on = [&](std::initializer_list<const Scalar*> operands) {
      Scalar result;
      apply_to_elements(expr.op(), expr.type(), expr.operands().back().type(), operands,
                        {&result, 1});
      return result;
    };
    const auto operand = [&](size_t position) { return &evaluate(term.operands[position]); };
    if (info_of(expr.op()).operands == 1) return on({operand(0)});
    if (info_of(expr.op()).operands == 3) return on({operand(0), operand(1), operand(2)});
    Scalar total = *operand(0);
    for (size_t next = 1; next < term.operands.size(); ++next) total = on({&total, operand(next)});
    return total;
  }

  int64_t position_of(const Term& access) {
    int64_t position = 0;
    for (size_t axis = 0; axis < access.operands.size(); ++axis) {
      const int64_t index = evaluate(access.operands[axis]).integer;
      if (index >= 0 && index < access.tensor.shape[axis]) {
        position = position * access.tensor.shape[axis] + index;
      } else if (access.expr.is(ScalarOp::kLoad)) {
        throw Error(ErrorCode::kFailedCheck, leaves_.out_of_bounds(access.expr.id()));
      } else {
        fail(ErrorCode::kFailedCheck, "{} goes out of its bounds [{}]: index {} on axis {}", name_,
             fmt::join(result_.shape, ", "), index, axis);
      }
    }
    return position;
  }

  void touch(int64_t position, bool writes) {
    if (op_.update->parallel.empty()) return;
    Use& use = uses_.try_emplace(position, Use{parallel_point_}).first->second;
    use.is_shared |= use.parallel_point != parallel_point_;
    use.is_written |= writes;
    if (use.is_shared && use.is_written) {
      fail(ErrorCode::kFailedCheck,
           "{} writes element {} at one parallel point, and touches it at another", name_,
           position);
    }
  }

  const Op& op_;
  std::span<const int64_t> points_;
  const Leaves& leaves_;
  const std::string& name_;
  std::vector<int64_t> variables_;
  TensorView result_;
  std::vector<std::byte> bytes_;

  std::vector<Term> terms_;
  ExprMap<int> compiled_;
  std::unordered_map<int64_t, Use> uses_;
  int64_t point_ = 0;
  int64_t parallel_point_ = 0;
};

bool is_lesser_key(ElementType type, Scalar a, Scalar b) {
  if (is_float(type)) return a.real < b.real || (std::isnan(b.real) && !std::isnan(a.real));
  if (type != ElementType::kU64) return a.integer < b.integer;
  return static_cast<uint64_t>(a.integer) < static_cast<uint64_t>(b.integer);
}

}  // namespace

std::vector<std::byte> interpret_update(const Op& op, std::span<const int64_t> points,
                                        const Leaves& leaves, const std::string& name) {
  return UpdateRun(op, points, leaves, name).run();
}

std::vector<std::byte> interpret_sort(const Op& op, std::span<const int64_t> points, int64_t count,
                                      const Leaves& leaves, const std::string& name) {
  const int64_t length = points.back();
  if (count > length) fail(ErrorCode::kFailedCheck, "{} takes {} of {} keys", name, count, length);
  std::vector<Scalar> keys;
  ElementStream stream(op.body, {points.begin(), points.end()}, leaves);
  for (auto piece = stream.next(); !piece.empty(); piece = stream.next()) {
    keys.insert(keys.end(), piece.begin(), piece.end());
  }

  std::vector<std::byte> bytes;
  for (size_t row = 0; row < keys.size(); row += length) {
    const auto goes_first = [&](int64_t a, int64_t b) {
      if (op.sort->descending) std::swap(a, b);
      return is_lesser_key(op.body.type(), keys[row + a], keys[row + b]);
    };
    std::vector<int64_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](int64_t a, int64_t b) {
      return goes_first(a, b) || (a < b && !goes_first(b, a));
    });
    const auto first = std::as_bytes(std::span(order).first(count));
    bytes.insert(bytes.end(), first.begin(), first.end());
  }
  return bytes;
}

}  // namespace plait::ir
