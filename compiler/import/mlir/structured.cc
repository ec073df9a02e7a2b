// linalg's structured ops, named and generic alike: a nest of loops, a map from those to each
// operand, and a body. A result is reduced over the loops that its map leaves out.
#include <algorithm>

#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/gather.h"
#include "compiler/import/compose/updates.h"
#include "compiler/import/mlir/scalar_ops.h"
#include "compiler/ir/text.h"

namespace plait::compiler::mlir {
namespace {

using ir::Combiner;
using ir::ScalarOp;

// A body that ends by combining a term with its result so far, in a way that may be reordered.
struct Combination {
  enum class Reading : uint8_t { kPlain, kUnsigned, kSkippingNan, kOnlyBool };

  std::string_view op;
  Combiner combiner;
  Reading reading = Reading::kPlain;
};

constexpr Combination kCombinations[] = {
    {"arith.addf", Combiner::kSum},
    {"arith.addi", Combiner::kSum},
    {"arith.mulf", Combiner::kProduct},
    {"arith.muli", Combiner::kProduct},
    {"arith.minimumf", Combiner::kMin},
    {"arith.maximumf", Combiner::kMax},
    {"arith.minsi", Combiner::kMin},
    {"arith.maxsi", Combiner::kMax},
    {"arith.minui", Combiner::kMin, Combination::Reading::kUnsigned},
    {"arith.maxui", Combiner::kMax, Combination::Reading::kUnsigned},
    {"arith.minnumf", Combiner::kMin, Combination::Reading::kSkippingNan},
    {"arith.maxnumf", Combiner::kMax, Combination::Reading::kSkippingNan},
    {"arith.andi", Combiner::kMin, Combination::Reading::kOnlyBool},
    {"arith.ori", Combiner::kMax, Combination::Reading::kOnlyBool},
};

// The least and the greatest value of an index that is linear in the loops.
std::optional<std::pair<Expr, Expr>> linear_range(const Expr& index, const Shape& loops) {
  Expr low = substitute(index, std::vector<Expr>(loops.size(), 0));
  Expr high = low;
  for (int loop = 0; loop < std::ssize(loops); ++loop) {
    const std::optional<Expr> stride = stride_along(index, loop);
    if (!stride || !stride->as_integer()) return std::nullopt;
    Expr& end = *stride->as_integer() < 0 ? low : high;
    end = end + *stride * (loops[loop] - 1);
  }
  return std::pair(low, high);
}

// Narrow floats are summed as f32, and so are multiplied as f32 on the way.
Expr widened_term(const Expr& term) {
  const ElementType wide = compose::working_type(term.type());
  if (wide == term.type() || !term.is(ScalarOp::kMul)) return cast(wide, term);
  return cast(wide, term.operand(0)) * cast(wide, term.operand(1));
}

class Nest {
 public:
  Nest(Translator& t, const Operation& op)
      : t_(t),
        op_(op),
        body_(op.regions[0]),
        first_output_(op.operands.size() - op.results.size()) {
    find_loops();
    check_reach();
  }

  Results translate() {
    std::vector<Split> splits;
    for (size_t n = 0; n < op_.results.size(); ++n) splits.push_back(split_for(n));
    if (std::ranges::any_of(splits, [](const Split& split) { return !split.reduced.empty(); }) &&
        results_depend_on_each_other()) {
      return fold_tuple(splits);
    }
    Results results;
    for (size_t n = 0; n < splits.size(); ++n) {
      const Split& split = splits[n];
      std::optional<Tensor> result;
      if (split.is_whole) result = split.reduced.empty() ? map(n, split) : reduce(n, split);
      results.emplace_back(result ? *result : fold(n, split));
    }
    return results;
  }

 private:
  // The loops that are axes of a result, and the others.
  struct Split {
    // For each axis, its loop. Nothing, if it has one element.
    std::vector<std::optional<int>> kept;
    std::vector<int> reduced;
    // Otherwise the map does more than pick loops, and all count as reduced.
    bool is_whole = true;
    Shape outer;
    Shape inner;

