#include "compiler/import/compose/control.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "compiler/ir/control.h"
#include "compiler/ir/excerpt.h"
#include "compiler/ir/text.h"

namespace plait::compiler::compose {

// The ops that a builder gains while this lives, which end up in a function of their own.
class Block {
 public:
  explicit Block(Builder& builder)
      : builder_(builder),
        first_(builder.next_id()),
        origin_(builder.origin()),
        outer_symbols_(builder.symbol_count()) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { discard(); }

  // Leaves the block's ops where they are.
  void keep() { discarded_ = true; }

  // Takes the block's ops out of the builder's function. Its own inputs are `given`.
  void close(const Values& results, const Values& given = {}) {
    builder_.set_origin(origin_);
    const std::vector<ir::Op>& ops = builder_.function_.ops;
    std::vector<ir::ValueId> pending = interface_of(results).tensors;
    for (ir::ValueId value = first_; value < std::ssize(ops); ++value) {
      if (is_kept(ops[value])) pending.push_back(value);
    }
    take(std::move(pending));
    excerpt_.results = interface_of(results);
    given_ = interface_of(given);
    renumber(excerpt_.results);
    renumber(given_);
    discard();
  }

  // Whether a dimension means the same outside.
  bool is_outer(const Expr& dimension) const {
    return builder_.is_within_first_symbols(dimension, outer_symbols_);
  }

  // In terms of the builder's function.
  ir::Interface captures() const {
    ir::Interface captured = excerpt_.captures(copy_, given_);
    std::erase_if(captured.dimensions, [&](const Expr& symbol) { return !is_outer(symbol); });
    for (ir::ValueId& tensor : captured.tensors) tensor = originals_[tensor];
    return captured;
  }

  // Adds the function, which takes what it was given and then `captured`, and returns its name.
  std::string define(std::string_view role, ir::Interface captured) {
    for (const ir::ValueId tensor : captured.tensors) {
      if (!copies_.contains(tensor)) copy(tensor, stand_in_for(tensor));
    }
    renumber(captured);
    ir::Interface arguments = given_;
    arguments.merge(captured);
    std::string name =
        fmt::format("{}.{}{}", builder_.function_.name, role, builder_.blocks_.size());
    builder_.blocks_.push_back(excerpt_.extract(copy_, name, arguments));
    return name;
  }

  // Passes `passed` and then `captured`.
  static Values call(Builder& builder, ir::Op op, Values passed, const ir::Interface& captured,
                     std::span<const ir::TensorType> results) {
    std::ranges::copy(captured.dimensions, std::back_inserter(passed.dimensions));
    for (const ir::ValueId tensor : captured.tensors) {
      passed.tensors.emplace_back(builder, tensor, builder.function_.ops[tensor].type);
    }
    std::vector<Expr> dimensions = op.defines;
    return {std::move(dimensions), builder.add_call(std::move(op), passed, results)};
  }

 private:
  // Whether a function keeps it even if nothing uses it.
  static bool is_kept(const ir::Op& op) {
    return op.is_control() || op.kind == ir::OpKind::kRequire || op.kind == ir::OpKind::kInput;
  }

  // Leaves dead ops in their place, since tensors and caches hold the ids of those that follow.
  void discard() {
    if (std::exchange(discarded_, true)) return;
    for (ir::Op& op : std::span(builder_.function_.ops).subspan(first_)) {
      if (is_kept(op)) op = {.kind = ir::OpKind::kParameter};
    }
  }

  static ir::Interface interface_of(const Values& values) {
    ir::Interface interface = {values.dimensions};
    for (const Tensor& tensor : values.tensors) interface.tensors.push_back(tensor.id());
    return interface;
  }

  // Whether it is repeated inside, and not captured.
  bool is_fixed(ir::ValueId root) {
    const std::vector<ir::Op>& ops = builder_.function_.ops;
    for (auto value = static_cast<ir::ValueId>(builder_.fixed_.size()); value <= root; ++value) {
      builder_.fixed_.push_back(ir::is_made_of_constants(ops[value], builder_.fixed_));
    }
    return builder_.fixed_[root];
  }

  ir::Op stand_in_for(ir::ValueId value) const {
    const ir::Op& op = builder_.function_.ops[value];
    return {.kind = ir::OpKind::kInput, .name = op.name, .type = op.type};
  }

