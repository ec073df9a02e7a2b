#include "base/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstring>
#include <functional>

#include "base/error.h"
#include "base/kernel_abi.h"
#include "base/limits.h"
#include "base/text.h"

namespace plait {
namespace {

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMostHeaderBytes = 100'000'000;  // The format's own limit.

// Reads JSON from the front, and builds no tree.
class JsonCursor {
 public:
  explicit JsonCursor(std::string_view text) : text_(text) {}

  bool sees(char next) {
    skip_space();
    return position_ < text_.size() && text_[position_] == next;
  }

  void expect_end() {
    skip_space();
    if (position_ != text_.size()) malformed();
  }

  // `read` must take the value of each key that it is given.
  void members(const std::function<void(const std::string&)>& read) {
    list('{', '}', [&] {
      const std::string key = string();
      expect(':');
      read(key);
    });
  }

  std::string string() {
    expect('"');
    std::string text;
    for (char next = take(); next != '"'; next = take()) {
      if (static_cast<unsigned char>(next) < ' ') malformed();
      text += next == '\\' ? escape() : std::string(1, next);
    }
    return text;
  }

  // Takes any value, and gives it if it is a list of integers that are not negative.
  std::optional<std::vector<int64_t>> sizes() {
    if (!sees('[')) {
      skip_value();
      return std::nullopt;
    }
    std::vector<int64_t> numbers;
    list('[', ']', [&] { numbers.push_back(parse_integer(skip_value()).value_or(-1)); });
    if (std::ranges::any_of(numbers, [](int64_t number) { return number < 0; }))
      return std::nullopt;
    return numbers;
  }

  // Gives its text.
  std::string_view skip_value() {
    skip_space();
    const size_t start = position_;
    if (sees('{')) {
      members([&](const std::string&) { skip_value(); });
    } else if (sees('[')) {
      list('[', ']', [&] { skip_value(); });
    } else if (sees('"')) {
      string();
    } else {
      position_ = std::min(text_.find_first_not_of("+-.0123456789Eaeflnrstu", start), text_.size());
      if (position_ == start) malformed();
    }
    return text_.substr(start, position_ - start);
  }

 private:
  [[noreturn]] void malformed() const {
    fail(ErrorCode::kDataLoss, "has a header that is not a JSON object, at byte {}",
         kLengthBytes + position_);
  }

  void skip_space() {
    position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
  }

  char take() {
    if (position_ == text_.size()) malformed();
    return text_[position_++];
  }

  bool accept(char next) {
    if (!sees(next)) return false;
    ++position_;
    return true;
  }

  void expect(char next) {
    if (!accept(next)) malformed();
  }

  void list(char open, char close, const std::function<void()>& read_item) {
    expect(open);
    if (++nesting_ > limits::kJsonNesting) {
      fail(ErrorCode::kResourceExhausted,
           "has a header that is not a JSON object nested at most {} deep, at byte {}",
           limits::kJsonNesting, kLengthBytes + position_);
    }
    for (bool more = !sees(close); more; more = accept(',')) read_item();
    expect(close);
    --nesting_;
  }

  uint32_t code_unit() {
    const char digits[] = {take(), take(), take(), take()};
    uint32_t unit = 0;
    if (std::from_chars(digits, std::end(digits), unit, 16).ptr != std::end(digits)) malformed();
    return unit;
  }

  // What follows a backslash, as UTF-8.
  std::string escape() {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    const char letter = take();
    if (const size_t which = kLetters.find(letter); which != kLetters.npos)
      return {kMeanings[which]};
    if (letter != 'u') malformed();
    uint32_t code = code_unit();
    if (code >> 10 == 0xd800 >> 10) {
      if (take() != '\\' || take() != 'u') malformed();
      const uint32_t low = code_unit();
      if (low >> 10 != 0xdc00 >> 10) malformed();
      code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
    }
    if (code < 0x80) return {static_cast<char>(code)};
    // Each further byte takes six bits, and leaves one fewer for the first.
    std::string tail;
    for (; code >= 0x40U >> tail.size(); code >>= 6) {
      tail.insert(tail.begin(), static_cast<char>(0x80 | (code & 0x3f)));
    }
    return static_cast<char>((0xff80 >> tail.size()) | code) + tail;
  }

