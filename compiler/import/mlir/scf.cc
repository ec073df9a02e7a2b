// Structured control flow. It runs in the VM, unless it is in the body of a kernel: there a branch
// is a choice between expressions, and a loop is unrolled.
#include <algorithm>
#include <map>

#include "base/text.h"
#include "compiler/import/compose/control.h"
#include "compiler/import/mlir/crossing.h"
#include "compiler/import/mlir/scalar_ops.h"

namespace plait::compiler::mlir {
namespace {

using compose::Values;

constexpr int64_t kMaxUnrolledTrips = 256;

// Reads the integers that a loop uses from outside once, before it, rather than in every trip. They
// are as they were once this ends, since what a branch has read means nothing outside of it.
class ReadCaptures {
 public:
  ReadCaptures(Translator& t, const Operation& loop) : t_(t) {
    std::map<ValueId, Expr> read;
    find(loop, loop.first_value);
    for (const auto& [id, value] : originals_) read[id] = cast(value.type(), t.dimension(value));
    t.replace_scalars(read);
  }
  ReadCaptures(const ReadCaptures&) = delete;
  ReadCaptures& operator=(const ReadCaptures&) = delete;
  ~ReadCaptures() { t_.replace_scalars(originals_); }

 private:
  void find(const Operation& op, ValueId first_inner) {
    for (const Region& region : op.regions) {
      for (const Operation& inner : region.operations) {
        for (const ValueId id : inner.operands) {
          if (t_.shardings.contains(id)) continue;
          if (id >= first_inner || !crosses_as_dimension(t_.source.type_of(id))) continue;
          originals_.emplace(id, t_.scalar(id));
        }
        find(inner, first_inner);
      }
    }
  }

