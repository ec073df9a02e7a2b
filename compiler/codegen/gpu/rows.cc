// A team of threads for each row.
//
// An op with one result for each row leaves it in a register of every thread of the team. Any other
// op is elementwise, and its users compute it again: a row may be of any length, and stays in
// cache.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/kernel_abi.h"
#include "compiler/codegen/compensated_sums.h"
#include "compiler/codegen/gpu/forms.h"
#include "compiler/codegen/gpu/quads.h"
#include "compiler/codegen/half_floats.h"
#include "compiler/codegen/shifts.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ValueId;

// The widest team that needs no shared memory on most cards, and the longest row that suits it.
constexpr int kNarrowTeam = 32;
constexpr int64_t kLongestNarrowRow = 1024;
constexpr int kElementsInTrip = 8;

bool has_one_result_per_row(const ir::Op& op, int shared_rank) {
  return ir::element_count(std::span(op.type.shape).subspan(shared_rank)).as_integer() == 1;
}

class RowLowering {
 public:
  RowLowering(DispatchMemory& memory, std::span<const ValueId> ops, std::span<const ValueId> kept,
              int team)
      : function_(memory.function()),
        builder_(memory),
        ops_(ops),
        kept_(kept),
        team_(team),
        shared_rank_(ir::shared_rank(function_, ops)) {}

  LoweredKernel run(const Expr& condition) && {
    const Items rows = {
        loop_variables(std::span(function_.ops[ops_[0]].type.shape).first(shared_rank_))};
    const int threads = team_ == 1 && rows.variables.empty() ? 1 : kMostGpuThreads;
    const Expr workgroup = builder_.launch({ceil_div(rows.count(), threads / team_)}, threads)[0];
    const Expr row = workgroup * (threads / team_) + floor_div(builder_.thread(), team_);
    member_ = mod(builder_.thread(), team_);
    // Spare teams repeat the last row, so that all threads reach each barrier.
    is_real_ = less(row, rows.count());
    rows.go_to(builder_, min(row, rows.count() - 1));

    for (const ValueId value : ops_) {
      if (has_one_result_per_row(function_.ops[value], shared_rank_)) {
        compute_one(value);
      } else if (is_kept(value)) {
        store_row(value);
      }
    }
    return std::move(builder_).finish(fmt::format("a team of {} for each row", team_), condition);
  }

 private:
  bool is_kept(ValueId value) const { return std::ranges::count(kept_, value) > 0; }

  Expr element_for(const Expr& load) {
    if (const auto result = results_.find(load.id()); result != results_.end())
      return result->second;
    if (std::ranges::count(ops_, load.id()) == 0) return builder_.addressing()(load);
    if (const auto known = recomputed_.find(load); known != recomputed_.end()) return known->second;
    Expr value =
        rewrite(substitute(function_.ops[load.id()].body, load.operands()), ir::ScalarOp::kLoad,
                [&](const Expr& inner) { return element_for(inner); });
    return recomputed_[load] = value;
  }

  // `target` stands for the op's own elements.
  Nest nest_of(ValueId value, const Addressing& target) {
    Nest nest =
        Nest::of(
            function_, value,
            [&](const Expr& load) { return load.id() == value ? target(load) : element_for(load); },
            shared_rank_)
            .expanded();
    nest.straighten();
    return nest;
  }

  // A wide team takes several items in each trip of its loop, and then calls `after_trip`. That
  // keeps more loads in flight, and the longest rows within the limits of drivers.
  void share_items(
      const Items& items, const KernelBuilder::Body& body,
      const KernelBuilder::Body& after_trip = [] {}) {
    const int per_trip = team_ > kNarrowTeam ? kElementsInTrip / items.width : 1;
    const Expr first = builder_.local();
    builder_.loop(first, {member_, items.count() - member_}, team_ * per_trip, [&] {
      for (int turn = 0; turn < per_trip; ++turn) {
        const Expr item = first + turn * team_;
        builder_.branch(turn == 0 ? ir::boolean(true) : less(item, items.count()), [&] {
          items.go_to(builder_, item);
          body();
        });
      }
      after_trip();
    });
  }

  void store_row(ValueId value) {
    const Nest nest = nest_of(value, builder_.addressing());
    if (nest.axes.empty()) return;  // The row has no elements.
    const Expr& along = nest.axes.back();
    const Items items = {nest.axes,
                         divides_into_quads({nest.body, nest.target}, along) ? kQuad : 1};
    builder_.branch(is_real_, [&] {
      share_items(items, [&] {
        write_steps(builder_, nest.target, along,
                    read_steps(builder_, nest.body, along, items.width));
      });
    });
  }

  void compute_one(ValueId value) {
    const ir::Op& op = function_.ops[value];
    const Expr holder = builder_.local(as_stored(op.body).type());
    Expr result = bitcast(op.type.element, holder);
    const Nest nest = nest_of(value, [&](const Expr&) { return result; });
    builder_.assign(holder, with_total(nest.body, nest.term ? reduce(nest) : Expr()));
    results_[value] = result;
    if (!is_kept(value)) return;
    const Expr element =
        builder_.addressing()(function_.load(value, ir::variables_over(op.type.shape)));
    builder_.branch(is_real_ & equal(member_, 0),
                    [&] { builder_.assign(widen_halves(as_stored(element)), holder); });
  }

