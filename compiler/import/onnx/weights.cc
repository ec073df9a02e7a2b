#include "compiler/import/onnx/weights.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "compiler/import/compose/quantisation.h"
#include "compiler/import/compose/views.h"
#include "compiler/ir/text.h"

namespace plait::compiler::onnx {
namespace {

namespace fs = std::filesystem;

// With links followed, as far as the path exists.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::weakly_canonical(path.empty() ? "." : path, error);
  if (error) reject("{}: cannot open: {}", printable(path.string()), error.message());
  return result;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

std::string external_path(const fs::path& model, std::string_view location) {
  if (location.empty()) reject("its external data has no location");
  const fs::path relative(location);
  const fs::path path = model.parent_path() / relative;
  bool inside = relative.is_relative() && location.find('\0') == location.npos &&
                std::ranges::count(relative, "..") == 0;
  // Download caches make both the model and its data links into one other folder.
  inside =
      inside &&
      (lies_in(resolved(path), resolved(model.parent_path())) ||
       (fs::is_symlink(model) && resolved(path).parent_path() == resolved(model).parent_path()));
  if (!inside) reject("its external data {} is outside the model's folder", quote(location));
  return path;
}

// How many bits each element takes in the file. Lists of integers pack only the widths that
// divide 8.
int64_t stored_width(const TensorProto& tensor, ElementType element) {
  const int width = bit_width_of(element);
  const bool is_listed = !tensor.external && tensor.mapped.empty();
  return !is_storage_type(element) || (is_listed && 8 % width != 0) ? 8 * size_of(element) : width;
}

int64_t bytes_needed(const TensorProto& tensor, const ir::TensorType& type) {
  int64_t bits = stored_width(tensor, type.element);
  for (const int64_t extent : tensor.dims) {
    if (extent >= 0 && !__builtin_mul_overflow(bits, extent, &bits)) continue;
    fail(ErrorCode::kDataLoss, "has the impossible shape {}", ir::to_string(type.shape));
  }
  return bits / 8 + (bits % 8 != 0 ? 1 : 0);
}

}  // namespace

ir::Data Weights::external_data(const Properties& properties, int64_t needed) {
  std::string_view location;
  int64_t offset = 0;
  int64_t length = needed;
  for (const auto& [key, value] : properties) {
    if (key == "location") location = value;
    if (key != "offset" && key != "length") continue;
    const std::optional<int64_t> number = parse_integer(value);
    if (number < 0) reject("its external data has the {} {}", key, quote(value));
    (key == "offset" ? offset : length) = *number;
  }
  const std::string path = external_path(model_.path, location);
  std::shared_ptr<const MappedFile>& file = files_[path];
  if (!file) file = std::make_shared<MappedFile>(path);
  const int64_t size = std::ssize(file->bytes());
  if (length > size - offset) {
    const std::string_view kind = recognise_file(file->text());
    fail(ErrorCode::kDataLoss, "{} is {}: it has {} bytes, and {} are needed from offset {}",
         printable(path), kind.empty() ? "cut short" : kind, size, length, offset);
  }
  return {file, path, file->bytes().subspan(offset, length)};
}

compose::Tensor Weights::load(const TensorProto& tensor) {
  const ir::TensorType type{element_type_of(tensor.element_code),
                            {tensor.dims.begin(), tensor.dims.end()}};
  const int64_t needed = bytes_needed(tensor, type);
  ir::Data data;
  if (tensor.external) {
    data = external_data(*tensor.external, needed);
  } else if (tensor.mapped.empty()) {
    data = ir::Data(tensor.decoded);
  } else {
    data = {model_.file, model_.path, std::as_bytes(std::span(tensor.mapped))};
  }
  if (std::ssize(data.bytes()) != needed) {
    fail(ErrorCode::kDataLoss, "{} takes {} bytes, but {} are stored", ir::to_string(type), needed,
         data.bytes().size());
  }
  if (stored_width(tensor, type.element) >= 8) return builder_.constant(type, std::move(data));
  const compose::Tensor bytes = builder_.constant({ElementType::kU8, {needed}}, std::move(data));
  builder_.name(bytes, tensor.name);
  return reshape(unpack(bytes, type.element, type.elements()), type.shape);
}

}  // namespace plait::compiler::onnx
