// Operators on sequences and optionals. Any value that is not an optional counts as one that is
// present.
#include "base/error.h"
#include "compiler/import/compose/elementwise.h"
#include "compiler/import/compose/formulas.h"
#include "compiler/import/compose/views.h"
#include "compiler/import/onnx/operators.h"

namespace plait::compiler::onnx {
namespace {

using namespace compose;

// Splitting into more than this gives a packed sequence.
constexpr int64_t kMostListedParts = 256;

ValueList empty_sequence(const Node& node) {
  return {Sequence(node.builder(), node.element_type("dtype", ElementType::kF32), {})};
}

ValueList construct_sequence(const Node& node) {
  return {Sequence(node.builder(), node.input(0).element(), node.inputs())};
}

ValueList insert_into_sequence(const Node& node) {
  const Sequence& given = node.sequence(0);
  const Tensor& item = node.input(1);
  const Expr position = node.optional_input(2) ? node.dimension(2) : given.length();
  return {given.insert(item, position)};
}

ValueList erase_from_sequence(const Node& node) {
  return {node.sequence(0).erase(node.optional_input(1) ? node.dimension(1) : -1)};
}

Tensor join_sequence(const Node& node) {
  const Sequence& sequence = node.sequence(0);
  node.builder().require(less(0, sequence.length()), "the sequence is empty");
  const int64_t axis = node.integer("axis");
  return node.flag("new_axis") ? sequence.stack(axis) : sequence.concatenate(axis);
}

ValueList split_to_sequence(const Node& node) {
  Builder& builder = node.builder();
  const Tensor& x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  if (!node.optional_input(1)) return {Sequence::unbind(x, axis, node.flag("keepdims", true))};

  Tensor sizes = node.input(1);
  if (sizes.rank() > 1) reject("the sizes have rank {}", sizes.rank());
  if (sizes.rank() == 0) {
    const Expr given = node.dimension(1);
    // The standard ignores keepdims here. ONNX Runtime does not, and PyTorch's unbind needs it.
    if (given == 1) return {Sequence::unbind(x, axis, node.flag("keepdims", true))};
    builder.require(less(0, given), "cannot split into parts of size {}", {given});
    const Expr size = max(given, 1);
    sizes = builder.compute({ceil_div(x.extent(axis), size)}, [&](const Index& i) {
      return min(size, x.extent(axis) - i[0] * size);
    });
  }
  const int64_t count = sizes.extent(0).as_integer().value_or(INT64_MAX);
  if (count > kMostListedParts) return {Sequence::split(x, axis, sizes)};
  Shape extents;
  for (int64_t n = 0; n < count; ++n) {
    const Expr size = builder.read(sizes({n}));
    builder.require(less_equal(0, size), "cannot split off a part of size {}", {size});
    builder.require(less_equal(size, x.extent(axis)), "cannot split {} off axis {} of {}",
                    {size, axis, x.shape()});
    extents.push_back(size.as_integer() ? size : clamp(size, 0, x.extent(axis).interval().max));
  }
  return {Sequence(builder, x.element(), split(x, axis, extents))};
}

// Nothing, if the node has no input.
Value optional_operand(const Node& node) { return node.has_input(0) ? node.value(0) : Value(); }

ValueList optional_element(const Node& node) {
  Value value = node.value(0);
  node.builder().require(value.present, "the optional is empty");
  value.present = ir::boolean(true);
  return {value};
}

constexpr Operator kContainerOperators[] = {
    {"Identity", 1, [](const Node& n) { return ValueList{n.value(0)}; }},
    {"SequenceEmpty", 11, empty_sequence},
    {"SequenceConstruct", 11, construct_sequence},
    {"SequenceInsert", 11, insert_into_sequence},
    {"SequenceErase", 11, erase_from_sequence},
    {"SequenceAt", 11, [](const Node& n) { return n.sequence(0).at(n.dimension(1)); }},
    {"SequenceLength", 11,
     [](const Node& n) { return full(n.builder(), {}, n.sequence(0).length()); }},
    {"ConcatFromSequence", 11, join_sequence},
    {"SplitToSequence", 11, split_to_sequence},
    {"Optional", 15, [](const Node& n) { return ValueList{optional_operand(n)}; }},
    {"OptionalHasElement", 15,
     [](const Node& n) { return full(n.builder(), {}, optional_operand(n).present); }},
    {"OptionalGetElement", 15, optional_element},
};

}  // namespace

std::span<const Operator> container_operators() { return kContainerOperators; }

}  // namespace plait::compiler::onnx
