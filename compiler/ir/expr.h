// Scalar expressions: dimensions, index arithmetic and the bodies of ops are all made of these.
//
// An Expr is an immutable, shared graph, simplified as it is built. Integer arithmetic is brought
// to a canonical form, so that `(i * n + j) / n == i` holds for j below n. Floats are never
// reassociated. Operands of the wrong type or number throw an Error that says what was expected.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/element_type.h"
#include "compiler/ir/arithmetic.h"
#include "compiler/ir/scalar_op.h"

namespace plait::ir {

inline constexpr int kMaxVariables = 64;
inline constexpr int64_t kDefaultMaxExtent = INT32_MAX;
inline constexpr int64_t kDefaultTypicalExtent = 128;

// A dimension that is known only at run time. `typical` guides choices, and affects speed alone.
struct Symbol {
  std::string name;
  int64_t min = 0;
  int64_t max = kDefaultMaxExtent;
  int64_t typical = kDefaultTypicalExtent;
};

// Inclusive.
struct Interval {
  int64_t min = INT64_MIN;
  int64_t max = INT64_MAX;
};

// 128 bits that stand for an expression's structure.
struct Fingerprint {
  uint64_t low = 0;
  uint64_t high = 0;
  bool operator==(const Fingerprint&) const = default;
};

struct ExprNode;

class Expr {
 public:
  // No expression.
  Expr() = default;
  // An i64 constant.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Expr(T value) : Expr(from_integer(static_cast<int64_t>(value))) {}
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  explicit operator bool() const { return node_ != nullptr; }
  // Compares structure, in constant time. `equal` builds a comparison.
  bool operator==(const Expr& other) const;

  ScalarOp op() const;
  bool is(ScalarOp op) const { return this->op() == op; }
  ElementType type() const;
  const std::vector<Expr>& operands() const;
  const Expr& operand(size_t position) const { return operands()[position]; }
  const ExprNode& node() const { return *node_; }

  // The value of a kConstant.
  Scalar scalar() const;
  // The same, if this is a constant that is not a float.
  std::optional<int64_t> as_integer() const;
  // The number of a kVariable or a kLocal, or the value that a kLoad reads.
  int id() const;
  const Symbol& symbol() const;
  // What a kFail reports.
  const std::string& message() const;

  // Whether `op` occurs anywhere in this.
  bool contains(ScalarOp op) const;
  // A bit for each variable that occurs in this.
  uint64_t variables() const;
  bool uses(int variable) const { return (variables() >> variable & 1) != 0; }
  // Whether this is made of constants, symbols and variables alone.
  bool is_index() const;
  // Whether this is made of constants and symbols alone.
  bool is_dimension() const { return is_index() && variables() == 0; }
  // Bounds on an i64 or an i1.
  Interval interval() const;
  // The length of the longest path to a leaf.
  int depth() const;

 private:
  static Expr from_integer(int64_t value);

  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  ScalarOp op = ScalarOp::kConstant;
  ElementType type = ElementType::kI64;
  std::vector<Expr> operands;
  Scalar payload = {0};
  std::shared_ptr<const Symbol> symbol;  // A kFail keeps its message in the name.

  // Derived from the above.
  Fingerprint fingerprint;
  uint64_t ops = 0;
  uint64_t variables = 0;
  Interval interval;
  int depth = 0;
};

struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr.node().fingerprint.low; }
};
template <typename T>
using ExprMap = std::unordered_map<Expr, T, ExprHash>;

// Leaves.
Expr constant(ElementType type, Scalar value);
// The nearest or the wrapped element of any type.
Expr number(ElementType type, double value);
Expr integer(ElementType type, int64_t value);
Expr boolean(bool value);
// A symbol with one possible value is that constant, and a variable of extent 1 is 0.
Expr symbol(Symbol symbol);
Expr variable(int id, const Expr& extent);
Expr load(ElementType type, int value, std::vector<Expr> indices);
Expr accumulator(ElementType type);
Expr current(ElementType type, std::vector<Expr> indices);
Expr failure(ElementType type, std::string message);
Expr local(ElementType type, int id);
Expr address(int buffer, const Expr& offset);

// Any operation that is not Typing::kSpecial.
Expr apply(ScalarOp op, std::vector<Expr> operands);
Expr cast(ElementType type, const Expr& value);
Expr bitcast(ElementType type, const Expr& value);

inline Expr operator+(const Expr& a, const Expr& b) { return apply(ScalarOp::kAdd, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(ScalarOp::kSub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(ScalarOp::kMul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return apply(ScalarOp::kDiv, {a, b}); }
inline Expr operator-(const Expr& a) { return apply(ScalarOp::kNegate, {a}); }
inline Expr operator~(const Expr& a) { return apply(ScalarOp::kNot, {a}); }
inline Expr operator&(const Expr& a, const Expr& b) { return apply(ScalarOp::kAnd, {a, b}); }
inline Expr operator|(const Expr& a, const Expr& b) { return apply(ScalarOp::kOr, {a, b}); }
inline Expr floor_div(const Expr& a, const Expr& b) { return apply(ScalarOp::kFloorDiv, {a, b}); }
inline Expr ceil_div(const Expr& a, const Expr& b) { return floor_div(a + b - 1, b); }
inline Expr mod(const Expr& a, const Expr& b) { return apply(ScalarOp::kMod, {a, b}); }
inline Expr min(const Expr& a, const Expr& b) { return apply(ScalarOp::kMin, {a, b}); }
inline Expr max(const Expr& a, const Expr& b) { return apply(ScalarOp::kMax, {a, b}); }
inline Expr equal(const Expr& a, const Expr& b) { return apply(ScalarOp::kEqual, {a, b}); }
inline Expr less(const Expr& a, const Expr& b) { return apply(ScalarOp::kLess, {a, b}); }
inline Expr less_equal(const Expr& a, const Expr& b) { return apply(ScalarOp::kLessEqual, {a, b}); }
inline Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  return apply(ScalarOp::kSelect, {condition, a, b});
}
// Like select, for sides that may load only where they are chosen.
inline Expr if_else(const Expr& condition, const Expr& a, const Expr& b) {
  return apply(ScalarOp::kIf, {condition, a, b});
}

// Whether the simplifier has proved an i1.
inline bool is_true(const Expr& condition) { return condition.as_integer() == 1; }
inline bool is_false(const Expr& condition) { return condition.as_integer() == 0; }

// `expr` with other operands, simplified.
Expr with_operands(const Expr& expr, std::vector<Expr> operands);

// Calls `visitor` once for each distinct subexpression, operands first. A variable is a leaf.
void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor);
// The distinct subexpressions that are an `op`, in the same order.
std::vector<Expr> collect(const Expr& expr, ScalarOp op);

// Rebuilds `expr`, operands first, and passes each distinct `op` in it through `rule`. The side of
// a kIf that turns out not to be chosen is left alone.
Expr rewrite(const Expr& expr, ScalarOp op, const std::function<Expr(const Expr&)>& rule);
// Replaces each variable N by `values[N]`, all at once, where there is such an expression.
Expr substitute(const Expr& expr, std::span<const Expr> values);
Expr substitute(const Expr& expr, int variable, const Expr& value);

// The value of a dimension when each symbol is at its typical extent.
int64_t typical_value(const Expr& dimension);

// How far an i64 moves for each step of a variable, unless that depends on the variable itself.
std::optional<Expr> stride_along(const Expr& index, int variable);

}  // namespace plait::ir
