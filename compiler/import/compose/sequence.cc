#include "compiler/import/compose/sequence.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/import/compose/control.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/reductions.h"
#include "compiler/import/compose/updates.h"
#include "compiler/import/compose/views.h"

namespace plait::compiler::compose {
namespace {

// A longer sequence that comes of unbinding is not spelled out.
constexpr int64_t kMostListedItems = 256;

bool is_uniform(const Pattern& pattern) { return std::ranges::count(pattern, Expr()) == 0; }

void check_item_ranks(size_t a, size_t b) {
  if (a == b) return;
  fail(ErrorCode::kUnsupported,
       "a sequence that is made at run time and has items of ranks {} and {} is not supported", a,
       b);
}

Expr offset_of_item(const PackedItems& packed, const Expr& item) {
  return packed.table ? (*packed.table)({item, 0}) : item * ir::element_count(packed.pattern);
}

Expr extent_of_item(const PackedItems& packed, const Expr& item, size_t axis) {
  return packed.pattern[axis] ? packed.pattern[axis] : (*packed.table)({item, axis + 1});
}

Expr element_of_item(const PackedItems& packed, const Expr& item, Exprs shape, Exprs index) {
  return packed.elements({offset_of_item(packed, item) + ir::flatten_index(shape, index)});
}

// One row of a table.
Expr entry_for(const Expr& offset, const Shape& shape, const Expr& column) {
  return choose(column, join({{offset}}, shape));
}

Tensor table_of(const PackedItems& packed) {
  if (packed.table) return *packed.table;
  return packed.elements.builder().compute(
      {max(packed.length, 1), packed.pattern.size() + 1}, [&](const Index& i) {
        return entry_for(offset_of_item(packed, i[0]), packed.pattern, i[1]);
      });
}

// `buffer`, or else a copy with twice the `rows` that are needed.
Tensor with_room_for(const Tensor& buffer, const Expr& rows) {
  Builder& builder = buffer.builder();
  builder.require(less_equal(rows, kAnyExtent.max), "a sequence cannot have {} elements", {rows});
  const auto keep = [&] { return Values{.tensors = {buffer}}; };
  const auto grow = [&] {
    const Shape shape = with(buffer.shape(), 0, clamp(2 * rows, 1, kAnyExtent.max));
    return Values{.tensors = {builder.compute(shape, [&](const Index& i) {
                    return if_else(less(i[0], buffer.extent(0)), buffer(i),
                                   ir::number(buffer.element(), 0));
                  })}};
  };
  return branch(builder, less_equal(rows, buffer.extent(0)), keep, grow).tensors[0];
}

Expr read_reduced(const Tensor& vector, ir::Combiner combiner, ir::Interval bounds = kAnyExtent) {
  return vector.builder().read(reduce(vector, {0}, combiner)({}), bounds);
}

Tensor extents_of_items(const PackedItems& packed, size_t axis) {
  return packed.elements.builder().compute(
      {packed.length}, [&](const Index& i) { return extent_of_item(packed, i[0], axis); });
}

// Requires that the items agree on each axis but `free`.
Pattern agreed_pattern(const PackedItems& packed, std::optional<size_t> free = {}) {
  Pattern pattern = packed.pattern;
  for (size_t axis = 0; axis < pattern.size(); ++axis) {
    if (pattern[axis] || axis == free) continue;
    const Tensor extents = extents_of_items(packed, axis);
    const Expr least = read_reduced(extents, ir::Combiner::kMin);
    pattern[axis] = read_reduced(extents, ir::Combiner::kMax);
    extents.builder().require(less_equal(pattern[axis], least),
                              "cannot join items whose axis {} has extents from {} to {}",
                              {axis, least, pattern[axis]});
  }
  return pattern;
}

// Pieces of these sizes, laid end to end.
struct Pieces {
  Pieces(const Tensor& piece_sizes, const Expr& total)
      : sizes(piece_sizes), ends(scan(sizes, 0, std::plus<Expr>())), owners(find_owners(total)) {}

  Expr start(const Expr& piece) const { return ends({piece}) - sizes({piece}); }

  Tensor find_owners(const Expr& total) const {
    const auto mark = [&](const Index& n, const Index&) {
      return Write{{start(n[0])}, n[0], less(0, sizes(n))};
    };
    const Tensor marks = update(full(sizes.builder(), {total}, 0), sizes.shape(), {}, mark);
    return scan(marks, 0, [](const Expr& a, const Expr& b) { return max(a, b); });
  }

  Tensor sizes;
  Tensor ends;
  Tensor owners;  // For each position, the piece that has it.
};

}  // namespace

Pattern common_pattern(Exprs a, Exprs b) {
  check_item_ranks(a.size(), b.size());
  Pattern pattern(a.size());
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == b[axis]) pattern[axis] = a[axis];
  }
  return pattern;
}

