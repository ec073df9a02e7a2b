#include "compiler/import/onnx/model.h"

#include <algorithm>
#include <bit>
#include <protozero/pbf_reader.hpp>
#include <unordered_set>

#include "base/error.h"
#include "base/limits.h"
#include "compiler/import/onnx/inlined_size.h"

namespace plait::compiler::onnx {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// Fields are told apart by number and wire type, so one of the wrong wire type is passed over.
constexpr uint32_t varint(uint32_t field) { return tag_and_type(field, pbf_wire_type::varint); }
constexpr uint32_t fixed32(uint32_t field) { return tag_and_type(field, pbf_wire_type::fixed32); }
constexpr uint32_t fixed64(uint32_t field) { return tag_and_type(field, pbf_wire_type::fixed64); }
constexpr uint32_t delimited(uint32_t field) {
  return tag_and_type(field, pbf_wire_type::length_delimited);
}

std::string_view read_view(pbf_reader& in) {
  const protozero::data_view view = in.get_view();
  return {view.data(), view.size()};
}

std::string_view read_domain(pbf_reader& in) {
  const std::string_view domain = read_view(in);
  return domain == "ai.onnx" ? "" : domain;
}

// One occurrence of a repeated field, packed or not.
template <typename Sink>
void read_integers(pbf_reader& in, Sink sink) {
  if (in.wire_type() == pbf_wire_type::varint) return sink(in.get_int64());
  for (const int64_t value : in.get_packed_int64()) sink(value);
}

void read_integer_list(pbf_reader& in, std::vector<int64_t>& list) {
  read_integers(in, [&](int64_t value) { list.push_back(value); });
}

void read_property(pbf_reader in, Properties& properties) {
  auto& [key, value] = properties.emplace_back();
  while (in.next()) {
    switch (in.tag_and_type()) {
      case delimited(1): key = read_view(in); break;
      case delimited(2): value = read_view(in); break;
      default: in.skip();
    }
  }
}

void read_opset(pbf_reader in, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case delimited(1): domain = read_domain(in); break;
      case varint(2): version = in.get_int64(); break;
      default: in.skip();
    }
  }
  opsets[domain] = version;
}

// The last occurrence of an integer field.
std::optional<int64_t> find_integer(pbf_reader in, uint32_t field) {
  std::optional<int64_t> value;
  while (in.next(field, pbf_wire_type::varint)) value = in.get_int64();
  return value;
}

// Elements stay in the file for as long as they are one run of plain bytes.
void append_elements(TensorProto& tensor, const void* data, size_t size) {
  const auto append = [&](const void* first, size_t count) {
    const auto* bytes = static_cast<const std::byte*>(first);
    tensor.decoded.insert(tensor.decoded.end(), bytes, bytes + count);
  };
  append(tensor.mapped.data(), tensor.mapped.size());
  tensor.mapped = {};
  append(data, size);
}

TensorProto read_tensor(pbf_reader in) {
  static_assert(std::endian::native == std::endian::little);
  TensorProto tensor;
  tensor.element_code = find_integer(in, 2).value_or(0);
  const std::optional<ElementType> element = element_type_from_code(tensor.element_code);
  const size_t size = element ? size_of(*element) : 0;
  const auto append = [&](uint64_t bits) { append_elements(tensor, &bits, size); };
  if (find_integer(in, 14) == 1) tensor.external.emplace();  // data_location
  while (in.next()) {
    switch (in.tag_and_type()) {
      case varint(1):
      case delimited(1): read_integer_list(in, tensor.dims); break;
      case delimited(8): tensor.name = read_view(in); break;
      case delimited(4):     // float_data
      case delimited(9):     // raw_data
      case delimited(10): {  // double_data
        const std::string_view run = read_view(in);
        if (tensor.mapped.empty() && tensor.decoded.empty()) {
          tensor.mapped = run;
        } else {
          append_elements(tensor, run.data(), run.size());
        }
        break;
      }
      case fixed32(4): append(in.get_fixed32()); break;
      case fixed64(10): append(in.get_fixed64()); break;
      case varint(5):  // int32_data, which holds all narrower types too
      case delimited(5):
      case varint(7):  // int64_data
      case delimited(7):
      case varint(11):  // uint64_data
      case delimited(11): read_integers(in, append); break;
      case delimited(13): {
        const pbf_reader entry = in.get_message();
        if (tensor.external) read_property(entry, *tensor.external);
        break;
      }
      default: in.skip();
    }
  }
  return tensor;
}