    Index point(Exprs i, Exprs k) const {
      Index all(reduced.size() + kept.size() - std::ranges::count(kept, std::optional<int>()));
      for (size_t axis = 0; axis < kept.size(); ++axis) {
        if (const std::optional<int> loop = kept[axis]) all[*loop] = i[axis];
      }
      for (size_t n = 0; n < reduced.size(); ++n) all[reduced[n]] = k[n];
      return all;
    }
  };

  const Tensor& initial(size_t result) const {
    return t_.tensor(op_.operands[first_output_ + result]);
  }

  Index index_of(size_t operand, const Index& point) const {
    return t_.apply(op_.indexing_maps[operand], point);
  }

  // Results come first, so that they keep the extents that they start with.
  void find_loops() {
    loops_.resize(op_.indexing_maps[0].dimensions);
    std::vector<size_t> owners(loops_.size());
    for (size_t operand = op_.operands.size(); operand-- > 0;) {
      const std::vector<AffineExpr>& axes = op_.indexing_maps[operand].results;
      for (size_t axis = 0; axis < axes.size(); ++axis) {
        if (axes[axis].kind != AffineExpr::Kind::kOperand) continue;
        const Shape& shape = t_.tensor(op_.operands[operand]).shape();
        const int64_t loop = axes[axis].value;
        if (!loops_[loop]) {
          loops_[loop] = shape[axis];
          owners[loop] = operand;
        }
        t_.builder.require(
            equal(loops_[loop], shape[axis]),
            "operands {} and {} disagree on the extent of loop {}: {} and {}",
            {operand, owners[loop], loop, shape, t_.tensor(op_.operands[owners[loop]]).shape()});
        loops_[loop] = compose::simpler(loops_[loop], shape[axis]);
      }
    }
    if (std::ranges::any_of(loops_, std::logical_not())) reject("no operand gives a loop's extent");
    if (loops_.size() > ir::kMaxAxes) reject("has more than the limit of {} loops", ir::kMaxAxes);
  }

  // The host checks the ends of each linear index. Kernels check the others, at every point.
  void check_reach() {
    const Index point = ir::variables_over(loops_);
    Expr is_empty = ir::boolean(false);
    for (const Expr& extent : loops_) is_empty = is_empty | equal(extent, 0);
    is_checked_.assign(op_.operands.size(), true);
    for (size_t operand = 0; operand < op_.operands.size(); ++operand) {
      const Index index = index_of(operand, point);
      for (size_t axis = 0; axis < index.size(); ++axis) {
        if (op_.indexing_maps[operand].results[axis].kind == AffineExpr::Kind::kOperand) continue;
        const Shape& shape = t_.tensor(op_.operands[operand]).shape();
        const auto range = linear_range(index[axis], loops_);
        if (!range) {
          is_checked_[operand] = false;
          continue;
        }
        const auto& [low, high] = *range;
        t_.builder.require(is_empty | (less_equal(0, low) & less(high, shape[axis])),
                           "the loops reach from {} to {} on axis {} of operand {}, which is {}",
                           {low, high, axis, operand, shape});
      }
    }
  }

  Expr element(size_t operand, const Index& point) const {
    const Value& value = t_.value(op_.operands[operand]);
    const Tensor* x = std::get_if<Tensor>(&value);
    if (x == nullptr) return std::get<Expr>(value);
    const Index index = index_of(operand, point);
    if (is_checked_[operand]) return (*x)(index);
    return t_.builder.checked(is_inside(*x, index), (*x)(index),
                              fmt::format("an index is out of range for operand {}, which is {}",
                                          operand, ir::to_string(x->shape())));
  }

  // `so_far` gives each result's element before this point.
  Translator::Element evaluate(const Index& point,
                               const std::function<Expr(size_t)>& so_far) const {
    std::vector<Expr> arguments;
    for (size_t n = 0; n < op_.operands.size(); ++n) {
      arguments.push_back(n < first_output_ ? element(n, point) : so_far(n - first_output_));
    }
    return t_.evaluate(body_, arguments, point);
  }