  std::string_view text_;
  size_t position_ = 0;
  int nesting_ = 0;
};

// The format's names are ours in capitals, but for these. It packs its types of under 8 bits, and
// Plait does not, so Plait's have names that the format lacks.
std::string dtype_of(ElementType type) {
  if (type == ElementType::kBool) return "BOOL";
  if (type == ElementType::kF8E4M3) return "F8_E4M3";
  if (type == ElementType::kF8E5M2) return "F8_E5M2";
  if (type == ElementType::kF8E4M3UZ) return "F8_E4M3FNUZ";
  if (type == ElementType::kF8E5M2UZ) return "F8_E5M2FNUZ";
  if (type == ElementType::kF8E8M0) return "F8_E8M0";
  if (class_of(type) == ElementClass::kUnsigned) return fmt::format("U{}", bit_width_of(type));
  std::string name;
  for (const unsigned char letter : name_of(type)) name += static_cast<char>(std::toupper(letter));
  return name;
}

std::optional<ElementType> type_of_dtype(std::string_view dtype) {
#define PLAIT_MATCH(enumerator, ...) \
  if (dtype == dtype_of(ElementType::enumerator)) return ElementType::enumerator;
  PLAIT_ELEMENT_TYPES(PLAIT_MATCH)
#undef PLAIT_MATCH
  return std::nullopt;
}

void check_stored_size(const StoredTensor& tensor) {
  int64_t needed = std::ranges::count(tensor.shape, 0) > 0 ? 0 : size_of(*tensor.element);
  for (const int64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(needed, extent, &needed)) fail(ErrorCode::kDataLoss, "is too large");
  }
  if (needed == std::ssize(tensor.bytes)) return;
  fail(ErrorCode::kDataLoss, "its shape takes {} bytes, but there are {}", needed,
       tensor.bytes.size());
}

StoredTensor read_stored_tensor(JsonCursor& json, std::span<const std::byte> data) {
  std::string dtype;
  std::optional<std::vector<int64_t>> shape;
  std::optional<std::vector<int64_t>> range;
  if (json.sees('{')) {
    json.members([&](const std::string& key) {
      if (key == "dtype" && json.sees('"')) {
        dtype = json.string();
      } else if (key == "shape") {
        shape = json.sizes();
      } else if (key == "data_offsets") {
        range = json.sizes();
      } else {
        json.skip_value();
      }
    });
  }
  if (dtype.empty()) fail(ErrorCode::kDataLoss, "has no \"dtype\"");
  if (!shape) fail(ErrorCode::kDataLoss, "has no valid \"shape\"");
  if (!range || range->size() != 2) fail(ErrorCode::kDataLoss, "has no valid \"data_offsets\"");
  const int64_t begin = range->front();
  const int64_t end = range->back();
  if (begin > end || end > std::ssize(data)) {
    fail(ErrorCode::kDataLoss, "lies outside the file, which is damaged or cut short");
  }
  StoredTensor tensor = {type_of_dtype(dtype), dtype, std::move(*shape),
                         data.subspan(begin, end - begin)};
  if (tensor.element) check_stored_size(tensor);
  return tensor;
}

// Unlike json_quote, it keeps bytes that are not UTF-8, since a name must read back as it was.
std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    const bool plain = code >= ' ' && letter != '"' && letter != '\\';
    result += plain ? std::string(1, letter) : fmt::format("\\u{:04x}", code);
  }
  return result + '"';
}

}  // namespace

ScopedPath ScopedPath::parse(std::string_view text) {
  const size_t equals = text.find('=');
  const bool scoped = equals < text.find('/');
  ScopedPath result = {std::string(scoped ? text.substr(0, equals) : ""),
                       std::string(scoped ? text.substr(equals + 1) : text)};
  if (result.path.empty()) reject("expected [SCOPE=]FILE.safetensors, got {}", quote(text));
  return result;
}

std::map<std::string, StoredTensor> read_safetensors(std::span<const std::byte> file) {
  uint64_t length = 0;
  if (file.size() >= kLengthBytes) std::memcpy(&length, file.data(), kLengthBytes);
  if (length == 0 || length > kMostHeaderBytes || length > file.size() - kLengthBytes) {
    fail(ErrorCode::kDataLoss, "is cut short, or is not a safetensors file");
  }
  JsonCursor json({reinterpret_cast<const char*>(file.data()) + kLengthBytes, length});
  std::map<std::string, StoredTensor> tensors;
  json.members([&](const std::string& name) {
    if (name == kSafetensorsMetadata) {
      json.skip_value();
      return;
    }
    try {
      if (tensors.contains(name)) fail(ErrorCode::kDataLoss, "is listed twice");
      tensors[name] = read_stored_tensor(json, file.subspan(kLengthBytes + length));
    } catch (const Error& error) {
      throw error.at("tensor " + quote(name));
    }
  });
  json.expect_end();
  return tensors;
}

std::string safetensors_header(std::span<const std::pair<std::string, StoredTensor>> tensors) {
  std::vector<std::string> entries;
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    entries.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                                  json_string(name), dtype_of(*tensor.element),
                                  fmt::join(tensor.shape, ","), offset,
                                  offset + tensor.bytes.size()));
    offset += tensor.bytes.size();
  }
  std::string header =
      std::string(kLengthBytes, '\0') + fmt::format("{{{}}}", fmt::join(entries, ","));
  header.append(-header.size() % kBufferAlignment, ' ');
  const uint64_t length = header.size() - kLengthBytes;
  std::memcpy(header.data(), &length, kLengthBytes);
  return header;
}

}  // namespace plait
