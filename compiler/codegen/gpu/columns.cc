// A thread for each element.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "compiler/codegen/compensated_sums.h"
#include "compiler/codegen/gpu/forms.h"
#include "compiler/codegen/gpu/quads.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// About what a large card runs at once.
constexpr int64_t kAmpleThreads = 32768;
constexpr int64_t kFewestTermsInPiece = 64;
constexpr int64_t kMostPieces = 1024;
// Well within the trips that every driver allows a thread's loops.
constexpr int64_t kMostSerialTerms = 4096;
// More would keep no more of a card busy, and only take scratch.
constexpr int64_t kMostPartialResults = 32 * kAmpleThreads;

// Reduces over `ranges`, one for each of the nest's reduced axes, and stores `count` results.
void compute_elements(GpuKernelBuilder& builder, const Nest& nest, std::span<const Range> ranges,
                      int count) {
  const Expr along = nest.axes.empty() ? Expr() : nest.axes.back();
  std::vector<Expr> totals(count);
  if (nest.term) {
    for (Expr& total : totals) total = builder.new_total(nest.combiner, nest.term.type());
    Expr steps = 1;
    for (const Range& range : ranges) steps = steps * range.count;
    CompensatedSums compensated(builder, nest.combiner, totals, steps);
    builder.loops(nest.reduced, ranges, [&] {
      const std::vector<Expr> terms = read_steps(builder, nest.term, along, count);
      for (int step = 0; step < count; ++step)
        builder.accumulate(nest.combiner, totals[step], terms[step]);
      compensated.end_step();
    });
    compensated.finish();
  }
  std::vector<Expr> values = read_steps(builder, nest.body, along, count);
  for (int step = 0; step < count; ++step) values[step] = with_total(values[step], totals[step]);
  write_steps(builder, nest.target, along, values);
}

std::string share_elements(GpuKernelBuilder& builder, const Nest& nest,
                           std::span<const Range> ranges) {
  Items items = {nest.axes};
  if (!nest.axes.empty() && typical_extent(nest.axes.back()) >= kQuad) {
    const Expr& last = nest.axes.back();
    // The four share their loops, which pieces of a reduction cannot.
    const auto differs = [&](const Range& range) { return range.begin.uses(last.id()); };
    if (std::ranges::none_of(ranges, differs) && reads_vectors(nest.target, last) &&
        reads_vectors(nest.body, last) && (!nest.term || reads_vectors(nest.term, last)) &&
        builder.choices().whether("quads", true)) {
      items.width = kQuad;
    }
  }
  builder.launch_for_each(items.count(), [&](const Expr& item) {
    items.go_to(builder, item);
    const Expr extent = nest.axes.empty() ? 1 : extent_of(nest.axes.back());
    if (mod(extent, items.width).as_integer() == 0)
      return compute_elements(builder, nest, ranges, items.width);
    const Expr& last = nest.axes.back();
    const Range rest = {builder.hold(last), builder.hold(extent - last)};
    builder.branch(less_equal(kQuad, rest.count),
                   [&] { compute_elements(builder, nest, ranges, kQuad); });
    builder.branch(less(rest.count, kQuad), [&] {
      builder.loop(last, rest, 1, [&] { compute_elements(builder, nest, ranges, 1); });
    });
  });
  return fmt::format("a thread for {}", items.width == 1 ? "each element" : "every 4 elements");
}

Nest straight_nest(GpuKernelBuilder& builder, const ir::Function& function, ir::ValueId value) {
  Nest nest = Nest::of(function, value, builder.addressing()).expanded();
  nest.straighten();
  return nest;
}

// Along the reduced axis `cut`. Many results have threads enough, so their pieces are longer.
Expr shortest_piece(const Nest& nest, size_t cut) {
  ir::Shape others = extents_of(nest.reduced);
  const Expr extent = std::exchange(others[cut], 1);
  const Expr results = min(ir::element_count(extents_of(nest.axes)), kMostPartialResults);
  const Expr longest = floor_div(kMostSerialTerms, max(ir::element_count(others), 1));
  return max(ceil_div(extent, kMostPieces),
             min(floor_div(extent * results, kMostPartialResults), longest));
}

Expr piece_element(GpuKernelBuilder& builder, const Pieces& pieces, const Nest& nest) {
  return builder.element(builder.scratch_at(nest.term.type(), pieces.offset),
                         pieces.variable() * pieces.elements + nest.target.operand(0));
}

}  // namespace

Pieces Pieces::reserve(DispatchMemory& memory, ir::ValueId value, const Expr& count,
                       const Expr& condition) {
  const ir::Op& op = memory.function().ops[value];
  const int64_t bytes = std::max<int64_t>(size_of(op.reduction->term.type()),
                                          is_float(op.reduction->term.type()) ? 4 : 1);
  return {count, memory.reserve(select(condition, count * op.type.elements() * bytes, 0)),
          op.type.elements()};
}

void Pieces::redirect(GpuKernelBuilder& builder, Nest& nest) const {
  nest.target = piece_element(builder, *this, nest);
  nest.body = ir::accumulator(nest.term.type());
}

LoweredKernel Pieces::combine(DispatchMemory& memory, ir::ValueId value,
                              const Expr& condition) const {
  GpuKernelBuilder builder(memory);
  Nest nest = Nest::of(memory.function(), value, builder.addressing()).expanded();
  nest.term = piece_element(builder, *this, nest);
  nest.reduced.clear();
  if (variable().is(ir::ScalarOp::kVariable)) nest.reduced.push_back(variable());
  nest.straighten();
  const std::string schedule = share_elements(builder, nest, whole_ranges(nest.reduced));
  return std::move(builder).finish(schedule + ", combining pieces", condition);
}

void lower_columns(DispatchMemory& memory, ir::ValueId value, LoweredKernels& kernels) {
  GpuKernelBuilder builder(memory);
  Nest nest = straight_nest(builder, memory.function(), value);
  std::vector<Range> ranges = whole_ranges(nest.reduced);
  const ir::Shape extents = extents_of(nest.reduced);
  const bool lacks_threads = typical_count(extents_of(nest.axes)) < kAmpleThreads &&
                             typical_count(extents) >= 4 * kFewestTermsInPiece;
  if (ir::element_count(extents).interval().max <= kMostSerialTerms &&
      (extents.empty() || !memory.choices().whether("in_pieces", lacks_threads))) {
    const std::string schedule = share_elements(builder, nest, ranges);
    kernels.push_back(std::move(builder).finish(schedule));
    return;
  }

  const size_t cut = std::ranges::max_element(
                         extents, {}, [](const Expr& extent) { return extent.interval().max; }) -
                     extents.begin();
  const Expr length =
      max(shortest_piece(nest, cut),
          memory.choices().within("piece_terms", kFewestTermsInPiece, 8, kMostSerialTerms));
  const Pieces pieces =
      Pieces::reserve(memory, value, ceil_div(extents[cut], length), ir::boolean(true));
  const Expr begin = pieces.variable() * length;
  ranges[cut] = {begin, min(extents[cut] - begin, length)};
  pieces.redirect(builder, nest);
  if (pieces.variable().is(ir::ScalarOp::kVariable))
    nest.axes.insert(nest.axes.begin(), pieces.variable());
  const std::string schedule = share_elements(builder, nest, ranges);
  kernels.push_back(std::move(builder).finish(schedule + ", in pieces"));
  kernels.push_back(pieces.combine(memory, value, ir::boolean(true)));
}

}  // namespace plait::compiler