TensorProto read_sparse_tensor(pbf_reader in) {
  TensorProto values;
  TensorProto positions;
  std::vector<int64_t> dims;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case delimited(1): values = read_tensor(in.get_message()); break;
      case delimited(2): positions = read_tensor(in.get_message()); break;
      case varint(3):
      case delimited(3): read_integer_list(in, dims); break;
      default: in.skip();
    }
  }
  values.positions = std::make_shared<TensorProto>(std::move(positions));
  values.dense_dims = std::move(dims);
  return values;
}

GraphProto read_graph(pbf_reader in, int depth);

AttributeProto read_attribute(pbf_reader in, int depth) {
  // Writers that follow proto3 leave out a single value that is zero or empty.
  constexpr int64_t kFloat = 1, kInteger = 2, kString = 3;
  const std::optional<int64_t> type = find_integer(in, 20);
  AttributeProto attribute;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case delimited(1): attribute.name = read_view(in); break;
      case delimited(21): attribute.reference = read_view(in); break;
      case fixed32(2):
      case fixed32(7): attribute.reals.push_back(in.get_float()); break;
      case delimited(7):
        for (const float value : in.get_packed_float()) attribute.reals.push_back(value);
        break;
      case varint(3):
      case varint(8):
      case delimited(8): read_integer_list(in, attribute.integers); break;
      case delimited(4):
      case delimited(9): attribute.strings.push_back(read_view(in)); break;
      case delimited(5): attribute.tensor = read_tensor(in.get_message()); break;
      case delimited(22): attribute.tensor = read_sparse_tensor(in.get_message()); break;
      case delimited(6):
        attribute.graph = std::make_shared<GraphProto>(read_graph(in.get_message(), depth + 1));
        break;
      default: in.skip();
    }
  }
  if (type == kFloat) attribute.reals.resize(1);
  if (type == kInteger) attribute.integers.resize(1);
  if (type == kString) attribute.strings.resize(1);
  return attribute;
}

void add_captures(const GraphProto& graph, Names& captures) {
  std::unordered_set<std::string_view> known;
  for (const ValueInfoProto& input : graph.inputs) known.insert(input.name);
  for (const TensorProto& initializer : graph.initializers) known.insert(initializer.name);
  for (const NodeProto& node : graph.nodes) known.insert(node.outputs.begin(), node.outputs.end());
  const auto use = [&](std::string_view name) {
    if (known.insert(name).second) captures.push_back(name);
  };
  for (const NodeProto& node : graph.nodes) {
    std::ranges::for_each(node.inputs, use);
    std::ranges::for_each(node.captures, use);
  }
  for (const ValueInfoProto& output : graph.outputs) use(output.name);
}

ShardingSpecProto::Axis read_sharded_axis(pbf_reader in) {
  ShardingSpecProto::Axis axis = {find_integer(in, 1).value_or(0)};
  while (in.next(2, pbf_wire_type::length_delimited)) {
    const pbf_reader factor = in.get_message();
    axis.factors.push_back({find_integer(factor, 1), find_integer(factor, 3).value_or(0)});
  }
  return axis;
}