  // With a placeholder for each result so far, to see what depends on it.
  Translator::Element probe(const Index& point) const {
    return evaluate(point,
                    [&](size_t n) { return ir::local(initial(n).element(), static_cast<int>(n)); });
  }

  bool results_depend_on_each_other() const {
    if (op_.results.size() < 2) return false;
    const Translator::Element element = probe(ir::variables_over(loops_));
    for (size_t n = 0; n < op_.results.size(); ++n) {
      for (const Expr& used : collect(element[n], ScalarOp::kLocal)) {
        if (used.id() != n) return true;
      }
    }
    return false;
  }

  Split split_for(size_t result) const {
    Split split;
    for (const AffineExpr& axis : op_.indexing_maps[first_output_ + result].results) {
      const int loop = static_cast<int>(axis.value);
      if (axis.kind == AffineExpr::Kind::kOperand && std::ranges::count(split.kept, loop) == 0) {
        split.kept.emplace_back(loop);
        split.outer.push_back(loops_[loop]);
      } else if (axis.kind == AffineExpr::Kind::kConstant &&
                 initial(result).shape()[split.kept.size()] == 1) {
        split.kept.emplace_back();
        split.outer.emplace_back(1);
      } else {
        split = {.is_whole = false};
        break;
      }
    }
    for (int loop = 0; loop < std::ssize(loops_); ++loop) {
      if (std::ranges::count(split.kept, loop) > 0) continue;
      split.reduced.push_back(loop);
      split.inner.push_back(loops_[loop]);
    }
    return split;
  }

  Tensor map(size_t result, const Split& split) const {
    return t_.builder.compute(split.outer, [&](const Index& i) {
      const Index point = split.point(i, {});
      return evaluate(point, [&](size_t n) { return element(first_output_ + n, point); })[result];
    });
  }

  // A product runs on tiles only if its factors are plain loads, so conversions get ops of their
  // own.
  Expr with_converted_factors(const Expr& term) const {
    if (!term.is(ScalarOp::kMul) || !is_float(term.type())) return term;
    return rewrite(term, ScalarOp::kCast, [&](const Expr& converted) {
      const Expr& load = converted.operand(0);
      if (!load.is(ScalarOp::kLoad)) return converted;
      for (const ValueId operand : op_.operands) {
        const Tensor* x = std::get_if<Tensor>(&t_.value(operand));
        if (x != nullptr && x->id() == load.id())
          return cast(converted.type(), *x)(load.operands());
      }
      return converted;
    });
  }

  // Nothing, unless the body is one of kCombinations.
  std::optional<Tensor> reduce(size_t result, const Split& split) const {
    using Reading = Combination::Reading;
    if (body_.arguments.size() != op_.operands.size()) return std::nullopt;
    const std::vector<ValueId> yielded = {body_.operations.back().operands[result]};
    const auto last = std::ranges::find(body_.operations, yielded, &Operation::results);
    if (last == body_.operations.end()) return std::nullopt;
    const auto* how = std::ranges::find(kCombinations, last->name, &Combination::op);
    const Tensor& start = initial(result);
    const ElementType type = start.element();
    const ValueId so_far = body_.arguments[first_output_ + result];
    if (how == std::end(kCombinations) || std::ranges::count(last->operands, so_far) != 1 ||
        (how->reading == Reading::kOnlyBool) != (type == ElementType::kBool) ||
        is_storage_type(type)) {
      return std::nullopt;
    }

    const Index i = ir::variables_over(split.outer);
    const Index k = ir::variables_over(split.inner, static_cast<int>(i.size()));
    const Translator::Element element = probe(split.point(i, k));
    Expr term = element.guard(t_.scalar(last->operands[last->operands[0] == so_far ? 1 : 0]));
    if (term.contains(ScalarOp::kLocal)) return std::nullopt;

    const auto total_of = [&](Combiner combiner, const Expr& each,
                              const std::function<Expr(const Expr&)>& finish) {
      return t_.builder.reduce(
          split.outer, combiner, split.inner, [&](const Index&, const Index&) { return each; },
          finish);
    };
    const Expr identity = identity_of(how->combiner, type);
    Expr first = start(i);
    if (how->reading == Reading::kUnsigned) term = as_unsigned(term);
    if (how->reading == Reading::kSkippingNan) {
      const Tensor has_number = total_of(Combiner::kMax, ~compose::is_nan(term), nullptr);
      first = select(compose::is_nan(first) & has_number(i), identity, first);
      term = select(compose::is_nan(term), identity, term);
    }
    if (how->combiner == Combiner::kSum) term = with_converted_factors(widened_term(term));
    return total_of(how->combiner, term, [&](const Expr& total) {
      return cast(type, ir::apply(scalar_op_of(how->combiner), {total, cast(total.type(), first)}));
    });
  }

