#include "compiler/import/compose/selection.h"

#include <algorithm>

#include "compiler/import/compose/control.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/reductions.h"
#include "compiler/import/compose/sorting.h"
#include "compiler/import/compose/updates.h"

namespace plait::compiler::compose {
namespace {

// For each of a vector of flags, how many are true up to and with it.
Tensor running_count(const Tensor& flags) {
  return accumulate(cast(ElementType::kI64, flags), 0, {});
}

Tensor positions_by_count(const Tensor& flags, const Tensor& counts) {
  Builder& builder = flags.builder();
  const Expr& length = flags.extent(0);
  const Expr total =
      builder.read(if_else(less(0, length), counts({length - 1}), 0),
                   {0, std::clamp<int64_t>(length.interval().max, 0, kAnyInteger.max)},
                   typical_value(length) / 2);
  if (total == 0) return full(builder, {0}, 0);
  return update(full(builder, {total}, 0), {length}, {}, [&](const Index& i, const Index&) {
    return Write{{counts(i) - 1}, i[0], flags(i)};
  });
}

// `positions` are known to be in range.
Tensor picked(const Tensor& vector, const Tensor& positions) {
  return map(positions, [&](const Expr& position) { return vector({position}); });
}

// The reverse of picked(), for positions that are a permutation.
Tensor unpicked(const Tensor& values, const Tensor& positions) {
  return update(full(values.builder(), values.shape(), 0), values.shape(), {},
                [&](const Index& i, const Index&) { return Write{{positions(i)}, values(i)}; });
}

Tensor all_positions(Builder& builder, const Expr& length) {
  return builder.compute({length}, [](const Index& i) { return i[0]; });
}

// A stable sort by each column, from the last to the first.
Tensor lexicographic_order(const Tensor& rows) {
  Builder& builder = rows.builder();
  const Expr& length = rows.extent(0);
  const Expr& width = rows.extent(1);
  Tensor given = all_positions(builder, length);
  if (width == 0) return given;
  if (width == 1) return sorted_positions(squeeze(rows, {1}), 0, length);
  const auto sort_again = [&](const Expr& trip, const Values& state) {
    const Tensor& order = state.tensors[0];
    const Tensor keys = map(order, [&](const Expr& row) { return rows({row, width - 1 - trip}); });
    return Values{.tensors = {picked(order, sorted_positions(keys, 0, length))}};
  };
  return repeat(builder, width, {.tensors = {given}}, sort_again).tensors[0];
}

}  // namespace

Tensor positions_of_true(const Tensor& flags) {
  const Tensor flat = flattened(flags);
  return positions_by_count(flat, running_count(flat));
}

Distinct distinct_slices(const Tensor& x, int64_t axis, bool sorted) {
  Builder& builder = x.builder();
  const int along = x.axis(axis);
  const Expr& length = x.extent(along);
  if (length == 0) return {full(builder, {0}, 0), full(builder, {0}, 0), full(builder, {0}, 0)};
  const Tensor slices = move_axis_first(x, along);
  const Tensor rows = reshape(slices, {length, ir::element_count(from(slices.shape(), 1))});
  const Tensor order = lexicographic_order(rows);

  const auto differs = [&](const Index& i, const Index& k) {
    const Expr a = rows({order({max(i[0] - 1, 0)}), k[0]});
    const Expr b = rows({order(i), k[0]});
    return ~(equal(a, b) | (is_nan(a) & is_nan(b)));
  };
  const Tensor changes = builder.reduce({length}, ir::Combiner::kMax, {rows.extent(1)}, differs);
  const Tensor is_first =
      builder.compute({length}, [&](const Index& i) { return equal(i[0], 0) | changes(i); });
  const Tensor runs = running_count(is_first);
  const Tensor starts = positions_by_count(is_first, runs);
  const Expr& count = starts.extent(0);
  Distinct found = {picked(order, starts),
                    unpicked(map(runs, [](const Expr& run) { return run - 1; }), order),
                    builder.compute({count}, [&](const Index& i) {
                      return if_else(less(i[0] + 1, count), starts({i[0] + 1}), length) - starts(i);
                    })};
  if (sorted) return found;
  const Tensor by_first = sorted_positions(found.firsts, 0, count);
  const Tensor places = unpicked(all_positions(builder, count), by_first);
  return {picked(found.firsts, by_first), picked(places, found.inverse),
          picked(found.counts, by_first)};
}

}  // namespace plait::compiler::compose
