// A sort as rows of integer keys, which every device orders alike.
#pragma once

#include <vector>

#include "compiler/codegen/nest.h"

namespace plait::compiler {

// Both are i64. No two entries of a row are equal.
struct SortEntry {
  ir::Expr key;
  ir::Expr position;

  ir::Expr precedes(const SortEntry& other) const {
    return less(key, other.key) | (equal(key, other.key) & less(position, other.position));
  }
};

class SortRows {
 public:
  SortRows(const ir::Function& function, ir::ValueId value, const Addressing& addressing);

  // The variables of the leading axes. Those of extent 1 are left out.
  const std::vector<ir::Expr>& axes() const { return axes_; }
  // The number of keys in a row, and of positions in its result.
  const ir::Expr& length() const { return length_; }
  const ir::Expr& count() const { return count_; }

  // These are of the present row.
  ir::Expr key_at(const ir::Expr& position) const { return substitute(key_, last_, position); }
  ir::Expr result_at(const ir::Expr& rank) const { return substitute(result_, last_, rank); }

 private:
  int last_;
  std::vector<ir::Expr> axes_;
  ir::Expr length_;
  ir::Expr count_;
  ir::Expr key_;
  ir::Expr result_;
};

}  // namespace plait::compiler
