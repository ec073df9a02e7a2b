// Turns the ops of one MLIR function into those of a builder. The other files of this folder give
// each dialect's ops their meaning.
//
// A scalar is an expression. An integer one becomes a dimension as soon as the host needs it: as an
// extent, as a position, or to cross control flow.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>
#include <variant>

#include "compiler/import/compose/builder.h"
#include "compiler/import/mlir/source.h"

namespace plait::compiler::mlir {

using compose::Exprs;
using compose::Index;
using compose::Tensor;
using ir::Expr;
using ir::Shape;

using Value = std::variant<Expr, Tensor>;
using Results = std::vector<Value>;
using ValueIds = std::span<const ValueId>;

class Translator {
 public:
  Translator(const Source& source, compose::Builder& builder, bool exported)
      : source(source), builder(builder), exported_(exported) {}

  const Value& value(ValueId id) const { return values_.at(id); }
  const Expr& scalar(ValueId id) const { return std::get<Expr>(value(id)); }
  const Tensor& tensor(ValueId id) const { return std::get<Tensor>(value(id)); }
  Results values(ValueIds ids) const;
  std::vector<Expr> scalars(ValueIds ids) const;
  void define(ValueId id, Value value);
  // Gives scalars that are defined other expressions of the same values.
  void replace_scalars(const std::map<ValueId, Expr>& scalars);

  // Translates a region, and gives the operands of its terminator.
  Results run(const Region& region, const Results& arguments = {});
  // Makes ops come from `op` while `work` runs, and errors name it.
  void within(const Operation& op, const std::function<void()>& work);

  // What a region of scalar ops gives at one point of a kernel.
  struct Element {
    std::vector<Expr> yielded;
    // An i1 that is true, unless it fails the call.
    Expr assertions;

    Expr guard(const Expr& value) const;
    Expr operator[](size_t n) const { return guard(yielded[n]); }
  };
  Element evaluate(const Region& region, Exprs arguments, Index point = {});
  bool is_in_kernel() const { return kernel_.has_value(); }
  void refuse_in_kernel() const;
  const Index& point() const { return kernel_->point; }
  // Within a kernel: makes it evaluate an i1 that may fail the call.
  void add_assertion(const Expr& assertion);

  // An integer scalar as an i64 that the host holds.
  Expr dimension(const Expr& scalar);
  // The same, required to be a valid extent.
  Expr extent(const Expr& scalar);
  // `value` if `condition` holds. Otherwise the call fails: before any tensor work, where it can.
  Expr checked(const Expr& condition, const Expr& value, std::string_view message);
  // Requires two shapes to be equal, and gives the simpler form of each extent.
  Shape agree(const Shape& a, const Shape& b);
  // A list in which each kDynamic takes the first of `operands`, and removes it. All are
  // dimensions.
  std::vector<Expr> mixed(std::span<const int64_t> list, ValueIds& operands);
  // The same, of extents.
  Shape shape(std::span<const int64_t> list, ValueIds& operands);
  std::vector<Expr> apply(const AffineMap& map, Exprs operands);

  Value constant(const Type& type, const Attribute& elements);
  // A scalar becomes a tensor of rank 0.
  Tensor as_tensor(const Value& value);
  // A copy on `device`, if there is one.
  Value pinned(const Value& value, std::optional<int> device);

  const Source& source;
  compose::Builder& builder;
  // The functions and the mutable globals that its ops name.
  std::vector<const Operation*> used;
  // The op that defines each `!shard.sharding`.
  std::unordered_map<ValueId, const Operation*> shardings;

 private:
  struct Kernel {
    Index point;
    Expr assertions = ir::boolean(true);
  };

  void translate(const Operation& op);
  void translate_if_reached(const Operation& op);
  Expr apply(const AffineExpr& expr, Exprs operands);

  const bool exported_;
  std::unordered_map<ValueId, Value> values_;
  std::optional<Kernel> kernel_;
  // Those translated so far for the outermost kernel.
  int64_t kernel_ops_ = 0;
  int depth_ = 0;
};

// Whether a scalar of this type passes into branches, loops and private functions as a dimension.
bool is_host_type(ElementType type);
ir::Interval range_of(ElementType type);

using Rule = std::function<Results(Translator&, const Operation&)>;
using Rules = std::unordered_map<std::string, Rule>;

void add_arith_rules(Rules& rules);
void add_math_rules(Rules& rules);
void add_tensor_rules(Rules& rules);
void add_linalg_rules(Rules& rules);
void add_control_rules(Rules& rules);
void add_function_rules(Rules& rules);
void add_shard_rules(Rules& rules);

// Any op that has indexing maps.
Results translate_structured(Translator& t, const Operation& op);
// For tensor.insert_slice and tensor.parallel_insert_slice.
Tensor insert_slice(Translator& t, const Operation& op, const Tensor& destination);

}  // namespace plait::compiler::mlir
