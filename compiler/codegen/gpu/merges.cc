// A sort, as rounds that each merge many sorted runs of positions into one. A thread finds the
// place of its entry by counting those that precede it in each run. Runs keep only as many entries
// as the result has.
#include <fmt/core.h>

#include "compiler/codegen/gpu/forms.h"
#include "compiler/codegen/gpu/quads.h"
#include "compiler/codegen/sort_rows.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// Rounds are launches, so there should be few: this many bits of the length each.
constexpr int kBitsPerRound = 6;
// No memory holds a longer row.
constexpr int kMostRounds = 7;

class MergeRound {
 public:
  // The offsets are in scratch.
  MergeRound(DispatchMemory& memory, ir::ValueId value, int round, const Expr& source_offset,
             const Expr& target_offset)
      : builder_(memory),
        rows_(memory.function(), value, builder_.addressing()),
        bits_(round * kBitsPerRound),
        run_(int64_t{1} << bits_),
        source_(builder_.scratch_at(ElementType::kI64, source_offset)),
        target_(builder_.scratch_at(ElementType::kI64, target_offset)) {}

  LoweredKernel lower() && {
    const Items row_items = {rows_.axes()};
    builder_.launch_for_each(row_items.count() * rows_.length(), [&](const Expr& item) {
      row_items.go_to(builder_, floor_div(item, rows_.length()));
      const Expr slot = builder_.hold(mod(item, rows_.length()));
      row_start_ = builder_.hold(item - slot);
      builder_.branch(less(mod(slot, run_), rows_.count()), [&] { move_entry(slot); });
    });
    return std::move(builder_).finish(fmt::format("merging runs of {}", run_),
                                      less(run_ == 1 ? 0 : run_, rows_.length()));
  }

 private:
  SortEntry entry_at(const Expr& slot) {
    const Expr position =
        builder_.hold(run_ == 1 ? slot : builder_.element(source_, row_start_ + slot));
    return {builder_.hold(rows_.key_at(position)), position};
  }

  // By bisection, in the run that begins at `start`.
  Expr count_preceding(const SortEntry& entry, const Expr& start) {
    const Expr size = builder_.hold(min(min(rows_.length() - start, run_), rows_.count()));
    Expr found = builder_.local();
    builder_.assign(found, 0);
    const Expr halvings = builder_.local();
    builder_.loop(halvings, {0, bits_ + 1}, 1, [&] {
      const Expr tried =
          builder_.hold(found + ir::apply(ir::ScalarOp::kShiftRight, {run_, halvings}));
      builder_.branch(less_equal(tried, size), [&] {
        const SortEntry other = entry_at(start + tried - 1);
        builder_.assign(found, select(other.precedes(entry), tried, found));
      });
    });
    return found;
  }

  void move_entry(const Expr& slot) {
    const int64_t merged = run_ << kBitsPerRound;
    const SortEntry entry = entry_at(slot);
    const Expr first = builder_.hold(floor_div(slot, merged) * merged);
    const Expr rank = builder_.new_total(ir::Combiner::kSum, ElementType::kI64);
    const Expr start = builder_.local();
    builder_.loop(start, {first, min(rows_.length() - first, merged)}, run_, [&] {
      builder_.accumulate(ir::Combiner::kSum, rank, count_preceding(entry, start));
    });
    const Expr is_last = less_equal(rows_.length(), merged);
    builder_.branch(less(rank, rows_.count()), [&] {
      builder_.branch(is_last, [&] { builder_.assign(rows_.result_at(rank), entry.position); });
      builder_.branch(~is_last, [&] {
        builder_.assign(builder_.element(target_, row_start_ + first + rank), entry.position);
      });
    });
  }

  GpuKernelBuilder builder_;
  SortRows rows_;
  int bits_;
  int64_t run_;
  int source_;
  int target_;
  Expr row_start_;
};

}  // namespace

void lower_merges(DispatchMemory& memory, ir::ValueId value, LoweredKernels& kernels) {
  const ir::Op& op = memory.function().ops[value];
  const Expr& length = op.sort->length;
  const auto reserve_for = [&](int round) {
    return memory.reserve(select(less(int64_t{1} << round * kBitsPerRound, length),
                                 ir::element_count(op.points()) * sizeof(int64_t), 0));
  };
  const Expr offsets[] = {reserve_for(1), reserve_for(2)};
  for (int round = 0; round < kMostRounds; ++round) {
    if (round > 0 && length.interval().max <= int64_t{1} << round * kBitsPerRound) break;
    kernels.push_back(
        MergeRound(memory, value, round, offsets[1 - round % 2], offsets[round % 2]).lower());
  }
}

}  // namespace plait::compiler