Tensor item_along(const Tensor& x, int axis, const Expr& position) {
  return x.builder().compute(without(x.shape(), axis),
                             [&](const Index& i) { return x(with_new(i, axis, position)); });
}

Sequence::Sequence(Builder& builder, ElementType element, std::vector<Tensor> items)
    : builder_(&builder), element_(element), items_(std::move(items)) {
  for (const Tensor& item : *items_) {
    if (item.element() == element) continue;
    reject("a sequence of {} cannot hold {}", name_of(element), name_of(item.element()));
  }
}

Sequence::Sequence(PackedItems packed)
    : builder_(&packed.elements.builder()),
      element_(packed.elements.element()),
      packed_(std::move(packed)) {}

Sequence Sequence::unbind(const Tensor& x, int64_t axis, bool keep_axis) {
  const int along = x.axis(axis);
  const Expr& length = x.extent(along);
  const Tensor elements = flattened(move_axis_first(x, along));
  Pattern pattern = with(x.shape(), along, 1);
  if (!keep_axis) pattern.erase(pattern.begin() + along);
  Sequence sequence(PackedItems{elements, length, elements.extent(0), pattern});
  if (const int64_t count = length.as_integer().value_or(INT64_MAX); count <= kMostListedItems) {
    std::vector<Tensor>& items = sequence.items_.emplace();
    for (int64_t n = 0; n < count; ++n) {
      items.push_back(keep_axis ? narrow(x, along, n, 1) : item_along(x, along, n));
    }
  }
  return sequence;
}

Sequence Sequence::split(const Tensor& x, int64_t axis, const Tensor& sizes) {
  Builder& builder = x.builder();
  const int along = x.axis(axis);
  const Tensor wide = cast(ElementType::kI64, sizes);
  const Expr least = read_reduced(wide, ir::Combiner::kMin, kAnyInteger);
  const Expr most = read_reduced(wide, ir::Combiner::kMax, kAnyInteger);
  const Expr total = read_reduced(wide, ir::Combiner::kSum, kAnyInteger);
  builder.require(less_equal(0, least) & less_equal(most, total) & equal(total, x.extent(along)),
                  "cannot split axis {} of {} into sizes that add up to {}, the least being {}",
                  {axis, x.shape(), total, least});
  // The use of `total` keeps this work behind the check.
  const Pieces pieces(wide, clamp(total, 0, x.extent(along)));
  const Expr across = ir::element_count(with(x.shape(), along, 1));
  const auto shape_of = [&](const Expr& piece) { return with(x.shape(), along, wide({piece})); };
  const auto place = [&](const Index& i, const Index&) {
    const Expr piece = pieces.owners({i[along]});
    const Expr start = pieces.start(piece);
    const Expr within = ir::flatten_index(shape_of(piece), with(i, along, i[along] - start));
    return Write{{start * across + within}, x(i)};
  };
  const Expr used = ir::element_count(x.shape());
  const Tensor elements =
      update(full(builder, {max(used, 1)}, ir::number(x.element(), 0)), x.shape(), {}, place);
  const Tensor table = builder.compute({wide.extent(0), x.rank() + 1}, [&](const Index& i) {
    return entry_for(pieces.start(i[0]) * across, shape_of(i[0]), i[1]);
  });
  return Sequence(PackedItems{elements, wide.extent(0), used, with(x.shape(), along, {}), table});
}

std::optional<Pattern> Sequence::pattern() const {
  if (packed_) return packed_->pattern;
  std::optional<Pattern> pattern;
  for (const Tensor& item : *items_) {
    pattern = common_pattern(pattern.value_or(item.shape()), item.shape());
  }
  return pattern;
}

bool Sequence::needs_table() const {
  return packed_ ? packed_->table.has_value() : !is_uniform(pattern().value_or(Pattern()));
}

PackedItems Sequence::pack(const Pattern& pattern, bool with_table) const {
  with_table |= !is_uniform(pattern);
  if (packed_) {
    PackedItems packed = *packed_;
    if (with_table) packed.table = table_of(packed);
    packed.pattern = pattern;
    return packed;
  }
  std::vector<Tensor> parts;
  std::vector<Expr> rows;
  Expr used = 0;
  for (const Tensor& item : *items_) {
    parts.push_back(flattened(item));
    rows = join(rows, {{used}}, item.shape());
    used = used + parts.back().extent(0);
  }
  // No buffer is ever provably empty, so that loads from them are never provably out of bounds.
  if (used == 0) parts = {full(*builder_, {1}, ir::number(element_, 0))};
  if (rows.empty()) rows.assign(pattern.size() + 1, 0);
  PackedItems packed = {compose::concatenate(parts, 0), length(), used, pattern};
  if (with_table) {
    packed.table = reshape(vector_of(*builder_, ElementType::kI64, rows), {-1, pattern.size() + 1});
  }
  return packed;
}

