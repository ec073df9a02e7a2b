#include "compiler/import/compose/suppression.h"

#include <limits>

#include "compiler/import/compose/control.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/reductions.h"
#include "compiler/import/compose/selection.h"
#include "compiler/import/compose/sorting.h"
#include "compiler/import/compose/updates.h"

namespace plait::compiler::compose {
namespace {

// Candidates are taken this many at a time, so that a set of them is one word.
constexpr int64_t kGroup = 64;

Expr bit_at(const Expr& position, const Expr& flag) {
  return ir::apply(ir::ScalarOp::kShiftLeft,
                   {cast(ElementType::kU64, flag), cast(ElementType::kU64, position)});
}

Expr lacks_bit(const Expr& word, const Expr& position) {
  return equal(word & bit_at(position, ir::boolean(true)), like(word, 0));
}

// Everything here has a row for each image and class, as its first two axes. All comparisons of
// boxes are parallel, and only a walk over the bits of one word is serial.
class Suppressor {
 public:
  Suppressor(const Tensor& corners, const Tensor& order, const Tensor& candidates,
             const Expr& overlap)
      : builder_(corners.builder()),
        corners_(corners),
        order_(order),
        candidates_(candidates),
        rows_(candidates.shape()),
        overlap_(overlap) {}

  // The dimensions are the group's first candidate, and the most that an unfinished row has chosen.
  // The tensors are the boxes that each row has chosen, and their number.
  Trip take_group(const Values& state) const {
    const Expr& first = state.dimensions[0];
    const Tensor& chosen = state.tensors[0];
    const Tensor& counts = state.tensors[1];
    const Expr& room = chosen.extent(2);
    const Tensor group = builder_.compute(join(rows_, {{kGroup}}), [&](const Index& i) {
      return order_(with(i, 2, min(first + i[2], order_.extent(2) - 1)));
    });
    const Tensor boxes = corners_of(group);
    const Tensor earlier = corners_of(narrow(chosen, 2, 0, min(state.dimensions[1], room)));
    const Tensor dropped = drop_within(boxes, dropped_before(boxes, first, earlier, counts));

    // For each candidate and for the end of the group, how many the row has chosen by then.
    const Tensor slots = builder_.reduce(
        join(rows_, {{kGroup + 1}}), ir::Combiner::kSum, {kGroup},
        [&](const Index& i, const Index& k) {
          return cast(ElementType::kI32, less(k[0], i[2]) & lacks_bit(dropped(row_of(i)), k[0]));
        });
    const auto slot = [&](const Index& i) {
      return min(counts(row_of(i)) + cast(ElementType::kI64, slots(i)), room);
    };
    const Tensor more = update(chosen, group.shape(), {}, [&](const Index& i, const Index&) {
      return Write{with(i, 2, slot(i)), group(i),
                   lacks_bit(dropped(row_of(i)), i[2]) & less(slot(i), room)};
    });
    const Tensor totals =
        builder_.compute(rows_, [&](const Index& i) { return slot(join(i, {{kGroup}})); });
    const Tensor busiest =
        builder_.reduce({}, ir::Combiner::kMax, rows_, [&](const Index&, const Index& i) {
          return select(less(totals(i), room) & less(first + kGroup, candidates_(i)), totals(i),
                        -1);
        });
    const Expr most = builder_.read(busiest.item(), {-1, kAnyExtent.max});
    return {less_equal(0, most), {{first + kGroup, max(most, 0)}, {more, totals}}};
  }

 private:
  static Index row_of(const Index& i) { return {i[0], i[1]}; }

  // [image, class, 4, box].
  Tensor corners_of(const Tensor& boxes) const {
    return builder_.compute(join(rows_, {{4, boxes.extent(2)}}), [&](const Index& i) {
      return corners_({i[0], i[2], boxes({i[0], i[1], i[3]})});
    });
  }

