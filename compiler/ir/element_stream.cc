#include "compiler/ir/element_stream.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <type_traits>
#include <utility>

#include "base/error.h"

namespace plait::ir {
namespace {

constexpr int64_t kTileElements = 1024;
// Tiles shrink so that the values of a huge expression stay near this many.
constexpr int64_t kMaxLiveElements = int64_t{1} << 21;

constexpr uint64_t axis_bit(size_t axis) { return uint64_t{1} << axis; }

// Stores values that have been rounded to `kType`. Normal ones only need their fields moved.
template <ElementType kType, int kFractionBits>
struct HalfFloat {
  static constexpr int kShift = 52 - kFractionBits;
  static constexpr uint64_t kLeastNormal = 1 << kFractionBits;
  static constexpr uint64_t kInfinity = 0x8000 - kLeastNormal;
  static constexpr uint64_t kRebias = (1024 << kFractionBits) - 0x4000;

  HalfFloat() = default;
  explicit HalfFloat(double value) {
    const uint64_t magnitude = (std::bit_cast<uint64_t>(std::fabs(value)) >> kShift) - kRebias;
    bits = static_cast<uint16_t>(magnitude | (std::bit_cast<uint64_t>(value) >> 63 << 15));
    if (magnitude < kLeastNormal || magnitude >= kInfinity) store_float(kType, &bits, value);
  }
  explicit operator double() const {
    const uint64_t magnitude = bits & 0x7fff;
    if (magnitude < kLeastNormal || magnitude >= kInfinity) return load_float(kType, &bits);
    return std::bit_cast<double>((magnitude + kRebias) << kShift | uint64_t{bits} >> 15 << 63);
  }