ShardingSpecProto read_sharding_spec(pbf_reader in) {
  ShardingSpecProto spec;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case delimited(1): spec.tensor = read_view(in); break;
      case varint(2):
      case delimited(2): read_integer_list(in, spec.devices); break;
      case delimited(3): {  // index_to_device_group_map
        pbf_reader entry = in.get_message();
        std::vector<int64_t>& group = spec.groups[find_integer(entry, 1).value_or(0)];
        while (entry.next(2)) {
          const bool is_integers =
              entry.tag_and_type() == varint(2) || entry.tag_and_type() == delimited(2);
          is_integers ? read_integer_list(entry, group) : entry.skip();
        }
        break;
      }
      case delimited(4): spec.axes.push_back(read_sharded_axis(in.get_message())); break;
      default: in.skip();
    }
  }
  return spec;
}

void read_device_configuration(pbf_reader in, NodeProto& node) {
  const std::optional<int64_t> stage = find_integer(in, 3);
  if (stage && !node.pipeline_stage) node.pipeline_stage = static_cast<int>(*stage);
  if (!node.sharding_specs.empty()) return;
  while (in.next(2, pbf_wire_type::length_delimited))
    node.sharding_specs.push_back(read_sharding_spec(in.get_message()));
}

NodeProto read_node(pbf_reader in, int depth) {
  NodeProto node;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case delimited(1): node.inputs.push_back(read_view(in)); break;
      case delimited(2): node.outputs.push_back(read_view(in)); break;
      case delimited(3): node.name = read_view(in); break;
      case delimited(4): node.op_type = read_view(in); break;
      case delimited(5): node.attributes.push_back(read_attribute(in.get_message(), depth)); break;
      case delimited(7): node.domain = read_domain(in); break;
      case delimited(8): node.overload = read_view(in); break;
      case delimited(10): read_device_configuration(in.get_message(), node); break;
      default: in.skip();
    }
  }
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) add_captures(*attribute.graph, node.captures);
  }
  return node;
}

void append_node(pbf_reader in, int depth, std::vector<NodeProto>& nodes) {
  if (std::ssize(nodes) == limits::kNodes) {
    fail(ErrorCode::kResourceExhausted, "a graph has more than the limit of {} nodes",
         limits::kNodes);
  }
  nodes.push_back(read_node(in, depth));
}

// The last occurrence of a field that is a message.
std::optional<pbf_reader> find_message(std::optional<pbf_reader> in, uint32_t field) {
  std::optional<pbf_reader> message;
  while (in && in->next(field, pbf_wire_type::length_delimited)) message = in->get_message();
  return message;
}

std::string_view find_string(pbf_reader in, uint32_t field) {
  return in.next(field, pbf_wire_type::length_delimited) ? read_view(in) : "";
}

ValueInfoProto read_value_info(const pbf_reader& in) {
  const std::optional<pbf_reader> tensor_type = find_message(find_message(in, 2), 1);
  ValueInfoProto info{.name = find_string(in, 1), .is_tensor = tensor_type.has_value()};
  for (const auto& [field, name] :
       {std::pair(4, "a sequence"), std::pair(5, "a map"), std::pair(9, "an optional")}) {
    if (find_message(find_message(in, 2), field)) info.container = name;
  }
  if (tensor_type) info.element_code = find_integer(*tensor_type, 1).value_or(0);
  std::optional<pbf_reader> shape = find_message(tensor_type, 2);
  if (shape) info.shape.emplace();
  while (shape && shape->next(1, pbf_wire_type::length_delimited)) {
    const pbf_reader dimension = shape->get_message();
    DimensionProto read{find_integer(dimension, 1), find_string(dimension, 2)};
    // Some exporters spell "unknown" in these ways, which must not make two dimensions equal.
    if (read.value < 0) read.value.reset();
    if (read.name == "?" || read.name == "None" || read.name == "-1") read.name = {};
    info.shape->push_back(read);
  }
  return info;
}

