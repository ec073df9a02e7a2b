#include "tests/compiler/random_graph.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/update.h"
#include "tests/compiler/tensors.h"

namespace plait::ir {
namespace {

constexpr int64_t kLargestSymbol = 19;
constexpr double kMaxElements = 20'000;
constexpr double kMaxTerms = 300'000;
constexpr double kLargeFactor = 20;
constexpr double kInexactTolerance = 2e-4;
constexpr int kCalls = 3;

int64_t extent_at(const Expr& extent, const std::function<int64_t(const Symbol&)>& value_of) {
  const auto replace = [&](const Expr& leaf) { return Expr(value_of(leaf.symbol())); };
  return *rewrite(extent, ScalarOp::kSymbol, replace).as_integer();
}

}  // namespace

RandomGraph::RandomGraph(uint64_t seed) : random_(seed), is_large_(random_.one_in(12)) {
  function_.name = "main";
  for (const char* name : {"batch", "n"}) {
    if (random_.one_in(3)) continue;
    Symbol made = {name, random_.pick({0, 0, 1, 2}), random_.pick<int64_t>({64, INT32_MAX})};
    // An axis that has at most one element simplifies in ways of its own.
    if (made.min == 0 && random_.one_in(8)) made.max = 1;
    made.typical = std::min<int64_t>(random_.pick({2, 7, 64}), made.max);
    symbols_.push_back(symbol(made));
  }
  while (function_.ops.empty()) {
    try {
      input({element_type(), shape(random_.between(1, 4))}, 1);
    } catch (const Unsuitable&) {
      continue;
    }
  }
}

void RandomGraph::limit_size(const Shape& shape, double limit) const {
  double count = 1;
  for (const Expr& extent : shape) {
    count *= std::max<int64_t>(extent_at(extent, [](const Symbol&) { return kLargestSymbol; }), 1);
  }
  if (count > limit * (is_large_ ? kLargeFactor : 1) || shape.size() > 8) throw Unsuitable();
}

Expr RandomGraph::extent() {
  if (is_large_ && random_.one_in(2)) return random_.pick({97, 256, 301, 520, 1100});
  if (!symbols_.empty() && random_.one_in(3)) return random_.pick(symbols_);
  if (random_.one_in(60)) return 0;
  return random_.one_in(4) ? random_.pick({16, 17, 24, 32, 33, 48, 64, 70, 130})
                           : random_.pick({1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12});
}

Shape RandomGraph::shape(int rank) {
  Shape result;
  while (result.size() < rank) result.push_back(extent());
  return result;
}

ElementType RandomGraph::element_type() {
  using enum ElementType;
  if (!random_.one_in(3)) return kF32;
  return random_.pick(
      {kF64, kF16, kBF16, kI8, kU8, kI16, kU16, kI32, kI32, kU32, kI64, kI64, kU64, kBool});
}

Expr RandomGraph::twin_of(const Expr& other) {
  if (symbols_.empty() || other != symbols_[0]) return {};
  if (!twin_) {
    twin_ = symbol({.name = "twin"});
    add({.kind = OpKind::kRequire,
         .body = equal(twin_, 1) | equal(twin_, other),
         .message = "cannot broadcast {} to {}",
         .details = {twin_, other}},
        true);
  }
  return twin_;
}

ValueId RandomGraph::pick() {
  const auto last = static_cast<ValueId>(function_.ops.size()) - 1;
  const ValueId value = random_.one_in(3) ? random_.between(0, last) : last;
  return function_.ops[value].kind == OpKind::kRequire ? 0 : value;
}

ValueId RandomGraph::operand(const TensorType& type, double scale) {
  std::vector<ValueId> old;
  for (ValueId value = 0; value < function_.ops.size(); ++value) {
    const Op& op = function_.ops[value];
    if (op.kind != OpKind::kRequire && op.type == type) old.push_back(value);
  }
  if (!old.empty() && scale == 1 && !random_.one_in(3)) return random_.pick(old);

  limit_size(type.shape, kMaxElements);
  const auto all_are = [&](auto test) { return std::ranges::all_of(type.shape, test); };
  if (all_are([](const Expr& e) { return e.is(ScalarOp::kConstant); }) && !random_.one_in(3)) {
    return add({.kind = OpKind::kConstant, .type = type, .data = fill(type, {}, scale).data}, true);
  }
  if (all_are([](const Expr& e) { return e.operands().empty(); })) return input(type, scale);
  // No input can have this shape.
  const ValueId table = operand({type.element, {11}}, scale);
  return compute(type.shape, [&](const Indices& i) {
    return at(table, {mod(flatten_index(type.shape, i), 11)});
  });
}

ValueId RandomGraph::index_input(const TensorType& type, int64_t limit) {
  return input(type, static_cast<double>(limit) / 8);
}

ValueId RandomGraph::input(const TensorType& type, double scale) {
  limit_size(type.shape, kMaxElements);
  const std::string name = "x" + std::to_string(input_scales_.size());
  const ValueId value = add({.kind = OpKind::kInput, .name = name, .type = type}, true);
  input_scales_[value] = scale;
  return value;
}

ValueId RandomGraph::compute(const Shape& shape, const IndexFunction& body) {
  limit_size(shape, kMaxElements);
  const Expr element = body(variables_over(shape));
  return add({.type = {element.type(), shape}, .body = element}, is_exact(element));
}

ValueId RandomGraph::reduce(const Shape& shape, Combiner combiner, const Shape& extents,
                            const IndexFunction& term) {
  Shape all = shape;
  all.insert(all.end(), extents.begin(), extents.end());
  limit_size(shape, kMaxElements);
  limit_size(all, kMaxTerms);
  const Expr combined = term(variables_over(all));
  const ElementType element = combined.type();
  const bool rounds = is_float(element) && combiner != Combiner::kMin && combiner != Combiner::kMax;
  return add({.type = {element, shape},
              .body = accumulator(element),
              .reduction = Reduction{combiner, extents, combined}},
             !rounds && is_exact(combined));
}

ValueId RandomGraph::update(ValueId destination, const Shape& parallel, const Shape& serial,
                            const std::function<Write(const Indices&)>& write) {
  Op op = {.kind = OpKind::kUpdate,
           .type = type(destination),
           .update = Update{whole_of(destination, type(destination)), parallel, serial}};
  limit_size(op.points(), kMaxElements);
  const Write made = write(variables_over(op.points()));
  op.body = made.value;
  op.update->condition = made.condition;
  op.update->indices = made.index;
  return add(std::move(op), exact_[destination] && is_exact(made.value));
}

ValueId RandomGraph::sort(const Shape& shape, const Sort& how, const IndexFunction& key) {
  Op op = {.kind = OpKind::kSort, .type = {ElementType::kI64, shape}, .sort = how};
  op.body = key(variables_over(op.points()));
  if (!is_exact(op.body)) throw Unsuitable();
  return add(std::move(op), true);
}

ValueId RandomGraph::add(Op op, bool exact) {
  if (op.runs_on_device() && random_.one_in(25)) op.device = 0;
  exact_.push_back(exact);
  return function_.add(std::move(op));
}

bool RandomGraph::is_exact(const Expr& expr) const {
  bool exact = true;
  visit(expr, [&](const Expr& part) {
    using enum ScalarOp;
    if (part.is(kLoad)) exact &= exact_[part.id()];
    if (!is_float(part.type()) || size_of(part.type()) == 2) return;
    // A product may be fused with a later sum.
    for (const ScalarOp op : {kMul, kDiv, kFma, kExp, kLog, kTanh, kErf, kPow})
      exact &= !part.is(op);
  });
  return exact;
}

Tensor RandomGraph::fill(const TensorType& type, const std::map<std::string, int64_t>& extents,
                         double scale) {
  std::vector<int64_t> shape;
  int64_t count = 1;
  for (const Expr& extent : type.shape) {
    shape.push_back(extent_at(extent, [&](const Symbol& s) { return extents.at(s.name); }));
    count *= shape.back();
  }
  const bool coarse = !is_float(type.element) || random_.one_in(3);  // So that there are ties.
  const bool uniform = random_.one_in(12);
  std::vector<double> values(count);
  for (size_t i = 0; i < values.size(); ++i) {
    double value = 2 * scale * random_.real();
    if (coarse) value = std::floor(4 * value) / (is_float(type.element) ? 4 : 1);
    values[i] = uniform && i > 0 ? values[0] : value;
  }
  return tensor_of(type.element, shape, values);
}

RandomProgram RandomGraph::finish() && {
  RandomProgram result;
  const std::vector<std::vector<ValueId>> users = function_.users();
  std::vector<ValueId> returned = {pick()};
  for (ValueId value = 0; value < function_.ops.size(); ++value) {
    if (!function_.ops[value].runs_on_device()) continue;
    if (users[value].empty() ? !random_.one_in(8) : random_.one_in(12)) returned.push_back(value);
  }
  if (returned.size() > 1 && !random_.one_in(4)) returned.erase(returned.begin());
  for (const ValueId value : returned) {
    function_.outputs.push_back({"y" + std::to_string(function_.outputs.size()), value});
    result.tolerances.push_back(exact_[value] ? 0 : kInexactTolerance);
  }

  std::vector<Expr> undefined = symbols_;
  if (twin_) undefined.push_back(twin_);
  for (const Symbol& defined : function_.symbols()) std::erase(undefined, symbol(defined));
  for (const Expr& extent : undefined) input({ElementType::kF32, {extent}}, 1);

  for (int call = 0; call < kCalls; ++call) {
    std::map<std::string, int64_t> extents;
    for (const Expr& extent : symbols_) {
      const Symbol& bounds = extent.symbol();
      const int64_t most = call == kCalls - 1 ? 1 : std::min(bounds.max, kLargestSymbol);
      extents[bounds.name] = random_.between(bounds.min, std::max(bounds.min, most));
    }
    if (twin_) extents["twin"] = random_.one_in(2) ? 1 : extents[symbols_[0].symbol().name];
    std::vector<Tensor>& inputs = result.calls.emplace_back();
    for (const auto& [value, scale] : input_scales_) {
      inputs.push_back(fill(type(value), extents, scale));
    }
  }
  result.program.functions.push_back(std::move(function_));
  return result;
}

}  // namespace plait::ir
