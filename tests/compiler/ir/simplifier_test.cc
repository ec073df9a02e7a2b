// Index expressions against brute force. Each is built twice: as an Expr, which is simplified, and
// as plain numbers at every point of a small space.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/ir/program.h"
#include "compiler/ir/text.h"
#include "tests/compiler/random.h"

namespace plait::ir {
namespace {

using enum ScalarOp;

// Shares no code with the simplifier or the interpreter. A divisor must be positive.
int64_t by_definition(ScalarOp op, std::span<const int64_t> x) {
  switch (op) {
    case kAdd: return x.size() == 1 ? x[0] : x[0] + by_definition(op, x.subspan(1));
    case kMul: return x.size() == 1 ? x[0] : x[0] * by_definition(op, x.subspan(1));
    case kBroadcast: return x.size() == 1 || x[0] != 1 ? x[0] : by_definition(op, x.subspan(1));
    case kSub: return x[0] - x[1];
    case kNegate: return -x[0];
    case kAbs: return std::abs(x[0]);
    case kDiv: return x[1] == 0 ? 0 : x[0] / x[1];
    case kRem: return x[1] == 0 ? 0 : x[0] % x[1];
    case kMod: PLAIT_ASSERT(x[1] > 0); return (x[0] % x[1] + x[1]) % x[1];
    case kFloorDiv: return (x[0] - by_definition(kMod, x)) / x[1];
    case kMin: return std::min(x[0], x[1]);
    case kMax: return std::max(x[0], x[1]);
    case kEqual: return x[0] == x[1];
    case kLess: return x[0] < x[1];
    case kLessEqual: return x[0] <= x[1];
    case kNot: return x[0] == 0;
    case kAnd: return x[0] & x[1];
    case kOr: return x[0] | x[1];
    case kXor: return x[0] ^ x[1];
    case kSelect:
    case kIf: return x[0] != 0 ? x[1] : x[2];
    default: PLAIT_UNREACHABLE();
  }
}

constexpr int kVariables = 3;

struct Point {
  int64_t m = 0;
  int64_t n = 0;
  std::array<int64_t, kVariables> variables = {};
};

int64_t value_at(const Expr& expr, const Point& point) {
  if (expr.is(kConstant)) return expr.scalar().integer;
  if (expr.is(kSymbol)) return expr.symbol().name == "m" ? point.m : point.n;
  if (expr.is(kVariable)) return point.variables[expr.id()];
  std::vector<int64_t> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(value_at(operand, point));
  return by_definition(expr.op(), operands);
}

struct Formula {
  Expr expr;
  std::string source;
  // At each point.
  std::vector<int64_t> values;
};

class FormulaMaker {
 public:
  explicit FormulaMaker(int64_t seed) : random_(seed) {
    const auto make_symbol = [&](const char* name) {
      return symbol({name, random_.below(3), random_.pick<int64_t>({7, INT32_MAX})});
    };
    const Expr m = make_symbol("m");
    const Expr n = make_symbol("n");
    leaves_ = {m, n};
    for (int id = 0; id < kVariables; ++id) {
      extents_.push_back(random_.pick<Expr>(
          {2, 3, 4, 6, 12, m, n, m * n, 4 * n, n + 1, max(n - 2, 0), ceil_div(m, 2), min(m, 3)}));
      leaves_.push_back(variable(id, extents_.back()));
    }
    // The ends of a range are where bounds go wrong.
    const auto within = [&](int64_t low, int64_t high) {
      return random_.pick({low, high, random_.between(low, high)});
    };
    while (points_.size() < 40) {
      Point point = {within(m.symbol().min, 7), within(n.symbol().min, 7)};
      if (std::ranges::any_of(extents_, [&](const Expr& e) { return value_at(e, point) == 0; })) {
        continue;
      }
      for (int id = 0; id < kVariables; ++id) {
        point.variables[id] = within(0, value_at(extents_[id], point) - 1);
      }
      points_.push_back(point);
    }
  }

  const std::vector<Point>& points() const { return points_; }

