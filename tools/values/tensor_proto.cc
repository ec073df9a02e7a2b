#include "tools/values/tensor_proto.h"

#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"

namespace plait::tools {
namespace {

using protozero::pbf_wire_type;

// The field numbers of onnx.proto.
constexpr uint32_t kDims = 1;
constexpr uint32_t kDataType = 2;
constexpr uint32_t kFloatData = 4;
constexpr uint32_t kInt32Data = 5;
constexpr uint32_t kInt64Data = 7;
constexpr uint32_t kName = 8;
constexpr uint32_t kRawData = 9;
constexpr uint32_t kDoubleData = 10;
constexpr uint32_t kUint64Data = 11;
constexpr uint32_t kExternalData = 13;

[[noreturn]] void report_damage() {
  fail(ErrorCode::kDataLoss, "is cut short, or is not an ONNX TensorProto");
}

// Appends one occurrence of a repeated field whose items have the wire type `item`, as their bits.
void read_repeated(protozero::pbf_reader& reader, pbf_wire_type item, std::vector<int64_t>& list) {
  const auto append = [&](auto range) { list.insert(list.end(), range.begin(), range.end()); };
  const bool packed = reader.wire_type() == pbf_wire_type::length_delimited;
  if (!packed && reader.wire_type() != item) report_damage();
  if (item == pbf_wire_type::varint) {
    return packed ? append(reader.get_packed_int64()) : list.push_back(reader.get_int64());
  }
  if (item == pbf_wire_type::fixed32) {
    return packed ? append(reader.get_packed_fixed32()) : list.push_back(reader.get_fixed32());
  }
  return packed ? append(reader.get_packed_sfixed64()) : list.push_back(reader.get_sfixed64());
}

uint32_t field_holding(ElementType type) {
  switch (type) {
    case ElementType::kF32: return kFloatData;
    case ElementType::kF64: return kDoubleData;
    case ElementType::kI64: return kInt64Data;
    case ElementType::kU32:
    case ElementType::kU64: return kUint64Data;
    default: return kInt32Data;
  }
}

struct Fields {
  std::vector<int64_t> lists[kUint64Data + 1];  // By field number.
  std::optional<std::string_view> raw_data;
};

Fields read_fields(std::string_view bytes) try {
  Fields fields;
  protozero::pbf_reader reader(bytes.data(), bytes.size());
  while (reader.next()) {
    const uint32_t tag = reader.tag();
    switch (tag) {
      case kDims:
      case kDataType:
      case kInt32Data:
      case kInt64Data:
      case kUint64Data: read_repeated(reader, pbf_wire_type::varint, fields.lists[tag]); break;
      case kFloatData: read_repeated(reader, pbf_wire_type::fixed32, fields.lists[tag]); break;
      case kDoubleData: read_repeated(reader, pbf_wire_type::fixed64, fields.lists[tag]); break;
      case kRawData: {
        if (reader.wire_type() != pbf_wire_type::length_delimited) report_damage();
        const protozero::data_view view = reader.get_view();
        fields.raw_data.emplace(view.data(), view.size());
        break;
      }
      case kExternalData: fail(ErrorCode::kUnsupported, "keeps its elements in another file");
      default: reader.skip();
    }
  }
  return fields;
} catch (const protozero::exception&) {
  report_damage();
}

// ONNX stores these as one stream of bits, the least significant first.
bool is_packed(ElementType type) { return is_storage_type(type) && bit_width_of(type) < 8; }

int64_t packed_size(const TensorType& type) {
  const int width = bit_width_of(type.element);
  return type.count() / 8 * width + (type.count() % 8 * width + 7) / 8;
}

HostTensor unpacked(const TensorType& type, std::string_view bytes) {
  if (bytes.size() != packed_size(type)) {
    fail(ErrorCode::kDataLoss, "{} packs into {} bytes, but {} are stored", type.to_string(),
         packed_size(type), bytes.size());
  }
  HostTensor tensor(type);
  const int width = bit_width_of(type.element);
  for (int64_t i = 0; i < tensor.count(); ++i) {
    uint16_t pair = 0;
    bytes.copy(reinterpret_cast<char*>(&pair), sizeof pair, i * width / 8);
    *tensor.at(i) = static_cast<char>(pair >> (i * width % 8) & ((1 << width) - 1));
  }
  return tensor;
}

std::string packed(const HostTensor& tensor) {
  std::string bytes(packed_size(tensor.type()), '\0');
  const int width = bit_width_of(tensor.type().element);
  for (int64_t bit = 0; bit < tensor.count() * width; ++bit) {
    const int value = *tensor.at(bit / width) >> (bit % width) & 1;
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] | value << (bit % 8));
  }
  return bytes;
}

}  // namespace

HostTensor read_tensor_proto(std::string_view bytes) {
  const Fields fields = read_fields(bytes);
  if (fields.lists[kDataType].size() != 1) report_damage();
  const int64_t code = fields.lists[kDataType][0];
  const std::optional<ElementType> element = element_type_from_code(code);
  if (!element) fail(ErrorCode::kUnsupported, "ONNX's element type {} is not supported", code);
  const TensorType type{*element, fields.lists[kDims]};
  if (fields.raw_data) {
    return is_packed(*element) ? unpacked(type, *fields.raw_data)
                               : HostTensor(type, *fields.raw_data);
  }

  const std::vector<int64_t>& elements = fields.lists[field_holding(*element)];
  // Each entry of the list is a packed byte, except at a width of 6.
  if (is_packed(*element) && 8 % bit_width_of(*element) == 0) {
    return unpacked(type, std::string(elements.begin(), elements.end()));
  }
  if (elements.size() != type.count()) {
    fail(ErrorCode::kDataLoss, "{} has {} elements, but {} are stored", type.to_string(),
         type.count(), elements.size());
  }
  HostTensor tensor(type);
  const int64_t size = size_of(*element);
  for (size_t i = 0; i < elements.size(); ++i) std::memcpy(tensor.at(i), &elements[i], size);
  return tensor;
}

std::string write_tensor_proto(const HostTensor& tensor, std::string_view name) {
  if (tensor.bytes().size() > INT32_MAX) reject("a TensorProto holds at most 2 GiB; use .npy");
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const int64_t extent : tensor.type().shape) writer.add_int64(kDims, extent);
  writer.add_int32(kDataType, static_cast<int32_t>(tensor.type().element));
  writer.add_string(kName, name.data(), name.size());
  if (is_packed(tensor.type().element)) {
    writer.add_bytes(kRawData, packed(tensor));
  } else {
    writer.add_bytes(kRawData, tensor.bytes().data(), tensor.bytes().size());
  }
  return bytes;
}

}  // namespace plait::tools