  uint16_t bits;
};

// Calls `action` with a zero of the C++ type that stores `type`. False if there is no such type.
template <typename Action>
bool with_native_type(ElementType type, Action action) {
  switch (type) {
    case ElementType::kF16: action(HalfFloat<ElementType::kF16, 10>{}); return true;
    case ElementType::kBF16: action(HalfFloat<ElementType::kBF16, 7>{}); return true;
    case ElementType::kF32: action(float{}); return true;
    case ElementType::kF64: action(double{}); return true;
    case ElementType::kI8: action(int8_t{}); return true;
    case ElementType::kU8: action(uint8_t{}); return true;
    case ElementType::kI32: action(int32_t{}); return true;
    case ElementType::kI64: action(int64_t{}); return true;
    default: return false;
  }
}

// A negative offset gives zero.
void gather_elements(ElementType type, const std::byte* elements, const Scalar* offsets,
                     std::span<Scalar> values) {
  const bool done = with_native_type(type, [&]<typename T>(T zero) {
    for (size_t i = 0; i < values.size(); ++i) {
      T element = zero;
      const int64_t offset = offsets[i].integer;
      if (offset >= 0) std::memcpy(&element, elements + offset * sizeof(T), sizeof(T));
      if constexpr (!std::is_integral_v<T>) {
        values[i].real = static_cast<double>(element);
      } else {
        values[i].integer = element;
      }
    }
  });
  const int64_t size = size_of(type);
  for (size_t i = 0; !done && i < values.size(); ++i) {
    const int64_t offset = offsets[i].integer;
    values[i] = offset < 0 ? Scalar{0} : load_scalar(type, elements + offset * size);
  }
}

}  // namespace

int64_t product_of(std::span<const int64_t> extents) {
  if (std::ranges::count(extents, 0) > 0) return 0;
  return std::reduce(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

void store_elements(ElementType type, std::span<const Scalar> values, std::byte* address) {
  const bool done = with_native_type(type, [&]<typename T>(T element) {
    for (size_t i = 0; i < values.size(); ++i) {
      if constexpr (!std::is_integral_v<T>) {
        element = static_cast<T>(values[i].real);
      } else {
        element = static_cast<T>(values[i].integer);
      }
      std::memcpy(address + i * sizeof(T), &element, sizeof(T));
    }
  });
  const int64_t size = size_of(type);
  for (size_t i = 0; !done && i < values.size(); ++i) {
    store_scalar(type, address + i * size, values[i]);
  }
}

ElementStream::ElementStream(const Expr& expr, std::vector<int64_t> extents, Leaves leaves)
    : leaves_(std::move(leaves)), extents_(std::move(extents)) {
  if (extents_.empty()) extents_.push_back(1);
  finished_ = std::ranges::count(extents_, 0) > 0;
  if (finished_) return;

  std::vector<Expr> nodes;
  visit(expr, [&](const Expr& node) { nodes.push_back(node); });
  choose_tile(nodes.size());
  const uint64_t all_axes = axis_bit(extents_.size()) - 1;
  if (leaves_.accumulators) accumulator_ = add({.action = Action::kAccumulate, .axes = all_axes});
  ExprMap<int> compiled;
  for (const Expr& node : nodes) compiled[node] = compile(node, compiled);
  root_ = spread(compiled.at(expr), all_axes);
}

void ElementStream::choose_tile(size_t nodes) {
  int64_t room = std::clamp<int64_t>(kMaxLiveElements / nodes, 1, kTileElements);
  for (split_ = static_cast<int>(extents_.size()) - 1; split_ > 0 && extents_[split_] <= room;) {
    room /= extents_[split_--];
  }
  tile_rows_ = std::min(room, extents_[split_]);
  origin_.assign(split_ + 1, 0);
  changed_at_.assign(split_ + 1, 0);
}

int ElementStream::compile(const Expr& expr, const ExprMap<int>& compiled) {
  switch (expr.op()) {
    case ScalarOp::kConstant: return add({.action = Action::kLiteral, .values = {expr.scalar()}});
    case ScalarOp::kSymbol:
      return add({.action = Action::kLiteral, .values = {{leaves_.symbol(expr.symbol())}}});
    case ScalarOp::kVariable:
      PLAIT_ASSERT(expr.id() < extents_.size());
      return add({.action = Action::kCount, .axes = axis_bit(expr.id()), .number = expr.id()});
    case ScalarOp::kAccumulator: PLAIT_ASSERT(accumulator_ >= 0); return accumulator_;
    case ScalarOp::kFail: return add({.action = Action::kFail, .expr = expr});
    case ScalarOp::kLocal:
    case ScalarOp::kAddress: PLAIT_UNREACHABLE();
    default: break;
  }
  std::vector<int> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(compiled.at(operand));
  if (expr.is(ScalarOp::kLoad)) return compile_load(expr, operands);
  if (expr.is(ScalarOp::kIf)) {
    return add({.action = Action::kChoose, .expr = expr, .operands = operands});
  }
  if (info_of(expr.op()).operands != 2 || operands.size() == 2) {
    return add({.expr = expr, .operands = operands});
  }
  // A polynomial. Going from the outer axes inwards keeps its partial results small.
  std::ranges::sort(operands, {}, [&](int step) { return steps_[step].axes; });
  int result = operands[0];
  for (const int operand : std::span(operands).subspan(1)) {
    result = add({.expr = expr, .operands = {result, operand}});
  }
  return result;
}

int ElementStream::compile_load(const Expr& load, std::span<const int> indices) {
  const TensorView tensor = leaves_.tensor(load.id());
  PLAIT_ASSERT(tensor.shape.size() == indices.size());
  const bool empty = std::ranges::count(tensor.shape, 0) > 0;
  std::vector<Step> terms;
  int64_t stride = empty ? 0 : 1;
  for (size_t axis = indices.size(); axis-- > 0; stride *= tensor.shape[axis]) {
    terms.push_back({.action = Action::kOffset,
                     .operands = {0, indices[axis]},
                     .number = tensor.shape[axis],
                     .stride = stride});
  }
  std::ranges::sort(terms, {}, [&](const Step& term) { return steps_[term.operands[1]].axes; });
  int offset = add({.action = Action::kLiteral, .values = {{0}}});
  for (Step& term : terms) {
    term.operands[0] = offset;
    offset = add(std::move(term));
  }
  return add(
      {.action = Action::kLoad, .expr = load, .operands = {offset}, .elements = tensor.elements});
}

int ElementStream::add(Step step) {
  for (const int operand : step.operands) step.axes |= steps_[operand].axes;
  if (step.action != Action::kSpread) {
    for (int& operand : step.operands) operand = spread(operand, step.axes);
  }
  steps_.push_back(std::move(step));
  return static_cast<int>(steps_.size()) - 1;
}

int ElementStream::spread(int step, uint64_t axes) {
  const uint64_t from = within_tile(steps_[step].axes);
  const uint64_t to = within_tile(axes);
  if (from == to) return step;
  if (const auto found = spreads_.find({step, to}); found != spreads_.end()) return found->second;
  std::vector<uint16_t>& sources = sources_[{from, to}];
  if (sources.empty()) sources = sources_of(from, to);
  return spreads_[{step, to}] =
             add({.action = Action::kSpread, .axes = to, .operands = {step}, .sources = &sources});
}

// Only the outermost axis of a tile can be cut short, so a prefix of this serves such a tile too.
std::vector<uint16_t> ElementStream::sources_of(uint64_t from, uint64_t to) const {
  std::vector<uint16_t> sources = {0};
  int64_t stride = 1;
  for (int axis = static_cast<int>(extents_.size()) - 1; axis >= split_; --axis) {
    if ((to & axis_bit(axis)) == 0) continue;
    const int64_t extent = axis == split_ ? tile_rows_ : extents_[axis];
    const bool varies = (from & axis_bit(axis)) != 0;
    const size_t inner = sources.size();
    for (size_t i = inner; i < inner * extent; ++i) {
      sources.push_back(sources[i - inner] + (varies ? stride : 0));
    }
    if (varies) stride *= extent;
  }
  return sources;
}

int64_t ElementStream::tile_size(uint64_t axes, int64_t rows) const {
  int64_t size = 1;
  for (uint64_t rest = within_tile(axes); rest != 0; rest &= rest - 1) {
    const int axis = std::countr_zero(rest);
    size *= axis == split_ ? rows : extents_[axis];
  }
  return size;
}

bool ElementStream::advance() {
  if (++tile_ > 0) {
    int axis = split_;
    for (int64_t step = tile_rows_; (origin_[axis] += step) >= extents_[axis]; step = 1) {
      if (axis == 0) return false;
      origin_[axis--] = 0;
    }
    std::fill(changed_at_.begin() + axis, changed_at_.end(), tile_);
  }
  rows_ = std::min(tile_rows_, extents_[split_] - origin_[split_]);
  return true;
}

std::span<const Scalar> ElementStream::next() {
  finished_ = finished_ || !advance();
  if (finished_) return {};
  if (accumulator_ >= 0) {
    Step& step = steps_[accumulator_];
    step.values.resize(tile_size(step.axes, rows_));
    leaves_.accumulators(step.values);
  }
  const Step& root = evaluate(root_);
  for (const Fault fault : root.faults) {
    if (fault == 0) continue;
    const Expr& cause = steps_[fault - 1].expr;
    throw Error(ErrorCode::kFailedCheck,
                cause.is(ScalarOp::kFail) ? cause.message() : leaves_.out_of_bounds(cause.id()));
  }
  return root.values;
}

const ElementStream::Step& ElementStream::evaluate(int index) {
  Step& step = steps_[index];
  const uint64_t moving = step.axes & (axis_bit(split_ + 1) - 1);
  if (step.evaluated_at >= (moving == 0 ? 0 : changed_at_[std::bit_width(moving) - 1])) return step;
  step.evaluated_at = tile_;
  step.values.resize(tile_size(step.axes, rows_));
  step.faults.clear();
  if (step.action == Action::kChoose) {
    choose(step);
    return step;
  }
  for (const int operand : step.operands) inherit_faults(step, evaluate(operand));
  run(step, index + 1);
  return step;
}

void ElementStream::inherit_faults(Step& step, const Step& operand) {
  if (operand.faults.empty()) return;
  step.faults.resize(step.values.size());
  for (size_t i = 0; i < step.faults.size(); ++i) {
    if (step.faults[i] == 0) step.faults[i] = operand.faults[step.sources ? (*step.sources)[i] : i];
  }
}

void ElementStream::run(Step& step, Fault fault) {
  const std::span<Scalar> values = step.values;
  const auto operand = [&](size_t position) {
    return steps_[step.operands[position]].values.data();
  };
  switch (step.action) {
    case Action::kLiteral:
    case Action::kAccumulate:
    case Action::kChoose: break;
    case Action::kCount: {
      const int64_t first = step.number <= split_ ? origin_[step.number] : 0;
      for (size_t i = 0; i < values.size(); ++i) values[i].integer = first + i;
      break;
    }
    case Action::kFail: step.faults = {fault}; break;
    case Action::kSpread: {
      const Scalar* source = operand(0);
      const uint16_t* positions = step.sources->data();
      for (size_t i = 0; i < values.size(); ++i) values[i] = source[positions[i]];
      break;
    }
    case Action::kOffset: {
      const Scalar* base = operand(0);
      const Scalar* index = operand(1);
      const uint64_t extent = step.number;
      const int64_t stride = step.stride;
      for (size_t i = 0; i < values.size(); ++i) {
        const bool inside =
            base[i].integer >= 0 && static_cast<uint64_t>(index[i].integer) < extent;
        values[i].integer = inside ? base[i].integer + index[i].integer * stride : -1;
      }
      break;
    }
    case Action::kLoad: {
      const Scalar* offsets = operand(0);
      gather_elements(step.expr.type(), step.elements, offsets, values);
      int64_t signs = 0;
      for (size_t i = 0; i < values.size(); ++i) signs |= offsets[i].integer;
      if (signs >= 0) break;
      step.faults.resize(values.size());
      for (size_t i = 0; i < values.size(); ++i) {
        if (offsets[i].integer < 0 && step.faults[i] == 0) step.faults[i] = fault;
      }
      break;
    }
    case Action::kApply: {
      std::vector<const Scalar*> operands(step.operands.size());
      for (size_t i = 0; i < operands.size(); ++i) operands[i] = operand(i);
      apply_to_elements(step.expr.op(), step.expr.type(), step.expr.operands().back().type(),
                        operands, values);
      break;
    }
  }
}

void ElementStream::choose(Step& step) {
  const Step& condition = evaluate(step.operands[0]);
  inherit_faults(step, condition);
  const size_t size = step.values.size();
  size_t chosen = 0;
  for (const Scalar value : condition.values) chosen += value.integer;
  if (chosen == 0 || chosen == size) {
    const Step& side = evaluate(step.operands[chosen == 0 ? 2 : 1]);
    step.values = side.values;
    inherit_faults(step, side);
    return;
  }
  const Step* sides[] = {&evaluate(step.operands[2]), &evaluate(step.operands[1])};
  if (!sides[0]->faults.empty() || !sides[1]->faults.empty()) step.faults.resize(size);
  for (size_t i = 0; i < size; ++i) {
    const Step& side = *sides[condition.values[i].integer];
    step.values[i] = side.values[i];
    if (!side.faults.empty() && step.faults[i] == 0) step.faults[i] = side.faults[i];
  }
}

}  // namespace plait::ir