GraphProto read_graph(pbf_reader in, int depth) {
  if (depth > limits::kOnnxNesting) {
    fail(ErrorCode::kResourceExhausted, "graphs are nested deeper than the limit of {}",
         limits::kOnnxNesting);
  }
  GraphProto graph;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case delimited(1): append_node(in.get_message(), depth, graph.nodes); break;
      case delimited(5): graph.initializers.push_back(read_tensor(in.get_message())); break;
      case delimited(11): graph.inputs.push_back(read_value_info(in.get_message())); break;
      case delimited(12): graph.outputs.push_back(read_value_info(in.get_message())); break;
      case delimited(15): graph.initializers.push_back(read_sparse_tensor(in.get_message())); break;
      default: in.skip();
    }
  }
  std::unordered_set<std::string_view> constants;
  for (const TensorProto& initializer : graph.initializers) constants.insert(initializer.name);
  std::erase_if(graph.inputs, [&](const auto& input) { return constants.contains(input.name); });
  return graph;
}

void read_function(pbf_reader in, Model& model) {
  FunctionProto function;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case delimited(1): function.name = read_view(in); break;
      case delimited(4): function.inputs.push_back(read_view(in)); break;
      case delimited(5): function.outputs.push_back(read_view(in)); break;
      case delimited(7): append_node(in.get_message(), 0, function.nodes); break;
      case delimited(9): read_opset(in.get_message(), function.opsets); break;
      case delimited(10): function.domain = read_domain(in); break;
      case delimited(11): function.defaults.push_back(read_attribute(in.get_message(), 0)); break;
      case delimited(13): function.overload = read_view(in); break;
      default: in.skip();
    }
  }
  const Names key = {function.domain, function.name, function.overload};
  model.functions[key] = std::move(function);
}

// Returns whether it has the parts that every model has.
bool read_model_fields(pbf_reader in, Model& model) try {
  bool has_graph = false;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case varint(1): model.ir_version = in.get_int64(); break;
      case delimited(2): model.producer.insert(0, read_view(in)); break;
      case delimited(3): model.producer.append(" ").append(read_view(in)); break;
      case delimited(7):
        model.graph = read_graph(in.get_message(), 0);
        has_graph = true;
        break;
      case delimited(8): read_opset(in.get_message(), model.opsets); break;
      case delimited(14): read_property(in.get_message(), model.metadata); break;
      case delimited(25): read_function(in.get_message(), model); break;
      default: in.skip();
    }
  }
  if (!has_graph || model.opsets.empty()) return false;
  check_inlined_size(model);
  return true;
} catch (const protozero::exception&) {
  return false;
} catch (const Error& error) {
  throw error.at(model.path);
}

}  // namespace

const FunctionProto* Model::function_for(const NodeProto& node) const {
  const auto found = functions.find({node.domain, node.op_type, node.overload});
  return found == functions.end() ? nullptr : &found->second;
}

Model read_model(const std::string& path) {
  Model model{.path = path, .file = std::make_shared<MappedFile>(path)};
  const std::string_view contents = model.file->text();
  if (read_model_fields({contents.data(), contents.size()}, model)) return model;
  const std::string_view kind = recognise_file(contents);
  if (kind == "an ONNX model") {
    fail(ErrorCode::kDataLoss, "{}: this ONNX model is cut short or damaged", path);
  }
  if (kind.empty()) reject("{}: is not an ONNX model", path);
  reject("{}: is {}, not an ONNX model", path, kind);
}

std::string element_name(int64_t code) {
  if (const auto type = element_type_from_code(code)) return std::string(name_of(*type));
  static const std::map<int64_t, std::string_view> kOthers = {
      {0, "undefined"}, {8, "string"}, {14, "complex64"}, {15, "complex128"}};
  const auto found = kOthers.find(code);
  return found == kOthers.end() ? fmt::format("number {}", code) : std::string(found->second);
}

ElementType element_type_of(int64_t code) {
  if (const auto type = element_type_from_code(code)) return *type;
  fail(ErrorCode::kUnsupported, "the element type {} is not supported", element_name(code));
}

}  // namespace plait::compiler::onnx
