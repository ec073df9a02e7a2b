// Adds the nodes of a graph, or of one call of a function, to the function being built, and knows
// the values by their names.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/error.h"
#include "compiler/import/onnx/node.h"
#include "compiler/import/onnx/weights.h"

namespace plait::compiler::onnx {

// What all the scopes of one import share.
struct Importer {
  explicit Importer(const Model& model) : model(model), builder("main"), weights(model, builder) {}

  const Model& model;
  compose::Builder builder;
  Weights weights;
  int64_t scopes = 0;

  // Lets the node that is being added choose between two ways, of which only later nodes can tell
  // the right one. True at first; if the graph then fails, it is tried again with false.
  bool guess();
  // By Origin::source, the nodes that have asked, in order, and those that get false.
  std::vector<std::string> guessers;
  std::set<std::string> second_guesses;
};

class Scope {
 public:
  // For the model's own graph.
  explicit Scope(Importer& importer) : importer_(importer), opsets_(importer.model.opsets) {}
  // For a graph in an attribute of the node that is being added. It sees the values of this one.
  Scope nested();

  Importer& importer() const { return importer_; }
  const Opsets& opsets() const { return opsets_; }

  // Throws if the name has a value already. Nothing stands for an input that a call left out.
  void define(std::string_view name, std::optional<Value> value);
  std::optional<Value> value_of(std::string_view name);
  // See Node::producer.
  std::optional<Node> producer_of(std::string_view name, std::string_view type);

  // Gives its outputs. Its inputs must be defined and its operators supported. Nodes may come in
  // any order, and calls of functions are inlined. An initializer becomes a constant when first
  // used.
  ValueList add_graph(const GraphProto& graph);

 private:
  // For a part of the node that `parent` is adding.
  Scope(const Scope& parent, const Opsets& opsets, Attributes attributes);

  // How adding a graph ended.
  struct Attempt {
    ValueList outputs;
    std::optional<Error> error;
    size_t progress = 0;
    std::vector<std::string> guessers;
  };

  // If `is_strict`, what follows from a guess must have the ranks that the graph declares.
  Attempt attempt(const GraphProto& graph, bool is_strict);
  compose::Origin origin_of(const NodeProto& node, size_t position) const;
  Attributes attributes_of(const NodeProto& node) const;
  void add_nodes(const std::vector<NodeProto>& nodes);
  void add_node(const NodeProto& node, const compose::Origin& origin);
  Operands call(const FunctionProto& function, const Operands& inputs);

  Importer& importer_;
  const Opsets& opsets_;
  std::unordered_map<std::string_view, std::optional<Value>> values_;
  std::unordered_map<std::string_view, const TensorProto*> initializers_;
  std::unordered_map<std::string_view, const NodeProto*> producers_;
  // Null unless this is a nested graph.
  Scope* outer_ = nullptr;

  // The node that this is a part of.
  compose::Origin owner_;
  // Those of the call that this is in.
  Attributes attributes_;
  int depth_ = 0;
  size_t nodes_added_ = 0;
};

}  // namespace plait::compiler::onnx