  // Any body: each element of the result goes through the reduced loops in order.
  Tensor fold(size_t result, const Split& split) const {
    const Tensor& start = initial(result);
    return update(start, split.outer, split.inner, [&](const Index& i, const Index& k) {
      const Index point = split.point(i, k);
      const Index index = index_of(first_output_ + result, point);
      const auto so_far = [&](size_t n) {
        return n == result ? current(start, index) : ir::number(initial(n).element(), 0);
      };
      return compose::Write{index, evaluate(point, so_far)[result]};
    });
  }

  // The same for results that advance together, as in arg-max. An update writes one tensor, so the
  // tuple lies along an axis, as bits. There are two of it: each step reads one and writes the
  // other.
  Results fold_tuple(const std::vector<Split>& splits) const {
    const Split& split = splits[0];
    ElementType word = ElementType::kU32;
    std::vector<Expr> members;
    for (size_t n = 0; n < splits.size(); ++n) {
      if (!splits[n].is_whole || splits[n].reduced != split.reduced) {
        fail(ErrorCode::kUnsupported,
             "results that depend on each other must be reduced over the same loops");
      }
      if (size_of(initial(n).element()) == 8) word = ElementType::kU64;
      members.emplace_back(n);
    }
    const size_t rank = split.outer.size();
    const Index origin(split.inner.size(), 0);
    const auto member = [&](const Expr& which, const std::function<Expr(size_t)>& value) {
      return compose::choose(which, members,
                             [&](size_t n) { return cast(word, bits_of(value(n))); });
    };
    const Tensor start =
        t_.builder.compute(compose::join(split.outer, {{2, members.size()}}), [&](const Index& i) {
          const Index point = split.point(i, origin);
          return member(i[rank + 1], [&](size_t n) { return element(first_output_ + n, point); });
        });
    const auto write = [&](const Index& i, const Index& k) {
      const Expr step = ir::flatten_index(split.inner, compose::before(k, origin.size()));
      const Translator::Element next = evaluate(split.point(i, k), [&](size_t n) {
        return from_bits(initial(n).element(),
                         current(start, compose::join(i, {{mod(step, 2), n}})));
      });
      return compose::Write{compose::join(i, {{mod(step + 1, 2), k.back()}}),
                            member(k.back(), [&](size_t n) { return next[n]; })};
    };
    const Tensor end =
        update(start, split.outer, compose::join(split.inner, {{members.size()}}), write);

    const Expr side = mod(ir::element_count(split.inner), 2);
    Results results;
    for (size_t n = 0; n < splits.size(); ++n) {
      results.emplace_back(t_.builder.compute(splits[n].outer, [&](const Index& i) {
        const Index index = index_of(first_output_, splits[n].point(i, origin));
        return from_bits(initial(n).element(), end(compose::join(index, {{side, n}})));
      }));
    }
    return results;
  }

  Translator& t_;
  const Operation& op_;
  const Region& body_;
  size_t first_output_;
  Shape loops_;
  std::vector<bool> is_checked_;
};

}  // namespace

Results translate_structured(Translator& t, const Operation& op) { return Nest(t, op).translate(); }

}  // namespace plait::compiler::mlir