PackedItems Sequence::pack() const {
  const std::optional<Pattern> common = pattern();
  if (!common) reject("the sequence is empty");
  return pack(*common, false);
}

Expr Sequence::checked_position(const Expr& position, const Expr& end) const {
  builder_->require(less_equal(-length(), position) & less(position, end),
                    "position {} is out of range for a sequence of length {}",
                    {position, length()});
  return wrap_negative(position, length());
}

Tensor Sequence::at(const Expr& position) const {
  const Expr item = checked_position(position, length());
  if (items_ && item.as_integer()) return (*items_)[*item.as_integer()];
  const PackedItems packed = pack();
  Shape shape = packed.pattern;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis]) shape[axis] = builder_->read(extent_of_item(packed, item, axis), kAnyExtent);
  }
  return builder_->compute(shape,
                           [&](const Index& i) { return element_of_item(packed, item, shape, i); });
}

Sequence Sequence::insert(const Tensor& item, const Expr& position) const {
  Sequence alone(*builder_, element_, {item});
  const bool appends = position == length();
  const Expr place = appends ? position : checked_position(position, length() + 1);
  if (length() == 0) return alone;
  if (items_ && place.as_integer()) {
    std::vector<Tensor> items = *items_;
    items.insert(items.begin() + *place.as_integer(), item);
    return {*builder_, element_, std::move(items)};
  }
  PackedItems packed = pack(common_pattern(*pattern(), item.shape()), !appends);
  const Expr offset = packed.used;
  const Tensor added = flattened(item);
  packed.length = packed.length + 1;
  packed.used = offset + added.extent(0);
  const Tensor elements = with_room_for(packed.elements, packed.used);
  if (packed.table) {
    const Tensor table = appends ? with_room_for(*packed.table, packed.length) : *packed.table;
    const auto append = [&](const Index& i, const Index&) {
      return Write{{place, i[0]}, entry_for(offset, item.shape(), i[0])};
    };
    const auto shifted = [&](const Index& i) {
      return if_else(equal(i[0], place), entry_for(offset, item.shape(), i[1]),
                     table({select(less(place, i[0]), i[0] - 1, i[0]), i[1]}));
    };
    packed.table = appends ? update(table, {table.extent(1)}, {}, append)
                           : builder_->compute({packed.length, table.extent(1)}, shifted);
  }
  packed.elements = update_slice(elements, added, {{offset}});
  return Sequence(std::move(packed));
}

Sequence Sequence::erase(const Expr& position) const {
  const Expr place = checked_position(position, length());
  if (items_ && place.as_integer()) {
    std::vector<Tensor> items = *items_;
    items.erase(items.begin() + *place.as_integer());
    return {*builder_, element_, std::move(items)};
  }
  PackedItems packed = pack();
  if (place != length() - 1) {
    const Tensor table = table_of(packed);
    packed.table = builder_->compute({max(length(), 1), table.extent(1)}, [&](const Index& i) {
      return table({min(select(less(i[0], place), i[0], i[0] + 1), length() - 1), i[1]});
    });
  }
  packed.length = max(length() - 1, 0);
  if (!packed.table) packed.used = offset_of_item(packed, packed.length);
  return Sequence(std::move(packed));
}

Tensor Sequence::concatenate(int64_t axis) const {
  if (items_ && !items_->empty()) return compose::concatenate(*items_, axis);
  const PackedItems packed = pack();
  const int along = axis_within(axis, static_cast<int>(packed.pattern.size()));
  const Pattern shape = agreed_pattern(packed, along);
  if (const Expr& size = shape[along]) {
    return builder_->compute(with(shape, along, size * length()), [&](const Index& i) {
      const Expr divisor = size == 0 ? 1 : size;
      return element_of_item(packed, floor_div(i[along], divisor), shape,
                             with(i, along, mod(i[along], divisor)));
    });
  }
  const Tensor sizes = extents_of_items(packed, along);
  const Expr total = read_reduced(sizes, ir::Combiner::kSum);
  const Pieces pieces(sizes, total);
  return builder_->compute(with(shape, along, total), [&](const Index& i) {
    const Expr item = pieces.owners({i[along]});
    return element_of_item(packed, item, with(shape, along, sizes({item})),
                           with(i, along, i[along] - pieces.start(item)));
  });
}

Tensor Sequence::stack(int64_t axis) const {
  if (items_ && !items_->empty()) {
    std::vector<Tensor> parts;
    for (const Tensor& item : *items_) parts.push_back(unsqueeze(item, {axis}));
    return compose::concatenate(parts, axis);
  }
  const PackedItems packed = pack();
  const int along = axis_within(axis, static_cast<int>(packed.pattern.size()) + 1);
  const Shape shape = agreed_pattern(packed);
  return builder_->compute(with_new(shape, along, length()), [&](const Index& i) {
    return element_of_item(packed, i[along], shape, without(i, along));
  });
}

}  // namespace plait::compiler::compose