  Expr reduce(const Nest& nest) {
    Items items = {nest.reduced};
    Expr along;
    if (!nest.reduced.empty()) {
      const auto best = std::ranges::min_element(
          items.variables.rbegin(), items.variables.rend(), {},
          [&](const Expr& variable) { return transactions_along(nest.term, variable); });
      std::swap(*best, items.variables.back());
      along = items.variables.back();
      if (divides_into_quads({nest.term}, along)) items.width = kQuad;
    }
    Expr total = builder_.new_total(nest.combiner, nest.term.type());
    const Expr of_trip = builder_.new_total(nest.combiner, nest.term.type());
    // A narrow team gets only short rows.
    CompensatedSums compensated(
        builder_, nest.combiner, {total},
        team_ > kNarrowTeam ? ceil_div(items.count() * items.width, team_ * kElementsInTrip) : 1);
    const auto add_terms = [&] {
      for (const Expr& term : read_steps(builder_, nest.term, along, items.width))
        builder_.accumulate(nest.combiner, of_trip, term);
    };
    share_items(items, add_terms, [&] {
      builder_.accumulate(nest.combiner, total, of_trip);
      builder_.assign(of_trip, identity_of(nest.combiner, total.type()));
      compensated.end_step();
    });
    compensated.finish();
    combine_team(nest.combiner, total);
    return total;
  }

  // Within each subgroup by shuffles, and then between subgroups through shared memory.
  void combine_team(ir::Combiner combiner, const Expr& total) {
    if (team_ == 1) return;
    const Expr subgroup_size = builder_.subgroup_size();
    for (int distance = 1; distance < team_; distance *= 2) {
      builder_.branch(less(distance, subgroup_size),
                      [&] { builder_.accumulate(combiner, total, exchanged(total, distance)); });
    }
    builder_.branch(less(subgroup_size, team_), [&] {
      const int totals = builder_.shared(to_word(total).type(), kMostGpuThreads);
      builder_.assign(builder_.element(totals, builder_.thread()), to_word(total));
      builder_.add(Barrier{});
      builder_.assign(total, identity_of(combiner, total.type()));
      const Expr other = builder_.local();
      builder_.loop(other, {builder_.thread() - member_, team_}, subgroup_size, [&] {
        builder_.accumulate(combiner, total,
                            from_word(total.type(), builder_.element(totals, other)));
      });
    });
  }

  Expr exchanged(const Expr& value, int distance) {
    using enum ElementType;
    const auto shuffled = [&](const Expr& word) {
      Expr other = builder_.local(kU32);
      builder_.add(Shuffle{other, builder_.hold(word), distance});
      return other;
    };
    const Expr word = to_word(value);
    if (size_of(word.type()) == 4)
      return from_word(value.type(), bitcast(word.type(), shuffled(bitcast(kU32, word))));
    const Expr bits = bitcast(kU64, word);
    const Expr low = cast(kU64, shuffled(cast(kU32, bits)));
    const Expr high = cast(kU64, shuffled(cast(kU32, shift_right(bits, 32))));
    return bitcast(value.type(), low | shift_left(high, 32));
  }

  const ir::Function& function_;
  GpuKernelBuilder builder_;
  std::span<const ValueId> ops_;
  std::span<const ValueId> kept_;
  int team_;
  int shared_rank_;
  Expr member_;
  Expr is_real_;
  std::map<ValueId, Expr> results_;
  ir::ExprMap<Expr> recomputed_;
};

}  // namespace

bool form_rows(const ir::Function& function, std::span<const ValueId> ops) {
  const int shared_rank = ir::shared_rank(function, ops);
  size_t repeats = 1;
  for (const ValueId value : ops) {
    const ir::Op& op = function.ops[value];
    if (op.reduction && !has_one_result_per_row(op, shared_rank)) return false;
    for (const Expr& load : op.loads()) {
      if (std::ranges::count(ops, load.id()) == 0 ||
          has_one_result_per_row(function.ops[load.id()], shared_rank))
        continue;
      if (!std::ranges::all_of(load.operands(), &Expr::is_index)) return false;
      ++repeats;
    }
  }
  // Each repeat may double the code.
  constexpr size_t kMostRepeats = 10;
  return repeats <= kMostRepeats;
}

void lower_rows(DispatchMemory& memory, std::span<const ValueId> ops, std::span<const ValueId> kept,
                LoweredKernels& kernels) {
  const int shared_rank = ir::shared_rank(memory.function(), ops);
  Expr length = 1;
  for (const ValueId value : ops) {
    const ir::Op& op = memory.function().ops[value];
    length = max(length,
                 ir::element_count(op.reduction ? std::span(op.reduction->extents)
                                                : std::span(op.type.shape).subspan(shared_rank)));
  }
  const Expr is_short = less_equal(length, kLongestNarrowRow);
  if (!is_false(is_short)) {
    const auto longest = static_cast<uint64_t>(std::min(length.interval().max, kLongestNarrowRow));
    const int team = memory.choices().among(
        "team",
        std::min(static_cast<int>(std::bit_ceil((longest + kQuad - 1) / kQuad)), kNarrowTeam),
        {1, 2, 4, 8, 16, 32, 64, kMostGpuThreads});
    kernels.push_back(RowLowering(memory, ops, kept, team).run(is_short));
  }
  if (!is_true(is_short))
    kernels.push_back(RowLowering(memory, ops, kept, kMostGpuThreads).run(~is_short));
}

}  // namespace plait::compiler