  // Between box i[2] of `a` and box `other` of `b`.
  Expr overlaps(const Tensor& a, const Index& i, const Tensor& b, const Expr& other) const {
    const auto of_a = [&](int corner) { return a({i[0], i[1], corner, i[2]}); };
    const auto of_b = [&](int corner) { return b({i[0], i[1], corner, other}); };
    const auto area = [](const auto& of) { return (of(2) - of(0)) * (of(3) - of(1)); };
    const auto shared = [&](int axis) {
      return relu(min(of_a(axis + 2), of_b(axis + 2)) - max(of_a(axis), of_b(axis)));
    };
    const Expr both = shared(0) * shared(1);
    return less(like(both, 0), both) & less(overlap_, both / (area(of_a) + area(of_b) - both));
  }

  // The set of those that are no candidates, or that a box from an earlier group suppresses.
  Tensor dropped_before(const Tensor& boxes, const Expr& first, const Tensor& earlier,
                        const Tensor& counts) const {
    const Tensor hits =
        builder_.reduce(join(rows_, {{kGroup}}), ir::Combiner::kSum, {earlier.extent(3)},
                        [&](const Index& i, const Index& k) {
                          return cast(ElementType::kI32, less(k[0], counts(row_of(i))) &
                                                             overlaps(boxes, i, earlier, k[0]));
                        });
    return builder_.reduce(
        rows_, ir::Combiner::kSum, {kGroup}, [&](const Index& i, const Index& k) {
          const Expr count = hits(join(i, k));
          return bit_at(k[0],
                        less(like(count, 0), count) | less_equal(candidates_(i), first + k[0]));
        });
  }

  // Each box that is still there adds the later ones that it overlaps.
  Tensor drop_within(const Tensor& boxes, const Tensor& dropped) const {
    const Tensor victims = builder_.reduce(
        join(rows_, {{kGroup}}), ir::Combiner::kSum, {kGroup}, [&](const Index& i, const Index& k) {
          return bit_at(k[0], less(i[2], k[0]) & overlaps(boxes, i, boxes, k[0]));
        });
    return update(dropped, rows_, {kGroup}, [&](const Index& i, const Index& k) {
      const Expr set = current(dropped, i);
      return Write{i, select(lacks_bit(set, k[0]), set | victims(join(i, k)), set)};
    });
  }

  Builder& builder_;
  Tensor corners_;
  Tensor order_;
  Tensor candidates_;
  Shape rows_;
  Expr overlap_;
};

}  // namespace

Tensor suppress_overlaps(const Tensor& corners, const Tensor& scores, const Suppression& how) {
  Builder& builder = scores.builder();
  const Shape rows = {scores.extent(0), scores.extent(1)};
  Tensor keys = scores;
  Expr longest = scores.extent(2);
  Tensor candidates = full(builder, rows, longest);
  if (how.least_score) {
    keys = map(scores, [&](const Expr& score) {
      return select(less(how.least_score, score), score,
                    like(score, -std::numeric_limits<double>::infinity()));
    });
    const auto counts = [&](const Expr& score) {
      return cast(ElementType::kI32, less(how.least_score, score));
    };
    candidates = cast(ElementType::kI64, sum(map(scores, counts), {2}));
    const Tensor most = reduce(candidates, {0, 1}, ir::Combiner::kMax);
    longest = min(builder.read(most.item(), kAnyExtent), longest);
  }
  const Expr room = clamp(how.limit, 0, longest);
  const Shape slots = join(rows, {{room}});
  if (ir::element_count(slots) == 0) return full(builder, {0, 3}, 0);

  const Suppressor suppressor(corners, sorted_positions(keys, 2, longest, Order::kDescending),
                              candidates, how.overlap);
  const Values last = loop(builder, less(0, ir::element_count(slots)),
                           {{0, 0}, {full(builder, slots, 0), full(builder, rows, 0)}},
                           [&](const Values& state) { return suppressor.take_group(state); },
                           {{ir::Interval{0, kAnyExtent.max + kGroup}, kAnyExtent}});
  const Tensor& chosen = last.tensors[0];
  const Tensor filled = positions_of_true(builder.compute(
      slots, [&](const Index& i) { return less(i[2], last.tensors[1]({i[0], i[1]})); }));
  return builder.compute({filled.extent(0), 3}, [&](const Index& i) {
    const Index slot = ir::unflatten_index(slots, filled({i[0]}));
    return select(equal(i[1], 2), chosen(slot), select(equal(i[1], 0), slot[0], slot[1]));
  });
}

}  // namespace plait::compiler::compose
