#include "compiler/schedule/sizes.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace plait::compiler {
namespace {

// Offsets are made of these, and a large arena has too many to fold an expression for each.
bool combines_integers(const ir::Expr& expr) {
  using enum ir::ScalarOp;
  return expr.type() == ElementType::kI64 && (expr.is(kAdd) || expr.is(kMul) || expr.is(kMax));
}

int64_t combine_integers(ir::ScalarOp op, int64_t a, int64_t b) {
  if (op == ir::ScalarOp::kMax) return std::max(a, b);
  const auto [x, y] = std::pair<uint64_t, uint64_t>(a, b);
  return static_cast<int64_t>(op == ir::ScalarOp::kAdd ? x + y : x * y);
}

}  // namespace

Sizes Sizes::typical() {
  return Sizes([](const ir::Symbol& symbol) { return symbol.typical; });
}

int64_t Sizes::value(const ir::Expr& dimension) {
  if (const auto constant = dimension.as_integer()) return *constant;
  if (const auto found = known_.find(dimension); found != known_.end()) return found->second;
  if (dimension.is(ir::ScalarOp::kSymbol)) return known_[dimension] = choose_(dimension.symbol());

  if (combines_integers(dimension)) {
    int64_t result = value(dimension.operand(0));
    for (const ir::Expr& operand : std::span(dimension.operands()).subspan(1)) {
      result = combine_integers(dimension.op(), result, value(operand));
    }
    return known_[dimension] = result;
  }

  // Operand by operand, so that the parts which offsets share are evaluated once.
  std::vector<ir::Expr> operands;
  for (const ir::Expr& operand : dimension.operands()) {
    operands.push_back(is_float(operand.type())
                           ? ir::rewrite(operand, ir::ScalarOp::kSymbol,
                                         [&](const ir::Expr& symbol) { return value(symbol); })
                           : ir::integer(operand.type(), value(operand)));
  }
  const auto result = ir::with_operands(dimension, std::move(operands)).as_integer();
  PLAIT_ASSERT(result.has_value());
  return known_[dimension] = *result;
}

double Sizes::bytes(const ir::TensorType& type) {
  auto product = static_cast<double>(size_of(type.element));
  for (const ir::Expr& extent : type.shape) {
    product *= static_cast<double>(std::max<int64_t>(value(extent), 0));
  }
  return product;
}

SizesAtShapes::SizesAtShapes(std::vector<Sizes> shapes) : shapes_(std::move(shapes)) {
  PLAIT_ASSERT(shapes_.size() <= kMostShapes);
}

SizesAtShapes::Values SizesAtShapes::values(const ir::Expr& dimension) {
  Values result = {};
  if (const auto constant = dimension.as_integer()) {
    result.fill(*constant);
    return result;
  }
  if (const auto found = known_.find(dimension); found != known_.end()) return found->second;
  if (combines_integers(dimension)) {
    result = values(dimension.operand(0));
    for (const ir::Expr& operand : std::span(dimension.operands()).subspan(1)) {
      std::ranges::transform(result, values(operand), result.begin(),
                             std::bind_front(combine_integers, dimension.op()));
    }
  } else {
    for (size_t shape = 0; shape < count(); ++shape)
      result[shape] = shapes_[shape].value(dimension);
  }
  return known_[dimension] = result;
}

std::string format_bytes(double bytes) {
  return format_size(static_cast<int64_t>(std::min(bytes, 0x1p62)));
}

std::vector<ir::Expr> bytes_of_values(const ir::Function& function) {
  std::map<std::vector<uint64_t>, ir::Expr> known;
  std::vector<ir::Expr> bytes;
  std::vector<uint64_t> key;
  for (const ir::Op& op : function.ops) {
    key = {static_cast<uint64_t>(op.type.element)};
    for (const ir::Expr& extent : op.type.shape) {
      key.insert(key.end(), {extent.node().fingerprint.low, extent.node().fingerprint.high});
    }
    ir::Expr& entry = known[key];
    if (!entry) entry = op.type.bytes();
    bytes.push_back(entry);
  }
  return bytes;
}

}  // namespace plait::compiler
