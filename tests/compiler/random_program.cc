// Each rule below adds one operator, spelled as an importer would spell it. Rules keep floats near
// 1 in size, so that one tolerance fits all results.
#include "tests/compiler/random_program.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/compiler/random_graph.h"

namespace plait::ir {
namespace {

using enum ScalarOp;

void need(bool condition) {
  if (!condition) throw Unsuitable();
}

bool is_wide_float(ElementType type) { return is_float(type) && size_of(type) > 2; }

int any_axis(RandomGraph& graph, ValueId x) {
  need(graph.type(x).rank() > 0);
  return graph.random().below(graph.type(x).rank());
}

Indices replaced(Indices indices, int axis, const Expr& index) {
  indices[axis] = index;
  return indices;
}

Indices part_of(const Indices& indices, size_t first, size_t count) {
  return {indices.begin() + first, indices.begin() + first + count};
}

Indices joined(Indices first, const Indices& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Expr inside(const Expr& index, const Expr& extent) {
  return less_equal(0, index) & less(index, extent);
}

ValueId map_elements(RandomGraph& graph, ValueId x,
                     const std::function<Expr(const Expr&)>& change) {
  return graph.compute(graph.type(x).shape,
                       [&](const Indices& i) { return change(graph.at(x, i)); });
}

// Integers are clamped, to keep them near the size of the floats.
ValueId as_wide_float(RandomGraph& graph, ValueId x) {
  if (is_wide_float(graph.type(x).element)) return x;
  return map_elements(graph, x, [](const Expr& a) {
    const ElementType f32 = ElementType::kF32;
    return max(min(cast(f32, a), number(f32, 3)), number(f32, -3));
  });
}

// ---- Elementwise ----

void add_unary(RandomGraph& graph, ValueId x) {
  Random& random = graph.random();
  const ElementType type = graph.type(x).element;
  const Expr one = number(type, 1);
  map_elements(graph, x, [&](const Expr& a) {
    if (type == ElementType::kBool) return ~a;
    if (!is_float(type)) return apply(random.pick({kNegate, kAbs, kNot}), {a});
    if (graph.is_exact(x) && random.one_in(4)) {
      return apply(random.pick({kFloor, kCeil, kRound}), {a});
    }
    switch (random.below(is_wide_float(type) ? 8 : 2)) {
      case 0: return apply(random.pick({kNegate, kAbs}), {a});
      case 1: return max(a, number(type, 0));
      case 2: return apply(random.pick({kTanh, kErf}), {a});
      case 3: return apply(random.pick({kLog, kSqrt}), {apply(kAbs, {a}) + one});
      case 4: return one / (one + apply(kExp, {-a}));
      case 5: return apply(kPow, {apply(kAbs, {a}) + one, number(type, random.real())});
      case 6: return apply(kFma, {a, number(type, 0.5), one});
      default: return a * number(type, 0.5) * (one + apply(kErf, {a / number(type, 1.4142)}));
    }
  });
}

void add_cast(RandomGraph& graph, ValueId x) {
  const ElementType to = graph.element_type();
  if (!graph.is_exact(x)) {
    need(is_wide_float(to));
  } else if (is_float(to) && !is_float(graph.type(x).element)) {
    x = as_wide_float(graph, x);
  }
  map_elements(graph, x, [&](const Expr& a) { return cast(to, a); });
}

Expr combine_elements(Random& random, const Expr& a, const Expr& b, bool exact) {
  const ElementType type = a.type();
  if (type == ElementType::kBool) return apply(random.pick({kAnd, kOr, kXor, kEqual}), {a, b});
  if (exact && random.one_in(4)) {
    const Expr test = apply(random.pick({kEqual, kLess, kLessEqual}), {a, b});
    return random.one_in(3) ? test : select(test, a + b, b);
  }
  if (!is_float(type) && random.one_in(2)) {
    return apply(random.pick({kDiv, kRem, kAnd, kOr, kXor, kShiftLeft, kShiftRight}), {a, b});
  }
  if (is_wide_float(type) && random.one_in(6)) return a / (apply(kAbs, {b}) + number(type, 1));
  const ScalarOp op = random.pick({kAdd, kAdd, kSub, kMul, kMin, kMax});
  if (op != kMul || !is_float(type)) return apply(op, {a, b});
  return a * max(min(b, number(type, 2)), number(type, -2));
}

void add_binary(RandomGraph& graph, ValueId x) {
  Random& random = graph.random();
  const TensorType type = graph.type(x);
  const int missing = random.one_in(2) ? 0 : random.between(0, type.rank());
  Shape other = part_of(type.shape, missing, type.rank() - missing);
  Shape shape = type.shape;
  for (size_t axis = 0; axis < other.size(); ++axis) {
    Expr& extent = other[axis];
    if (extent == 1 && random.one_in(2)) {
      shape[missing + axis] = extent = graph.extent();
    } else if (random.one_in(5)) {
      extent = 1;
    } else if (const Expr twin = random.one_in(4) ? graph.twin_of(extent) : Expr()) {
      shape[missing + axis] = apply(kBroadcast, {extent, twin});
      extent = twin;
    }
  }
  const ValueId y = graph.operand({type.element, other});
  graph.compute(shape, [&](const Indices& i) {
    const auto broadcast = [&](ValueId value) {
      const Shape own = graph.type(value).shape;
      const size_t first = i.size() - own.size();
      Indices indices = part_of(i, first, own.size());
      for (size_t axis = 0; axis < own.size(); ++axis) {
        if (own[axis] == shape[first + axis]) continue;
        indices[axis] = select(equal(own[axis], 1), 0, indices[axis]);
      }
      return graph.at(value, indices);
    };
    const bool exact = graph.is_exact(x) && graph.is_exact(y);
    return combine_elements(random, broadcast(x), broadcast(y), exact);
  });
}

void add_position_mask(RandomGraph& graph, ValueId x) {
  const int row = any_axis(graph, x);
  const int column = any_axis(graph, x);
  const TensorType type = graph.type(x);
  graph.compute(type.shape, [&](const Indices& i) {
    const Expr position = cast(type.element, mod(i[row] + type.shape[column], 3));
    return select(less(i[column], i[row] + graph.random().below(2)), graph.at(x, i), position);
  });
}

// ---- Movement ----

void add_reshape(RandomGraph& graph, ValueId x) {
  Random& random = graph.random();
  const Shape from = graph.type(x).shape;
  Shape factors;
  for (const Expr& extent : from) {
    const int64_t divisor = random.pick({2, 3, 4, 8});
    const bool splits = mod(extent, divisor) == 0 && !random.one_in(3);
    factors = joined(factors, splits ? Shape{floor_div(extent, divisor), divisor} : Shape{extent});
  }
  if (random.one_in(4)) factors.emplace_back(1);
  if (random.one_in(4)) random.shuffle(factors);
  Shape to;
  for (const Expr& factor : factors) {
    if (to.empty() || !random.one_in(3)) to.emplace_back(1);
    to.back() = to.back() * factor;
  }
  graph.compute(to, [&](const Indices& i) {
    return graph.at(x, unflatten_index(from, flatten_index(to, i)));
  });
}

void add_transpose(RandomGraph& graph, ValueId x) {
  const Shape from = graph.type(x).shape;
  std::vector<int> order(from.size());
  std::iota(order.begin(), order.end(), 0);
  graph.random().shuffle(order);
  Shape to(from.size());
  for (size_t axis = 0; axis < from.size(); ++axis) to[order[axis]] = from[axis];
  graph.compute(to, [&](const Indices& i) {
    Indices source;
    for (const int axis : order) source.push_back(i[axis]);
    return graph.at(x, source);
  });
}

void add_slice(RandomGraph& graph, ValueId x) {
  const int axis = any_axis(graph, x);
  const Shape from = graph.type(x).shape;
  const int64_t start = graph.random().pick({0, 0, 1, 2});
  const int64_t step = graph.random().pick({1, 1, 2, 3});
  const bool reversed = graph.random().one_in(4);
  const Expr end = graph.random().one_in(3) ? min(from[axis], 5) : from[axis];
  graph.compute(replaced(from, axis, ceil_div(max(end - start, 0), step)), [&](const Indices& i) {
    const Expr index = start + i[axis] * step;
    return graph.at(x, replaced(i, axis, reversed ? from[axis] - 1 - index : index));
  });
}

void add_pad(RandomGraph& graph, ValueId x) {
  const int axis = any_axis(graph, x);
  const auto [element, from] = graph.type(x);
  const Expr extent = from[axis];
  const int64_t before = graph.random().below(4);
  const bool repeats_edge = extent.interval().min > 0 && graph.random().one_in(3);
  const Expr filler = number(element, graph.random().below(2));
  graph.compute(
      replaced(from, axis, extent + before + graph.random().below(4)), [&](const Indices& i) {
        const Expr index = i[axis] - before;
        if (repeats_edge) return graph.at(x, replaced(i, axis, min(max(index, 0), extent - 1)));
        return if_else(inside(index, extent), graph.at(x, replaced(i, axis, index)), filler);
      });
}

void add_concat(RandomGraph& graph, ValueId x) {
  const int axis = any_axis(graph, x);
  const TensorType type = graph.type(x);
  const Expr split = type.shape[axis];
  const Expr added = graph.random().one_in(2) ? split : graph.extent();
  const ValueId y = graph.operand({type.element, replaced(type.shape, axis, added)});
  graph.compute(replaced(type.shape, axis, split + added), [&](const Indices& i) {
    return if_else(less(i[axis], split), graph.at(x, i),
                   graph.at(y, replaced(i, axis, i[axis] - split)));
  });
}

void add_gather(RandomGraph& graph, ValueId x) {
  const int axis = any_axis(graph, x);
  const auto [element, from] = graph.type(x);
  const Expr extent = from[axis];
  // Where the axis may be empty, no index is safe, and a bad one gives zero.
  const int64_t limit = extent.interval().min;
  const Expr otherwise = limit > 0 ? failure(element, "bad index") : number(element, 0);
  const ElementType index_type = graph.random().pick({ElementType::kI32, ElementType::kI64});
  const ValueId table = graph.index_input({index_type, {graph.extent()}}, limit > 0 ? limit : 8);
  graph.compute(replaced(from, axis, graph.type(table).shape[0]), [&](const Indices& i) {
    const Expr given = cast(ElementType::kI64, graph.at(table, {i[axis]}));
    const Expr index = select(less(given, 0), given + extent, given);
    return if_else(inside(index, extent), graph.at(x, replaced(i, axis, index)), otherwise);
  });
}

// ---- Reductions ----

// Keeps the axis, with extent 1.
ValueId reduce_axis(RandomGraph& graph, ValueId x, int axis, Combiner combiner) {
  const Shape from = graph.type(x).shape;
  return graph.reduce(replaced(from, axis, 1), combiner, {from[axis]}, [&](const Indices& i) {
    return graph.at(x, replaced(part_of(i, 0, from.size()), axis, i.back()));
  });
}

ValueId divide_by_count(RandomGraph& graph, ValueId x, const Expr& count) {
  return map_elements(graph, x, [&](const Expr& a) { return a / cast(a.type(), max(count, 1)); });
}

// Combines `x` with `y`, whose `axis` has extent 1.
ValueId apply_along(RandomGraph& graph, ScalarOp op, ValueId x, ValueId y, int axis) {
  return graph.compute(graph.type(x).shape, [&](const Indices& i) {
    return apply(op, {graph.at(x, i), graph.at(y, replaced(i, axis, 0))});
  });
}

void add_reduction(RandomGraph& graph, ValueId x) {
  using enum Combiner;
  Random& random = graph.random();
  const auto [element, from] = graph.type(x);
  const bool only_orders = element == ElementType::kBool || size_of(element) == 2;
  const Combiner combiner =
      only_orders ? random.pick({kMin, kMax}) : random.pick({kSum, kSum, kProduct, kMin, kMax});
  Shape kept;
  Shape reduced;
  std::vector<bool> reduces;
  for (const Expr& extent : from) {
    reduces.push_back(random.one_in(2));
    (reduces.back() ? reduced : kept).push_back(extent);
  }
  const ValueId total = graph.reduce(kept, combiner, reduced, [&](const Indices& i) {
    Indices source;
    size_t next[] = {0, kept.size()};
    for (const bool is_reduced : reduces) source.push_back(i[next[is_reduced ? 1 : 0]++]);
    const Expr a = graph.at(x, source);
    return combiner == kProduct && is_float(element) ? apply(kTanh, {a}) : a;
  });
  if (!is_float(element) || combiner == kProduct) return;
  if (combiner == kSum) {
    divide_by_count(graph, total, element_count(reduced));
  } else {
    map_elements(graph, total, [&](const Expr& a) {
      return min(max(a, number(a.type(), -4)), number(a.type(), 4));
    });
  }
}

ValueId softmax(RandomGraph& graph, ValueId x, int axis) {
  const ValueId peak = reduce_axis(graph, x, axis, Combiner::kMax);
  const ValueId weights = map_elements(graph, apply_along(graph, kSub, x, peak, axis),
                                       [](const Expr& a) { return apply(kExp, {a}); });
  return apply_along(graph, kDiv, weights, reduce_axis(graph, weights, axis, Combiner::kSum), axis);
}

int mostly_last_axis(RandomGraph& graph, ValueId x) {
  const int axis = any_axis(graph, x);
  return graph.random().one_in(3) ? axis : graph.type(x).rank() - 1;
}

void add_softmax(RandomGraph& graph, ValueId x) {
  const int axis = mostly_last_axis(graph, x);
  softmax(graph, as_wide_float(graph, x), axis);
}

void add_normalisation(RandomGraph& graph, ValueId x) {
  const int axis = mostly_last_axis(graph, x);
  x = as_wide_float(graph, x);
  const auto mean = [&](ValueId value) {
    return divide_by_count(graph, reduce_axis(graph, value, axis, Combiner::kSum),
                           graph.type(x).shape[axis]);
  };
  const ValueId centred = apply_along(graph, kSub, x, mean(x), axis);
  const ValueId variance = mean(map_elements(graph, centred, [](const Expr& a) { return a * a; }));
  const ValueId deviation = map_elements(
      graph, variance, [](const Expr& a) { return apply(kSqrt, {a + number(a.type(), 0.25)}); });
  apply_along(graph, kDiv, centred, deviation, axis);
}

// ---- Contractions ----

double weight_scale(const Expr& terms) {
  return 1 / std::sqrt(static_cast<double>(terms.as_integer().value_or(16)) + 1);
}

// `y` has either two axes, or the same leading ones as `x`.
ValueId matmul(RandomGraph& graph, ValueId x, ValueId y, bool transposed) {
  const Shape left = graph.type(x).shape;
  const Shape right = graph.type(y).shape;
  const int last = static_cast<int>(left.size()) - 1;
  const Expr& columns = right[right.size() - (transposed ? 2 : 1)];
  return graph.reduce(
      replaced(left, last, columns), Combiner::kSum, {left[last]}, [&](const Indices& i) {
        const Indices tail = transposed ? Indices{i[last], i.back()} : Indices{i.back(), i[last]};
        return graph.at(x, joined(part_of(i, 0, last), {i.back()})) *
               graph.at(y, joined(part_of(i, 0, right.size() - 2), tail));
      });
}

void add_matmul(RandomGraph& graph, ValueId x) {
  need(graph.type(x).rank() > 0);
  const ElementType given = graph.type(x).element;
  if (given != ElementType::kI32 && given != ElementType::kI64) x = as_wide_float(graph, x);
  const auto [element, left] = graph.type(x);
  const bool transposed = graph.random().one_in(3);
  const bool batched = left.size() > 2 && graph.random().one_in(2);
  Shape right = {left.back(), graph.extent()};
  if (transposed) std::swap(right[0], right[1]);
  if (batched) right = joined(part_of(left, 0, left.size() - 2), right);
  const double scale = is_float(element) ? weight_scale(left.back()) : 1;
  matmul(graph, x, graph.operand({element, right}, scale), transposed);
}

void add_attention(RandomGraph& graph, ValueId x) {
  need(graph.type(x).rank() >= 2);
  x = as_wide_float(graph, x);
  const TensorType type = graph.type(x);
  const ValueId products = matmul(graph, x, graph.operand(type), /*transposed=*/true);
  const ValueId scores = divide_by_count(graph, products, type.shape.back());
  const ValueId values = graph.operand(type);
  matmul(graph, softmax(graph, scores, type.rank() - 1), values, /*transposed=*/false);
}

// Slides over the axes after the first two.
struct Window {
  Shape taps;
  Shape positions;
  int64_t stride = 1;
  int64_t dilation = 1;
  std::vector<int64_t> padding;

  Window(Random& random, const Shape& image)
      : stride(random.pick({1, 1, 2})), dilation(random.pick({1, 1, 1, 2})) {
    for (const Expr& extent : part_of(image, 2, image.size() - 2)) {
      const int64_t size = random.pick({1, 2, 3, 3});
      const int64_t reach = (size - 1) * dilation;
      taps.emplace_back(size);
      padding.push_back(random.one_in(3) ? 0 : (reach + 1) / 2);
      positions.push_back(ceil_div(max(extent + 2 * padding.back() - reach, 0), stride));
    }
  }

  // `i` is batch, channel, the positions, anything else, and then the taps.
  Expr read(RandomGraph& graph, ValueId x, const Indices& i, const Expr& channel,
            const Expr& filler) const {
    Indices source = {i[0], channel};
    Expr valid = boolean(true);
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      const Expr& tap = i[i.size() - taps.size() + axis];
      source.push_back(i[2 + axis] * stride + tap * dilation - padding[axis]);
      valid = valid & inside(source.back(), graph.type(x).shape[2 + axis]);
    }
    return if_else(valid, graph.at(x, source), filler);
  }
};

ValueId as_image(RandomGraph& graph, ValueId x) {
  const TensorType type = graph.type(x);
  if ((type.rank() == 3 || type.rank() == 4) && type.shape[1].as_integer()) {
    return as_wide_float(graph, x);
  }
  const Shape leading = {graph.random().pick({1, 1, 2}), graph.random().pick({1, 3, 4, 8, 16})};
  return graph.operand({ElementType::kF32, joined(leading, graph.shape(2))});
}

ValueId convolve(RandomGraph& graph, ValueId x) {
  Random& random = graph.random();
  const auto [element, image] = graph.type(x);
  const Window window(random, image);
  const int64_t channels = *image[1].as_integer();
  int64_t groups = random.pick<int64_t>({1, 1, 1, 2, channels});
  if (groups == 0 || channels % groups != 0) groups = 1;
  const int64_t filters = groups > 2 ? random.between(1, 2) : random.pick({1, 3, 8, 16, 20});
  const Shape reduced = joined({channels / groups}, window.taps);
  const ValueId weights = graph.operand({element, joined({groups * filters}, reduced)},
                                        weight_scale(element_count(reduced)));
  const Shape shape = joined({image[0], groups * filters}, window.positions);
  return graph.reduce(shape, Combiner::kSum, reduced, [&](const Indices& i) {
    const Indices within = part_of(i, shape.size(), reduced.size());
    const Expr channel = floor_div(i[1], filters) * reduced[0] + within[0];
    return window.read(graph, x, i, channel, number(graph.type(x).element, 0)) *
           graph.at(weights, joined({i[1]}, within));
  });
}

void add_convolutions(RandomGraph& graph, ValueId x) {
  x = convolve(graph, as_image(graph, x));
  if (graph.random().one_in(2)) return;
  convolve(graph,
           map_elements(graph, x, [](const Expr& a) { return max(a, number(a.type(), 0)); }));
}

void add_pooling(RandomGraph& graph, ValueId x) {
  x = as_image(graph, x);
  const TensorType type = graph.type(x);
  const Window window(graph.random(), type.shape);
  graph.reduce(
      joined(part_of(type.shape, 0, 2), window.positions),
      graph.random().pick({Combiner::kMax, Combiner::kSum}), window.taps,
      [&](const Indices& i) { return window.read(graph, x, i, i[1], number(type.element, -1)); });
}

// ---- Updates and sorts ----

using Write = RandomGraph::Write;

// Floats stay small, however often this is repeated.
Expr merged(Random& random, const Expr& a, const Expr& b) {
  if (!is_float(a.type())) return combine_elements(random, a, b, /*exact=*/false);
  return max(min(a + b, number(a.type(), 2)), number(a.type(), -2));
}

// The old value is often read again: by an op that could run first, or by one that cannot.
void read_again(RandomGraph& graph, ValueId old, ValueId updated) {
  if (graph.random().one_in(2)) add_unary(graph, old);
  if (!graph.random().one_in(5)) return;
  graph.compute(graph.type(old).shape,
                [&](const Indices& i) { return max(graph.at(old, i), graph.at(updated, i)); });
}

void add_slice_updates(RandomGraph& graph, ValueId x) {
  Random& random = graph.random();
  const int axis = any_axis(graph, x);
  const TensorType type = graph.type(x);
  const Expr extent = type.shape[axis];
  const int64_t step = random.pick({1, 1, 2});
  const Shape shape = replaced(type.shape, axis, floor_div(extent, step * random.between(1, 3)));
  const ValueId part = graph.operand({type.element, shape});
  const ValueId start = graph.index_input({ElementType::kI64, {}}, 8);
  const Expr first = min(apply(kAbs, {graph.at(start, {})}), extent - step * shape[axis]);
  const ValueId y = graph.update(x, shape, {}, [&](const Indices& i) {
    Write write = {replaced(i, axis, first + step * i[axis]), graph.at(part, i)};
    const Expr other =
        random.pick({current(type.element, write.index), graph.at(x, write.index), graph.at(x, i)});
    if (random.one_in(2)) write.value = merged(random, other, write.value);
    if (random.one_in(4)) write.condition = less(mod(i[any_axis(graph, x)], 3), 2);
    return write;
  });
  read_again(graph, x, y);
  if (random.one_in(2)) add_slice_updates(graph, random.one_in(4) ? x : y);
}

// The other axes are parallel. `write` gets a position in `x`, whose `axis` counts the steps.
void update_along(RandomGraph& graph, ValueId x, int axis, const Expr& steps,
                  const std::function<Write(const Indices&)>& write) {
  const ValueId y =
      graph.update(x, replaced(graph.type(x).shape, axis, 1), {steps}, [&](const Indices& i) {
        return write(replaced(part_of(i, 0, i.size() - 1), axis, i.back()));
      });
  read_again(graph, x, y);
}

void add_scatter(RandomGraph& graph, ValueId x) {
  const int axis = any_axis(graph, x);
  const TensorType type = graph.type(x);
  const Expr count = graph.extent();
  const ValueId values = graph.operand({type.element, replaced(type.shape, axis, count)});
  const ValueId table = graph.index_input({ElementType::kI32, {count}}, 8);
  update_along(graph, x, axis, count, [&](const Indices& i) {
    const Expr position = cast(ElementType::kI64, graph.at(table, {i[axis]}));
    Write write = {replaced(i, axis, position), graph.at(values, i),
                   inside(position, type.shape[axis])};
    if (graph.random().one_in(2)) {
      write.value = merged(graph.random(), current(type.element, write.index), write.value);
    }
    return write;
  });
}

void add_scan(RandomGraph& graph, ValueId x) {
  const int axis = any_axis(graph, x);
  const TensorType type = graph.type(x);
  update_along(graph, x, axis, max(type.shape[axis] - 1, 0), [&](const Indices& i) {
    const Indices next = replaced(i, axis, i[axis] + 1);
    return Write{next,
                 merged(graph.random(), current(type.element, i), current(type.element, next))};
  });
}

void add_sort(RandomGraph& graph, ValueId x) {
  need(graph.type(x).rank() > 0);
  const Shape from = graph.type(x).shape;
  const int last = graph.type(x).rank() - 1;
  const Shape shape =
      replaced(from, last, graph.random().one_in(2) ? from[last] : min(from[last], graph.extent()));
  const ValueId positions = graph.sort(shape, {from[last], graph.random().one_in(2)},
                                       [&](const Indices& i) { return graph.at(x, i); });
  if (graph.random().one_in(2)) return;
  graph.compute(shape, [&](const Indices& i) {
    return graph.at(x, replaced(i, last, graph.at(positions, i)));
  });
}

}  // namespace

RandomProgram random_program(uint64_t seed) {
  RandomGraph graph(seed);
  for (int64_t left = graph.random().between(1, 10); left > 0;) {
    const auto rule = graph.random().pick(
        {add_unary,         add_unary,         add_cast,      add_binary,        add_binary,
         add_binary,        add_position_mask, add_reshape,   add_reshape,       add_transpose,
         add_slice,         add_pad,           add_concat,    add_gather,        add_reduction,
         add_softmax,       add_matmul,        add_matmul,    add_normalisation, add_attention,
         add_pooling,       add_convolutions,  add_reduction, add_transpose,     add_slice_updates,
         add_slice_updates, add_scatter,       add_scan,      add_sort});
    try {
      rule(graph, graph.pick());
      --left;
    } catch (const Unsuitable&) {
      continue;
    }
  }
  return std::move(graph).finish();
}

}  // namespace plait::ir
