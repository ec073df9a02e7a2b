#include "compiler/import/onnx/node.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "compiler/import/compose/extents.h"
#include "compiler/import/onnx/census.h"
#include "compiler/import/onnx/scope.h"
#include "compiler/ir/text.h"

namespace plait::compiler::onnx {
namespace {

template <typename T>
T sole_value(const std::vector<T>& values, std::string_view name, std::string_view kind) {
  if (values.size() != 1) reject("attribute {} must be {}", quote(name), kind);
  return values.front();
}

}  // namespace

Importer& Node::importer() const { return scope_.importer(); }

compose::Builder& Node::builder() const { return scope_.importer().builder; }

int64_t Node::opset() const { return default_opset(scope_.opsets()); }

std::string Node::describe_input(size_t position) const {
  return fmt::format("input {} {}", position, quote(proto_.inputs[position]));
}

bool Node::has_input(size_t position) const {
  inputs_asked_for_ = std::max(inputs_asked_for_, position + 1);
  return position < inputs_.size() && inputs_[position];
}

const Value& Node::value(size_t position) const {
  if (!has_input(position)) reject("input {} is missing", position);
  return *inputs_[position];
}

ValueList Node::values(size_t first) const {
  ValueList all;
  for (size_t position = first; position < inputs_.size(); ++position) {
    all.push_back(value(position));
  }
  return all;
}

const compose::Sequence& Node::sequence(size_t position) const {
  const Value& given = value(position);
  return given.as_sequence(describe_input(position));
}

const Tensor& Node::input(size_t position) const {
  const Value& given = value(position);
  return given.is_tensor() ? *given.tensor : given.as_tensor(describe_input(position));
}

const Tensor* Node::optional_input(size_t position) const {
  return has_input(position) ? &input(position) : nullptr;
}

std::vector<Tensor> Node::inputs() const {
  std::vector<Tensor> all = {input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  return all;
}

std::optional<Node> Node::producer(size_t position, std::string_view type) const {
  return has_input(position) ? scope_.producer_of(proto_.inputs[position], type) : std::nullopt;
}

void Node::check_inputs_used() const {
  for (size_t position = inputs_asked_for_; position < inputs_.size(); ++position) {
    if (inputs_[position]) reject("{} is one too many", describe_input(position));
  }
}

void Node::check_attributes_used() const {
  if (proto_.domain.empty()) return;
  for (const auto& [name, value] : attributes_) {
    if (attributes_asked_for_.contains(name)) continue;
    fail(ErrorCode::kUnsupported, "attribute {} is not supported", quote(name));
  }
}

std::vector<Expr> Node::elements(size_t position, int64_t most) const {
  const Tensor& tensor = input(position);
  const Expr length = ir::element_count(tensor.shape());
  std::optional<int64_t> count = length.as_integer();
  if (count > most) {
    reject("{} has {} elements, and may have only {}", describe_input(position), *count, most);
  }
  if (auto known = builder().known_elements(tensor)) return std::move(*known);
  // A short list that is cut from another at run time is meant to be whole.
  if (const int64_t whole = length.interval().max; !count && whole <= ir::kMaxAxes) {
    builder().require(equal(length, whole), "input {} has {} elements, and must have {}",
                      {Expr(static_cast<int64_t>(position)), length, Expr(whole)});
    count = whole;
  }
  if (!count) {
    fail(ErrorCode::kUnsupported, "{} must have a static shape, not {}", describe_input(position),
         ir::to_string(tensor.shape()));
  }
  std::vector<Expr> all;
  for (int64_t n = 0; n < *count; ++n) {
    const Expr element = tensor(ir::unflatten_index(tensor.shape(), n));
    all.push_back(is_float(element.type()) ? builder().resolve_loads(element)
                                           : cast(element.type(), builder().read(element)));
  }
  return all;
}

Expr Node::element(size_t position) const {
  const std::vector<Expr> all = elements(position, 1);
  if (all.size() != 1) reject("{} has {} elements, not one", describe_input(position), all.size());
  return all.front();
}

std::vector<Expr> Node::dimensions(size_t position, int64_t most) const {
  std::vector<Expr> all = elements(position, most);
  for (Expr& value : all) value = builder().read(value);
  return all;
}

Expr Node::dimension(size_t position) const { return builder().read(element(position)); }

compose::Shape Node::extents(size_t position) const {
  return checked_shape(builder(), dimensions(position));
}

Expr Node::extent(size_t position) const {
  const Expr value = dimension(position);
  builder().require(less_equal(0, value), fmt::format("input {} is negative: {{}}", position),
                    {value});
  return checked_shape(builder(), {value})[0];
}

std::vector<Expr> Node::dimensions(size_t position, std::string_view name, int64_t most) const {
  if (optional_input(position)) return dimensions(position, most);
  const std::vector<int64_t> values = integers(name);
  return {values.begin(), values.end()};
}

bool Node::has_output(size_t position) const {
  return position < proto_.outputs.size() && !proto_.outputs[position].empty();
}

bool Node::has(std::string_view name) const {
  const auto found = attributes_.find(name);
  if (found != attributes_.end()) attributes_asked_for_.insert(found->first);
  return found != attributes_.end();
}

const AttributeProto& Node::attribute(std::string_view name) const {
  if (!has(name)) reject("attribute {} is missing", quote(name));
  return *attributes_.at(name);
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && !has(name)) return *fallback;
  return sole_value(attribute(name).integers, name, "an integer");
}

bool Node::flag(std::string_view name, bool fallback) const { return integer(name, fallback) != 0; }

double Node::real(std::string_view name, std::optional<double> fallback) const {
  if (fallback && !has(name)) return *fallback;
  return sole_value(attribute(name).reals, name, "a float");
}

std::string_view Node::string(std::string_view name) const {
  return sole_value(attribute(name).strings, name, "a string");
}

ElementType Node::element_type(std::string_view name, std::optional<ElementType> fallback) const {
  if (fallback && integer(name, 0) == 0) return *fallback;
  return element_type_of(integer(name));
}

Tensor Node::tensor(std::string_view name) const {
  const std::optional<TensorProto>& stored = attribute(name).tensor;
  if (!stored) reject("attribute {} must be a tensor", quote(name));
  return scope_.importer().weights.load(*stored);
}

const GraphProto& Node::graph(std::string_view name) const {
  const std::shared_ptr<const GraphProto>& stored = attribute(name).graph;
  if (!stored) reject("attribute {} must be a graph", quote(name));
  return *stored;
}

ValueList Node::run_graph(std::string_view name, const ValueList& inputs) const {
  const GraphProto& inner = graph(name);
  if (inner.inputs.size() != inputs.size()) {
    reject("its {} has {} inputs, not {}", name, inner.inputs.size(), inputs.size());
  }
  const compose::Origin origin = builder().origin();
  Scope scope = scope_.nested();
  for (size_t n = 0; n < inputs.size(); ++n) scope.define(inner.inputs[n].name, inputs[n]);
  ValueList outputs = scope.add_graph(inner);
  builder().set_origin(origin);
  return outputs;
}

Names Node::strings(std::string_view name) const {
  return has(name) ? attribute(name).strings : Names();
}

std::vector<int64_t> Node::integers(std::string_view name) const {
  if (!has(name)) return {};
  const AttributeProto& list = attribute(name);
  if (!list.reals.empty() || !list.strings.empty() || list.tensor) {
    reject("attribute {} must be integers", quote(name));
  }
  return list.integers;
}

std::vector<double> Node::reals(std::string_view name) const {
  return has(name) ? attribute(name).reals : std::vector<double>();
}

Tensor Node::list(std::string_view name, ElementType type) const {
  std::vector<std::byte> bytes;
  const auto append = [&](const Expr& value) {
    bytes.resize(bytes.size() + size_of(type));
    ir::store_scalar(type, &bytes[bytes.size() - size_of(type)], value.scalar());
  };
  if (is_float(type)) {
    for (const double value : reals(name)) append(ir::number(type, value));
  } else {
    for (const int64_t value : integers(name)) append(ir::integer(type, value));
  }
  const int64_t count = std::ssize(bytes) / size_of(type);
  return builder().constant({type, {count}}, ir::Data(std::move(bytes)));
}

size_t Node::position_among(std::string_view name, const Names& spellings) const {
  if (!has(name)) return 0;
  const auto found = std::ranges::find(spellings, string(name));
  if (found != spellings.end()) return found - spellings.begin();
  std::string listing;
  for (const std::string_view spelling : spellings) {
    listing += (listing.empty() ? "" : ", ") + quote(spelling);
  }
  reject("attribute {} is {}; expected one of {}", quote(name), quote(string(name)), listing);
}

size_t Node::choice(std::string_view name,
                    std::initializer_list<std::string_view> spellings) const {
  return position_among(name, spellings);
}

}  // namespace plait::compiler::onnx
