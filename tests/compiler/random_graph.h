// A function under construction, and the random operands that its ops can draw on.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "compiler/ir/program.h"
#include "tests/compiler/random.h"
#include "tests/compiler/random_program.h"

namespace plait::ir {

using Indices = std::vector<Expr>;
using IndexFunction = std::function<Expr(const Indices&)>;

// Thrown when an op does not suit its operand, or would be too large. What was added so far stays.
struct Unsuitable : std::exception {};

class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed);

  Random& random() { return random_; }
  // By value, because adding an op moves the others.
  TensorType type(ValueId value) const { return function_.ops[value].type; }
  Expr at(ValueId value, Indices indices) const {
    return function_.load(value, std::move(indices));
  }

  // Whether all implementations agree on it to the bit. Only such a value may be compared, rounded
  // or narrowed, since those would turn a small difference into a large one.
  bool is_exact(ValueId value) const { return exact_[value]; }

  Expr extent();
  Shape shape(int rank);
  ElementType element_type();
  // A symbol that is 1 in some calls and equals `other` in the rest, if `other` has such a twin.
  Expr twin_of(const Expr& other);

  // Any value, but most often a recent one.
  ValueId pick();
  // An old value, an input or a constant of this type. Floats are of about the size `scale`.
  ValueId operand(const TensorType& type, double scale = 1);
  // Integers in [-limit, limit).
  ValueId index_input(const TensorType& type, int64_t limit);

  ValueId compute(const Shape& shape, const IndexFunction& body);
  // `term` gets the op's own indices followed by the reduced ones.
  ValueId reduce(const Shape& shape, Combiner combiner, const Shape& extents,
                 const IndexFunction& term);

  struct Write {
    Indices index;
    Expr value;
    Expr condition = boolean(true);
  };
  // `write` gets the parallel indices followed by the serial ones.
  ValueId update(ValueId destination, const Shape& parallel, const Shape& serial,
                 const std::function<Write(const Indices&)>& write);
  // The last of the indices that `key` gets runs below `how.length`.
  ValueId sort(const Shape& shape, const Sort& how, const IndexFunction& key);

  RandomProgram finish() &&;

 private:
  void limit_size(const Shape& shape, double limit) const;
  ValueId add(Op op, bool exact);
  ValueId input(const TensorType& type, double scale);
  bool is_exact(const Expr& expr) const;
  Tensor fill(const TensorType& type, const std::map<std::string, int64_t>& extents, double scale);

  Random random_;
  // Large enough for several cache blocks and workgroups.
  bool is_large_;
  Function function_;
  std::vector<bool> exact_;
  std::map<ValueId, double> input_scales_;
  std::vector<Expr> symbols_;
  Expr twin_;
};

}  // namespace plait::ir