  Formula index(int depth) {
    if (depth == 0) {
      return leaf(random_.one_in(4) ? Expr(random_.between(-4, 9)) : random_.pick(leaves_));
    }
    const Formula a = index(random_.below(depth));
    const Formula b = index(depth - 1);
    switch (random_.below(12)) {
      case 0:
      case 1: return make(random_.pick({kAdd, kAdd, kSub}), {a, b});
      case 2: return make(kMul, {b, random_.one_in(2) ? divisor() : index(0)});
      case 3:
      case 4: return make(random_.pick({kFloorDiv, kMod}), {b, divisor()});
      case 5: return make(random_.pick({kMin, kMax}), {a, b});
      case 6: return make(random_.pick({kSelect, kIf}), {condition(depth - 1), a, b});
      case 7: return make(random_.pick({kNegate, kAbs}), {b});
      case 8: return make(random_.pick({kDiv, kRem}), {b, random_.one_in(2) ? divisor() : a});
      case 9: {
        const int id = random_.below(kVariables);
        return make(kAdd, {make(kMul, {b, leaf(extents_[id])}), leaf(leaves_[2 + id])});
      }
      case 10: {
        const Formula d = divisor();
        const Formula high = make(kMul, {make(kFloorDiv, {b, d}), d});
        return make(kAdd, {make(kAdd, {high, a}), make(kMod, {b, d})});
      }
      default: {
        const Formula one_or_b = make(kSelect, {condition(0), leaf(1), b});
        return make(kBroadcast, {one_or_b, random_.one_in(3) ? leaf(1) : b});
      }
    }
  }

  Formula condition(int depth) {
    if (depth > 0 && random_.one_in(3)) {
      const Formula a = condition(depth - 1);
      if (random_.one_in(4)) return make(kNot, {a});
      return make(random_.pick({kAnd, kOr, kXor, kEqual}), {a, condition(depth - 1)});
    }
    const Formula a = index(depth);
    const Formula b = random_.one_in(2) ? divisor() : index(random_.between(0, depth));
    const ScalarOp op = random_.pick({kLess, kLessEqual, kEqual});
    return random_.one_in(2) ? make(op, {a, b}) : make(op, {b, a});
  }

 private:
  // Positive at every point, though not always provably so.
  Formula divisor() {
    if (random_.one_in(2)) return leaf(random_.pick({1, 2, 3, 4, 6, 8, 12}));
    if (random_.one_in(5)) return make(kMax, {index(1), leaf(1)});
    const Formula extent = leaf(random_.pick(extents_));
    return random_.one_in(3) ? make(kMul, {extent, divisor()}) : extent;
  }

  Formula leaf(const Expr& expr) const {
    Formula result = {expr, to_string(expr)};
    for (const Point& point : points_) result.values.push_back(value_at(expr, point));
    return result;
  }

  Formula make(ScalarOp op, const std::vector<Formula>& operands) const {
    Formula result = {.source = std::string(info_of(op).name) + "("};
    std::vector<Expr> exprs;
    for (const Formula& operand : operands) {
      result.source += (exprs.empty() ? "" : ", ") + operand.source;
      exprs.push_back(operand.expr);
    }
    result.source += ")";
    result.expr = apply(op, exprs);

    const Interval interval = result.expr.interval();
    for (size_t p = 0; p < points_.size(); ++p) {
      std::vector<int64_t> arguments;
      for (const Formula& operand : operands) arguments.push_back(operand.values[p]);
      const int64_t value = by_definition(op, arguments);
      result.values.push_back(value);
      const int64_t simplified = value_at(result.expr, points_[p]);
      if (simplified == value && interval.min <= value && value <= interval.max) continue;
      const auto& [m, n, v] = points_[p];
      reject("{} is {}, but became {} = {} in {}..{}, at m = {}, n = {}, v = {}, {}, {} below {}",
             result.source, value, to_string(result.expr), simplified, interval.min, interval.max,
             m, n, v[0], v[1], v[2], to_string(extents_));
    }
    return result;
  }

