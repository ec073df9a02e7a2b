// What the definition of an operator sees of one node: its inputs as tensors, and its attributes.
// An accessor throws if what it is asked for is missing or of the wrong kind, unless it takes a
// fallback or gives an optional.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "compiler/import/compose/value.h"
#include "compiler/import/onnx/model.h"

namespace plait::compiler::onnx {

using compose::Expr;
using compose::Tensor;
using compose::Value;
using compose::ValueList;

class Scope;
struct Importer;

// Nothing stands for an optional one that is left out.
using Operands = std::vector<std::optional<Value>>;
using Attributes = std::map<std::string_view, const AttributeProto*>;

class Node {
 public:
  Node(Scope& scope, const NodeProto& proto, Operands inputs, Attributes attributes)
      : scope_(scope),
        proto_(proto),
        inputs_(std::move(inputs)),
        attributes_(std::move(attributes)) {}

  Importer& importer() const;
  compose::Builder& builder() const;
  int64_t opset() const;

  const Tensor& input(size_t position) const;
  // Null if it is left out.
  const Tensor* optional_input(size_t position) const;
  // At least one.
  std::vector<Tensor> inputs() const;
  // For inputs that need not be tensors. `values` gives all from `first` on.
  bool has_input(size_t position) const;
  const Value& value(size_t position) const;
  ValueList values(size_t first) const;
  const compose::Sequence& sequence(size_t position) const;
  // The node of the same graph that gives an input, if it is the built-in operator `type`.
  std::optional<Node> producer(size_t position, std::string_view type) const;
  // Throws if the node has an input after the last one that was asked for.
  void check_inputs_used() const;
  // Outside the default domain, throws if it has an attribute that was not asked for.
  void check_attributes_used() const;

  // Most lists have one entry or two for each axis. Work on a longer one may be quadratic.
  static constexpr int64_t kLongestList = 2 * ir::kMaxAxes;

  // The elements of a small input, as dimensions of its type. Where they depend on tensor data,
  // integers are read at run time, and floats stay loads: pass what comes of those to
  // Builder::read.
  std::vector<Expr> elements(size_t position, int64_t most = kLongestList) const;
  Expr element(size_t position) const;
  // The same, as i64.
  std::vector<Expr> dimensions(size_t position, int64_t most = kLongestList) const;
  Expr dimension(size_t position) const;
  // The same, for those that may not be negative.
  compose::Shape extents(size_t position) const;
  Expr extent(size_t position) const;

  // For a list that was the attribute `name` and became an input. Empty if the node has neither.
  std::vector<Expr> dimensions(size_t position, std::string_view name,
                               int64_t most = kLongestList) const;

  size_t output_count() const { return proto_.outputs.size(); }
  bool has_output(size_t position) const;

  bool has(std::string_view name) const;
  // For an attribute that cannot change the results.
  void allow(std::string_view name) const { has(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const;
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  std::string_view string(std::string_view name) const;
  ElementType element_type(std::string_view name, std::optional<ElementType> fallback = {}) const;
  Tensor tensor(std::string_view name) const;
  const GraphProto& graph(std::string_view name) const;
  // Adds the nodes of that graph, and gives its outputs.
  ValueList run_graph(std::string_view name, const ValueList& inputs) const;
  // Empty if the node lacks it.
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  Names strings(std::string_view name) const;
  // Integers or floats as a constant vector.
  Tensor list(std::string_view name, ElementType type) const;

  // Which of `spellings` a string is. The first is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> spellings) const;
  // The same, with what each one means.
  template <typename T>
  T choice(std::string_view name,
           std::initializer_list<std::pair<std::string_view, T>> meanings) const {
    Names spellings;
    for (const auto& meaning : meanings) spellings.push_back(meaning.first);
    return meanings.begin()[position_among(name, spellings)].second;
  }

 private:
  const AttributeProto& attribute(std::string_view name) const;
  size_t position_among(std::string_view name, const Names& spellings) const;
  std::string describe_input(size_t position) const;

  Scope& scope_;
  const NodeProto& proto_;
  Operands inputs_;
  Attributes attributes_;
  mutable size_t inputs_asked_for_ = 0;
  mutable std::set<std::string_view> attributes_asked_for_;
};

}  // namespace plait::compiler::onnx