  void copy(ir::ValueId value, ir::Op op) {
    op.renumber([&](ir::ValueId operand) { return copies_.at(operand); });
    const bool is_input = op.kind == ir::OpKind::kInput;
    copies_[value] = copy_.add(std::move(op));
    originals_.push_back(value);
    if (!is_input) excerpt_.ops.push_back(copies_[value]);
  }

  // Copies `pending`, and what they need of the block.
  void take(std::vector<ir::ValueId> pending) {
    const std::vector<ir::Op>& ops = builder_.function_.ops;
    const auto is_inner = [&](ir::ValueId value) { return value >= first_ || is_fixed(value); };
    std::set<ir::ValueId> needed;
    while (!pending.empty()) {
      const ir::ValueId value = pending.back();
      pending.pop_back();
      if (needed.insert(value).second && is_inner(value)) {
        std::ranges::copy(ops[value].operands(), std::back_inserter(pending));
      }
    }
    for (const ir::ValueId value : needed) {
      copy(value, is_inner(value) ? ops[value] : stand_in_for(value));
    }
  }

  void renumber(ir::Interface& interface) const {
    for (ir::ValueId& tensor : interface.tensors) tensor = copies_.at(tensor);
  }

  Builder& builder_;
  const ir::ValueId first_;
  const Origin origin_;
  const size_t outer_symbols_;
  bool discarded_ = false;

