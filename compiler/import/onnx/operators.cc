#include "compiler/import/onnx/operators.h"

#include "compiler/import/compose/elementwise.h"

namespace plait::compiler::onnx {
namespace {

Tensor map_in_working_type(const Tensor& x, const std::function<Expr(const Expr&)>& formula) {
  const ElementType wide = compose::working_type(x.element());
  return map(x, [&](const Expr& element) {
    const Expr result = formula(cast(wide, element));
    return result.type() == wide ? cast(x.element(), result) : result;
  });
}

struct Application {
  const Node& node;

  ValueList operator()(Tensor (*definition)(const Node&)) const { return {definition(node)}; }
  ValueList operator()(ValueList (*definition)(const Node&)) const { return definition(node); }
  ValueList operator()(Results (*definition)(const Node&)) const {
    const Results results = definition(node);
    return {results.begin(), results.end()};
  }
  ValueList operator()(Expr (*formula)(const Expr&)) const {
    return {map_in_working_type(node.input(0), formula)};
  }
  ValueList operator()(Expr (*formula)(const Expr&, const Node&)) const {
    return {map_in_working_type(node.input(0), [&](const Expr& x) { return formula(x, node); })};
  }
  ValueList operator()(Expr (*formula)(const Expr&, const Expr&)) const {
    return {map(node.input(0), node.input(1), formula)};
  }
};

std::multimap<std::string_view, const Operator*> index_operators() {
  std::multimap<std::string_view, const Operator*> index;
  for (const std::span<const Operator> family :
       {container_operators(), control_flow_operators(), recurrent_operators(), random_operators(),
        math_operators(), shape_operators(), indexing_operators(), reduction_operators(),
        normalisation_operators(), linear_operators(), image_operators(), detection_operators(),
        signal_operators(), selection_operators(), packing_operators(),
        linear_attention_operators(), transformer_operators(), quantised_operators(),
        scattering_operators()}) {
    for (const Operator& row : family) index.emplace(row.name, &row);
  }
  return index;
}

}  // namespace

ValueList Operator::apply(const Node& node) const {
  ValueList results = std::visit(Application{node}, definition);
  node.check_inputs_used();
  node.check_attributes_used();
  return results;
}

const Operator* find_operator(std::string_view name, int64_t opset) {
  static const std::multimap<std::string_view, const Operator*> kIndex = index_operators();
  const Operator* best = nullptr;
  for (auto [entry, end] = kIndex.equal_range(name); entry != end; ++entry) {
    const Operator* row = entry->second;
    if (row->since <= opset && (!best || row->since > best->since)) best = row;
  }
  return opset <= kNewestOpset ? best : nullptr;
}

}  // namespace plait::compiler::onnx