  Translator& t_;
  std::map<ValueId, Expr> originals_;
};

// Takes the first case whose condition holds, or else the region after them.
Results choose_in_kernel(Translator& t, Exprs conditions, std::span<const Region* const> regions) {
  Translator::Element chosen = t.evaluate(*regions.back(), {}, t.point());
  for (size_t n = conditions.size(); n-- > 0;) {
    const Translator::Element side = t.evaluate(*regions[n], {}, t.point());
    chosen.assertions = if_else(conditions[n], side.assertions, chosen.assertions);
    for (size_t result = 0; result < side.yielded.size(); ++result) {
      chosen.yielded[result] = if_else(conditions[n], side.yielded[result], chosen.yielded[result]);
    }
  }
  t.add_assertion(chosen.assertions);
  return {chosen.yielded.begin(), chosen.yielded.end()};
}

// The same, where at most one condition holds. It halves the cases, to keep the calls shallow.
Values choose_on_host(Translator& t, Exprs conditions, std::span<const Region* const> regions) {
  if (regions.size() == 1) return pack(t, t.run(*regions[0]));
  const size_t half = regions.size() / 2;
  Expr is_early = ir::boolean(false);
  for (const Expr& condition : conditions.first(half)) is_early = is_early | condition;
  return compose::branch(
      t.builder, is_early,
      [&] { return choose_on_host(t, conditions.first(half), regions.first(half)); },
      [&] { return choose_on_host(t, conditions.subspan(half), regions.subspan(half)); });
}

Expr truth_on_host(Translator& t, const Expr& condition) {
  return cast(ElementType::kBool, t.dimension(condition));
}

Results choose_region(Translator& t, const Operation& op, std::vector<Expr> conditions,
                      std::span<const Region* const> regions) {
  if (t.is_in_kernel()) return choose_in_kernel(t, conditions, regions);
  for (Expr& condition : conditions) condition = truth_on_host(t, condition);
  return unpack(t, choose_on_host(t, conditions, regions), op.results);
}

Results if_op(Translator& t, const Operation& op) {
  const Region* const regions[] = {&op.regions.front(), &op.regions.back()};
  return choose_region(t, op, t.scalars(op.operands), regions);
}

Results index_switch(Translator& t, const Operation& op) {
  std::vector<Expr> conditions;
  std::vector<const Region*> regions;
  for (const int64_t number : integers_of(op, "cases")) {
    conditions.push_back(equal(t.scalar(op.operands[0]), number));
    regions.push_back(&op.regions[conditions.size()]);
  }
  regions.push_back(&op.regions.front());
  return choose_region(t, op, std::move(conditions), regions);
}

void append_ranges(const Translator& t, ValueIds ids, std::vector<ir::Interval>& ranges) {
  for (const ValueId id : ids) {
    const Type& type = t.source.type_of(id);
    if (crosses_as_dimension(type)) ranges.push_back(range_of(element_of(type)));
  }
}

Expr trip_count(Translator& t, const Expr& lower, const Expr& upper, const Expr& step) {
  t.builder.require(less(0, step), "the step must be positive, not {}", {step});
  return select(less(lower, upper), floor_div(upper - lower - 1, step) + 1, 0);
}

// Carries the op's results through `count` trips.
Results counted_loop(Translator& t, const Operation& op, const Expr& count, Results initial,
                     const std::function<Results(const Expr& trip, Results carried)>& body) {
  if (count == 0) return initial;
  const ReadCaptures captures(t, op);
  std::vector<ir::Interval> ranges = {
      {0, std::clamp<int64_t>(count.interval().max, 1, compose::kAnyInteger.max)}};
  append_ranges(t, op.results, ranges);
  const auto without_trip = [&](Values values) {
    values.dimensions.erase(values.dimensions.begin());
    return unpack(t, values, op.results);
  };
  const auto with_trip = [&](const Expr& trip, Results values) {
    values.insert(values.begin(), trip);
    return pack(t, values);
  };
  const auto each = [&](const Values& current) -> compose::Trip {
    const Expr& trip = current.dimensions[0];
    return {less(trip + 1, count), with_trip(trip + 1, body(trip, without_trip(current)))};
  };
  return without_trip(
      compose::loop(t.builder, less(0, count), with_trip(0, std::move(initial)), each, ranges));
}

Results for_op(Translator& t, const Operation& op) {
  const ValueIds operands = op.operands;
  const ElementType type = t.scalar(operands[0]).type();
  std::vector<Expr> bounds;
  for (const Expr& given : t.scalars(operands.first(3))) {
    const Expr bound =
        cast(ElementType::kI64, op.find("unsignedCmp") ? as_unsigned(given) : as_signed(given));
    bounds.push_back(t.is_in_kernel() ? bound : t.dimension(bound));
  }
  const auto body = [&](const Expr& trip, Results carried) {
    carried.insert(carried.begin(), wrap(type, bounds[0] + trip * bounds[2]));
    return t.run(op.regions[0], carried);
  };
  Results carried = t.values(operands.subspan(3));
  if (!t.is_in_kernel()) {
    return counted_loop(t, op, trip_count(t, bounds[0], bounds[1], bounds[2]), carried, body);
  }
  const int64_t count =
      bounds[2].as_integer()
          ? trip_count(t, bounds[0], bounds[1], bounds[2]).as_integer().value_or(-1)
          : -1;
  if (count < 0 || count > kMaxUnrolledTrips) {
    fail(ErrorCode::kUnsupported,
         "in the body of a kernel, a loop needs a constant number of trips, at most {}",
         kMaxUnrolledTrips);
  }
  for (int64_t trip = 0; trip < count; ++trip) carried = body(trip, carried);
  return carried;
}

// The first region is translated twice: before the loop, and at the end of its body.
Results while_op(Translator& t, const Operation& op) {
  t.refuse_in_kernel();
  const ReadCaptures captures(t, op);
  const auto test = [&](const Results& arguments) -> compose::Trip {
    const Results given = t.run(op.regions[0], arguments);
    return {truth_on_host(t, std::get<Expr>(given[0])), pack(t, {given.begin() + 1, given.end()})};
  };
  const auto each = [&](const Values& current) {
    return test(t.run(op.regions[1], unpack(t, current, op.results)));
  };
  std::vector<ir::Interval> ranges;
  append_ranges(t, op.results, ranges);
  const compose::Trip first = test(t.values(op.operands));
  return unpack(t, compose::loop(t.builder, first.again, first.next, each, ranges), op.results);
}

// Its trips run one after another, each with all the parallelism that its own ops have.
Results forall(Translator& t, const Operation& op) {
  t.refuse_in_kernel();
  ValueIds operands = op.operands;
  const Index lower = t.mixed(integers_of(op, "staticLowerBound"), operands);
  const Index upper = t.mixed(integers_of(op, "staticUpperBound"), operands);
  const Index step = t.mixed(integers_of(op, "staticStep"), operands);
  Shape counts;
  for (size_t n = 0; n < lower.size(); ++n) {
    counts.push_back(t.extent(trip_count(t, lower[n], upper[n], step[n])));
  }
  const Region& region = op.regions[0];
  const ValueIds shared = ValueIds(region.arguments).subspan(counts.size());
  const auto body = [&](const Expr& trip, Results carried) {
    Results arguments;
    for (const Expr& position : ir::unflatten_index(counts, trip)) {
      arguments.emplace_back(lower[arguments.size()] + position * step[arguments.size()]);
    }
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    t.run(region, arguments);
    for (const Operation& write : region.operations.back().regions[0].operations) {
      t.within(write, [&] {
        if (write.name != "tensor.parallel_insert_slice") refuse_operation(write.name);
        Value& whole = carried.at(std::ranges::find(shared, write.operands[1]) - shared.begin());
        whole = insert_slice(t, write, std::get<Tensor>(whole));
      });
    }
    return carried;
  };
  return counted_loop(t, op, ir::element_count(counts), t.values(operands), body);
}

Results assert_op(Translator& t, const Operation& op) {
  const Expr& condition = t.scalar(op.operands[0]);
  const std::string message = printable(attribute_of(op, "msg").text);
  if (t.is_in_kernel()) {
    t.add_assertion(t.builder.checked(condition, ir::boolean(true), message));
  } else {
    t.builder.rule_out(~truth_on_host(t, condition),
                       fmt::format("{}: {}", t.builder.origin().place, message));
  }
  return {};
}

}  // namespace

void add_control_rules(Rules& rules) {
  rules["cf.assert"] = assert_op;
  rules["scf.execute_region"] = [](Translator& t, const Operation& op) {
    return t.run(op.regions[0]);
  };
  rules["scf.for"] = for_op;
  rules["scf.forall"] = forall;
  rules["scf.if"] = if_op;
  rules["scf.index_switch"] = index_switch;
  rules["scf.while"] = while_op;
}

}  // namespace plait::compiler::mlir
