// Lists of tensors that share an element type. Their shapes may differ.
//
// While its length is known, a sequence is a plain list, and costs nothing at run time. Otherwise
// its items lie packed in one buffer, and must share a rank. Appending to that takes amortised time
// in the size of the item. Negative positions count from the end.
#pragma once

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// A shape with no expression for each extent that is not always the same.
using Pattern = std::vector<Expr>;

// What fits both, which have one rank.
Pattern common_pattern(Exprs a, Exprs b);

// The slice at one position of an axis, without that axis. The position must be in range.
Tensor item_along(const Tensor& x, int axis, const Expr& position);

struct PackedItems {
  // The items' elements, each in row-major order, and then room for more.
  Tensor elements;
  Expr length;
  Expr used;  // Of the elements.
  Pattern pattern;
  // A row for each item, with its offset and then its extents, and room for more. There need be
  // none if the items have one shape and lie in order.
  std::optional<Tensor> table;
};

class Sequence {
 public:
  Sequence(Builder& builder, ElementType element, std::vector<Tensor> items);
  explicit Sequence(PackedItems packed);

  // Each item is one position of the axis, which it keeps if `keep_axis`.
  static Sequence unbind(const Tensor& x, int64_t axis, bool keep_axis);
  // `sizes` is a vector of any length.
  static Sequence split(const Tensor& x, int64_t axis, const Tensor& sizes);

  ElementType element() const { return element_; }
  Expr length() const { return items_ ? Expr(items_->size()) : packed_->length; }
  // Nothing unless it is a plain list.
  const std::optional<std::vector<Tensor>>& items() const { return items_; }
  // What fits all items. Nothing for an empty list. Throws if their ranks differ.
  std::optional<Pattern> pattern() const;
  // Whether its packed form has a table.
  bool needs_table() const;
  // `pattern` must fit all items. There is a table if it needs one, or if `with_table`.
  PackedItems pack(const Pattern& pattern, bool with_table) const;

  Tensor at(const Expr& position) const;
  Sequence insert(const Tensor& item, const Expr& position) const;
  Sequence erase(const Expr& position) const;

  // These have 0 for an extent that an empty sequence leaves open. An empty list is an error.
  Tensor concatenate(int64_t axis) const;
  Tensor stack(int64_t axis) const;

 private:
  PackedItems pack() const;
  // Below `end`, which is the length or one more.
  Expr checked_position(const Expr& position, const Expr& end) const;

  Builder* builder_;
  ElementType element_;
  // One of these, or both.
  std::optional<std::vector<Tensor>> items_;
  std::optional<PackedItems> packed_;
};

}  // namespace plait::compiler::compose