  // The block's ops, with an input for each value from outside.
  ir::Function copy_;
  std::map<ir::ValueId, ir::ValueId> copies_;
  std::vector<ir::ValueId> originals_;
  ir::Excerpt excerpt_;
  ir::Interface given_;
};

namespace {

ir::TensorType type_of(const Tensor& tensor) { return {tensor.element(), tensor.shape()}; }

void check_alike(const Values& a, const Values& b, std::string_view what) {
  if (a.tensors.size() != b.tensors.size() || a.dimensions.size() != b.dimensions.size()) {
    reject("{} differ in number: {} and {} values", what, a.tensors.size() + a.dimensions.size(),
           b.tensors.size() + b.dimensions.size());
  }
  for (size_t n = 0; n < a.tensors.size(); ++n) {
    const Tensor& x = a.tensors[n];
    const Tensor& y = b.tensors[n];
    if (x.element() == y.element() && x.rank() == y.rank()) continue;
    fail(ErrorCode::kUnsupported, "{} differ in element type or rank: value {} is {} and {}", what,
         n, ir::to_string(type_of(x)), ir::to_string(type_of(y)));
  }
}

// A symbol that can stand for either. It is never a constant.
Expr symbol_for(Builder& builder, const Expr& a, const Expr& b, ir::Interval limits) {
  const int64_t min =
      std::clamp(std::min(a.interval().min, b.interval().min), limits.min, limits.max - 1);
  const int64_t max = std::min(std::max(a.interval().max, b.interval().max), limits.max);
  return builder.new_symbol("either", {min, std::max(max, min + 1)},
                            std::max(typical_value(a), typical_value(b)));
}

// For each tensor of a loop, the axes whose extents change.
using Varying = std::vector<std::set<int>>;

std::vector<ir::TensorType> carried_types(Builder& builder, const Values& initial,
                                          const Varying& varying) {
  std::vector<ir::TensorType> types;
  for (const Tensor& tensor : initial.tensors) {
    const std::set<int>& axes = varying[types.size()];
    ir::TensorType& type = types.emplace_back(type_of(tensor));
    for (const int axis : axes) {
      type.shape[axis] =
          builder.new_symbol("carried", kAnyExtent,
                             std::max(typical_value(type.shape[axis]), ir::kDefaultTypicalExtent));
    }
  }
  return types;
}

std::vector<Expr> carried_dimensions(Builder& builder, size_t count,
                                     std::span<const ir::Interval> bounds) {
  std::vector<Expr> symbols;
  for (size_t n = 0; n < count; ++n) {
    const ir::Interval range = n < bounds.size() ? bounds[n] : kAnyInteger;
    symbols.push_back(builder.new_symbol("step", {range.min, std::max(range.max, range.min + 1)}));
  }
  return symbols;
}

// Whether it found any that were not known.
bool find_varying(const Values& before, const Values& after, Varying& varying) {
  bool found = false;
  for (size_t n = 0; n < varying.size(); ++n) {
    for (int axis = 0; axis < before.tensors[n].rank(); ++axis) {
      if (before.tensors[n].extent(axis) == after.tensors[n].extent(axis)) continue;
      found |= varying[n].insert(axis).second;
    }
  }
  return found;
}

}  // namespace

void all_or_nothing(Builder& builder, const std::function<void()>& build) {
  Block block(builder);
  build();
  block.keep();
}

Values branch(Builder& builder, const Expr& condition, const std::function<Values()>& then,
              const std::function<Values()>& otherwise) {
  if (condition.as_integer()) return is_true(condition) ? then() : otherwise();
  Block first(builder);
  const Values a = then();
  first.close(a);
  Block second(builder);
  const Values b = otherwise();
  second.close(b);
  check_alike(a, b, "the branches");

  // Extents that are equal to each other on both sides share a symbol.
  std::vector<std::array<Expr, 3>> merged;
  const auto merge = [&](const Expr& x, const Expr& y) {
    if (x == y) return x;
    for (const auto& [known_x, known_y, either] : merged) {
      if (known_x == x && known_y == y) return either;
    }
    merged.push_back({x, y, symbol_for(builder, x, y, {0, kAnyInteger.max})});
    return merged.back()[2];
  };
  std::vector<ir::TensorType> types;
  for (size_t n = 0; n < a.tensors.size(); ++n) {
    Shape& shape = types.emplace_back(type_of(a.tensors[n])).shape;
    std::ranges::transform(shape, b.tensors[n].shape(), shape.begin(), merge);
  }
  ir::Op op = {.body = condition};
  for (size_t n = 0; n < a.dimensions.size(); ++n) {
    op.defines.push_back(symbol_for(builder, a.dimensions[n], b.dimensions[n], {}));
  }
  ir::Interface captured = first.captures();
  captured.merge(second.captures());
  op.call = {ir::Call::Form::kBranch, first.define("then", captured),
             second.define("else", captured)};
  return Block::call(builder, std::move(op), {}, captured, types);
}

Values loop(Builder& builder, const Expr& enter, const Values& initial,
            const std::function<Trip(const Values&)>& body, std::span<const ir::Interval> bounds) {
  Varying varying(initial.tensors.size());
  while (true) {
    Block block(builder);
    Values current = {carried_dimensions(builder, initial.dimensions.size(), bounds)};
    for (ir::TensorType& type : carried_types(builder, initial, varying)) {
      current.tensors.push_back(builder.input("", std::move(type)));
    }
    auto [again, next] = body(current);
    check_alike(current, next, "what a loop starts with and what its body gives");
    if (find_varying(current, next, varying)) continue;
    next.dimensions.insert(next.dimensions.begin(), cast(ElementType::kI64, again));
    block.close(next, current);

    const ir::Interface captured = block.captures();
    ir::Op op = {.body = enter,
                 .call = {ir::Call::Form::kLoop, block.define("body", captured)},
                 .defines = carried_dimensions(builder, initial.dimensions.size(), bounds)};
    return Block::call(builder, std::move(op), initial, captured,
                       carried_types(builder, initial, varying));
  }
}

Values repeat(Builder& builder, const Expr& count, const Values& initial,
              const std::function<Values(const Expr& trip, const Values&)>& body) {
  Values counted = initial;
  counted.dimensions.insert(counted.dimensions.begin(), 0);
  const ir::Interval bounds[] = {
      {0, std::clamp<int64_t>(count.interval().max, 1, kAnyInteger.max)}};
  const auto counted_body = [&](Values current) -> Trip {
    const Expr trip = current.dimensions[0];
    current.dimensions.erase(current.dimensions.begin());
    Values next = body(trip, current);
    next.dimensions.insert(next.dimensions.begin(), trip + 1);
    return {less(trip + 1, count), std::move(next)};
  };
  Values last = loop(builder, less(0, count), counted, counted_body, bounds);
  last.dimensions.erase(last.dimensions.begin());
  return last;
}

}  // namespace plait::compiler::compose