  Random random_;
  Shape extents_;
  std::vector<Expr> leaves_;
  std::vector<Point> points_;
};

TEST(Simplifier, KeepsValuesWithinTheirIntervals) {
  for (const int64_t seed : seeds(1500)) {
    FormulaMaker maker(seed);
    ASSERT_NO_THROW(maker.condition(1 + seed % 4)) << "seed " << seed;
  }
}

TEST(Simplifier, FindsTrueStrides) {
  int found = 0;
  for (const int64_t seed : seeds(500)) {
    FormulaMaker maker(seed);
    const Expr index = maker.index(2).expr;
    const int id = seed % kVariables;
    const std::optional<Expr> stride = stride_along(index, id);
    if (!stride) continue;
    found += index.uses(id);
    ASSERT_FALSE(stride->uses(id));
    for (const Point& point : maker.points()) {
      Point origin = point;
      origin.variables[id] = 0;
      ASSERT_EQ(value_at(index, point) - value_at(index, origin),
                value_at(*stride, point) * point.variables[id])
          << to_string(index) << " along " << id;
    }
  }
  EXPECT_GT(found, 0);
}

// Splits a shuffled list of factors into axes.
Shape grouped(Random& random, Shape factors, bool shuffle) {
  if (shuffle) random.shuffle(factors);
  Shape shape;
  for (const Expr& factor : factors) {
    if (shape.empty() || (shape.size() < kVariables && random.one_in(2))) shape.emplace_back(1);
    shape.back() = shape.back() * factor;
  }
  return shape;
}

TEST(Simplifier, CancelsReshapes) {
  const Expr m = symbol({"m"});
  const Expr n = symbol({"n"});
  for (const int64_t seed : seeds(500)) {
    Random random(seed);
    Shape factors;
    while (factors.size() < 4) factors.push_back(random.pick<Expr>({1, 2, 3, 4, 12, m, n}));
    const bool shuffle = random.one_in(2);
    const Shape first = grouped(random, factors, false);
    const Shape second = grouped(random, factors, shuffle);
    const std::vector<Expr> start = variables_over(first);
    const std::vector<Expr> there = unflatten_index(second, flatten_index(first, start));
    const std::vector<Expr> back = unflatten_index(first, flatten_index(second, there));
    SCOPED_TRACE(to_string(first) + " to " + to_string(second) + " at " + to_string(there));

    Point point = {random.between(1, 5), random.between(1, 5)};
    int64_t position = 0;
    for (size_t axis = 0; axis < first.size(); ++axis) {
      point.variables[axis] = random.below(value_at(first[axis], point));
      position = position * value_at(first[axis], point) + point.variables[axis];
    }
    for (size_t axis = second.size(); axis-- > 0; position /= value_at(second[axis], point)) {
      ASSERT_EQ(value_at(there[axis], point), position % value_at(second[axis], point));
    }
    for (size_t axis = 0; axis < first.size(); ++axis) {
      ASSERT_EQ(value_at(back[axis], point), point.variables[axis]);
    }
    if (!shuffle) ASSERT_EQ(to_string(back), to_string(start));
  }
}

TEST(Simplifier, ProvesTheBoundsOfWindows) {
  const Expr n = symbol({"n"});
  const Expr i = variable(0, max(floor_div(n - 3, 2) + 1, 0));
  const Expr k = variable(1, 3);
  EXPECT_TRUE(is_true(less(2 * i + k, n)));
  EXPECT_FALSE(less(2 * i + k + 1, n).is(kConstant));
  EXPECT_TRUE(is_false(less(2 * i + k, 0)));
}

TEST(Simplifier, KeepsAChainOfSlicesAndPadsShallow) {
  for (const int64_t seed : seeds(20)) {
    Random random(seed);
    const int64_t n = random.below(2000);
    Expr extent = symbol({"n"});
    int64_t expected = n;
    for (int step = 0; step < 200; ++step) {
      const int64_t shift = random.between(-9, 9);
      const ScalarOp op = random.pick({kMin, kMax});
      const int64_t bound = op == kMin ? 2000 - step : step;
      extent = apply(op, {extent + shift, bound});
      expected = by_definition(op, std::array{expected + shift, bound});
      ASSERT_EQ(value_at(extent, {.n = n}), expected) << "seed " << seed;
      ASSERT_LE(extent.depth(), 17) << "seed " << seed;
    }
  }
}

TEST(Simplifier, MergesNoQuotientsThatWouldWrap) {
  const Expr x = load(ElementType::kI64, 0, {});
  const auto at = [](const Expr& expr, int64_t value) {
    return rewrite(expr, kLoad, [&](const Expr&) { return value; }).as_integer();
  };
  constexpr int64_t kLarge = int64_t{1} << 40;
  EXPECT_EQ(at(floor_div(floor_div(x, kLarge), (1 << 24) + 1), 5 * kLarge), 0);
  EXPECT_EQ(at(floor_div(floor_div(max(x, 0), 2) + 1, 2), INT64_MAX), int64_t{1} << 61);
}

TEST(Simplifier, LetsLoadedIntegersWrap) {
  const Expr x = load(ElementType::kI64, 0, {});
  const auto at_greatest = [](const Expr& expr) {
    return rewrite(expr, kLoad, [](const Expr&) { return Expr(INT64_MAX); }).as_integer();
  };
  EXPECT_EQ(at_greatest(less(x, x + 1)), 0);
  EXPECT_EQ(at_greatest(floor_div(x * 4, 4)), -1);
  EXPECT_EQ(at_greatest(mod(x * 3, 3)), (INT64_MAX - 2) % 3);
  EXPECT_EQ(at_greatest(max(x + 1, x)), INT64_MAX);
}

}  // namespace
}  // namespace plait::ir
