// Builds a function of the IR out of tensors. The other files of this folder compose NumPy-like
// operations on top of this, each from a few small ops, and know nothing of any file format.
//
// All of them throw an Error for operands that can never fit, and add a kRequire for those that fit
// only at some dimensions.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "compiler/import/compose/load_resolver.h"
#include "compiler/ir/program.h"

namespace plait::compiler::compose {

using ir::equal;
using ir::Expr;
using ir::Shape;

// A position in a tensor.
using Index = std::vector<Expr>;

class Builder;

// A value of a function that is being built. Valid while its builder lives.
class Tensor {
 public:
  Tensor(Builder& builder, ir::ValueId id, ir::TensorType type)
      : builder_(&builder), id_(id), type_(std::move(type)) {}

  Builder& builder() const { return *builder_; }
  ir::ValueId id() const { return id_; }
  ElementType element() const { return type_.element; }
  const Shape& shape() const { return type_.shape; }
  int rank() const { return type_.rank(); }

  // Checks an axis, and counts a negative one from the end.
  int axis(int64_t axis) const;
  const Expr& extent(int64_t axis) const { return type_.shape[this->axis(axis)]; }

  // A load.
  Expr operator()(Index index) const;
  // A load from a tensor that must have one element, at any rank.
  Expr item() const;

 private:
  Builder* builder_;
  ir::ValueId id_;
  ir::TensorType type_;
};

// Where in the source the ops that are being added come from.
struct Origin {
  std::string source;  // For Op::sources.
  std::string place;   // What messages at run time start with.
  std::optional<int> device;
};

// The bounds of a dimension that may be any integer. Sums of a few cannot overflow.
inline constexpr ir::Interval kAnyInteger = {-(int64_t{1} << 60), int64_t{1} << 60};
inline constexpr ir::Interval kAnyExtent = {0, ir::kDefaultMaxExtent};

// Of a tensor whose elements are taken one by one, as those of a shape are.
inline constexpr int64_t kMostKnownElements = 4096;

// What passes into or out of a function, a branch or the body of a loop. Dimensions are i64.
struct Values {
  std::vector<Expr> dimensions;
  std::vector<Tensor> tensors;
};

class Builder {
 public:
  explicit Builder(std::string name, ir::Linkage linkage = ir::Linkage::kExported);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  const Origin& origin() const { return origin_; }
  void set_origin(Origin origin) { origin_ = std::move(origin); }
  // The id that the next op will have.
  ir::ValueId next_id() const { return static_cast<ir::ValueId>(function_.ops.size()); }
  // Has no effect on a tensor that has a name.
  void name(const Tensor& tensor, std::string_view name);

  // A symbol whose name starts with `hint`, and is new in this function. Something must define it.
  // Every symbol comes from here, unless it is the extent of an input.
  Expr new_symbol(std::string_view hint, ir::Interval bounds = kAnyExtent,
                  int64_t typical = ir::kDefaultTypicalExtent);
  size_t symbol_count() const { return symbol_names_.size(); }
  // Whether a dimension could have been made when there were `count` symbols.
  bool is_within_first_symbols(const Expr& dimension, size_t count) const;
  // Makes a new symbol the next dimension that callers pass to a private function.
  void add_argument(const Expr& symbol) { function_.arguments.push_back(symbol); }

  // Any op. It gets the origin's source and device.
  Tensor add(ir::Op op);
  Tensor input(std::string name, ir::TensorType type);
  Tensor constant(ir::TensorType type, ir::Data data);
  Tensor compute(Shape shape, const std::function<Expr(const Index&)>& element);
  // Combines `term` over `extents`, and passes the result through `finish` if there is one.
  Tensor reduce(Shape shape, ir::Combiner combiner, Shape extents,
                const std::function<Expr(const Index& outer, const Index& inner)>& term,
                const std::function<Expr(const Expr&)>& finish = nullptr);

  // States a condition on dimensions, or one that must be read(). Each {} of the message takes the
  // next detail. Throws kFailedCheck if it can never hold.
  using Detail = std::variant<Expr, Shape>;
  void require(const Expr& condition, std::string_view message,
               std::initializer_list<Detail> details = {});
  // Fails each call in which a condition on dimensions holds, even if that is every call that gets
  // here. The message is complete: it has no slots, and gains no place.
  void rule_out(const Expr& condition, std::string_view message);
  // `value` where a condition on elements holds. Elsewhere the call fails.
  Expr checked(const Expr& condition, const Expr& value, std::string_view message) const;

  // The elements of a small tensor as dimensions of its own type, in row-major order. Nothing, if
  // they depend on the elements of an input or would take long to work out.
  std::optional<std::vector<Expr>> known_elements(const Tensor& tensor);

  // An expression without variables, with those of its loads replaced that can be worked out.
  Expr resolve_loads(const Expr& value);

  // An expression without variables, of any type, as an i64 dimension; floats are truncated. Where
  // that cannot be worked out from other dimensions, the host waits for it and reads it at run
  // time, saturated to `bounds`.
  Expr read(const Expr& value, ir::Interval bounds = kAnyInteger,
            int64_t typical = ir::kDefaultTypicalExtent);

  // Calls a function of the program. What it returns defines `dimensions`, which are new symbols,
  // and the extents of `results` that are new symbols. The other extents are checked.
  std::vector<Tensor> call(std::string callee, const Values& arguments,
                           std::vector<Expr> dimensions, std::span<const ir::TensorType> results);

  // These use one of Program::globals. The extents of `type` are as those of a call's results.
  Tensor load(std::string global, const ir::TensorType& type);
  void store(std::string global, const Tensor& tensor);

  void add_output(std::string name, const Tensor& tensor);
  void return_dimension(const Expr& dimension) {
    function_.returned_dimensions.push_back(dimension);
  }
  // Appends the function, without the ops that nothing needs, and then its branches and loop
  // bodies.
  void finish(ir::Program& program);

 private:
  friend class Block;

  std::vector<Tensor> add_call(ir::Op call, const Values& arguments,
                               std::span<const ir::TensorType> results);
  void add_requirement(const Expr& condition, std::string message, std::vector<Expr> details);
  Expr hoist_checks(const Expr& expr);
  std::string placed(std::string_view message) const;

  ir::Function function_;
  Origin origin_;
  LoadResolver resolver_;
  // Each with how many came before it.
  std::unordered_map<std::string, size_t> symbol_names_;
  // For the first ops, whether they are made of constants alone.
  std::vector<bool> fixed_;
  std::vector<ir::Function> blocks_;
  // By condition and by element, the ops that see to them. A block's are gone when it ends.
  ir::ExprMap<ir::ValueId> required_;
  ir::ExprMap<ir::ValueId> reads_;
};

// Checks an axis of a tensor of `rank`, and counts a negative one from the end.
int axis_within(int64_t axis, int rank);

// Shapes and indices are cut and joined often.
using Exprs = std::span<const Expr>;
inline Exprs before(Exprs list, size_t position) { return list.first(position); }
inline Exprs from(Exprs list, size_t position) { return list.subspan(position); }
std::vector<Expr> join(Exprs first, Exprs second, Exprs third = {});
// A copy in which an entry is replaced, inserted or left out.
std::vector<Expr> with(Exprs list, size_t position, const Expr& value);
std::vector<Expr> with_new(Exprs list, size_t position, const Expr& value);
std::vector<Expr> without(Exprs list, size_t position);

}  // namespace plait::compiler::compose
