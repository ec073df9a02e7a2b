#include "tools/values/tensor_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ranges>

#include "base/error.h"
#include "base/text.h"

namespace plait::tools {
namespace {

constexpr std::string_view kSeparators = " \t\r\n,[]";

uint64_t load_bits(ElementType type, const void* address) {
  uint64_t bits = 0;
  std::memcpy(&bits, address, size_of(type));
  return bits;
}

uint64_t bits_of(ElementType type, double value) {
  uint64_t bits = 0;
  store_float(type, &bits, value);
  return bits;
}

// A float's fraction lies below its exponent, whose bits are those of infinity.
uint64_t fraction_mask(ElementType type) {
  const uint64_t infinity = bits_of(type, INFINITY);
  return (infinity & -infinity) - 1;
}

template <typename Number, typename... Base>
std::errc read_all(std::string_view text, Number& value, Base... base) {
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, value, base...);
  return rest == end ? error : std::errc::invalid_argument;
}

// The others have neither infinities nor payloads in their NaNs.
bool is_ieee(ElementType type) { return !is_storage_type(type) || encoding_of(type).infinity != 0; }

// The parsers take a magnitude, with the sign removed, and give the element's bits.

std::errc parse_float(ElementType type, std::string_view text, uint64_t& bits) {
  if (is_ieee(type) && text.starts_with("nan(0x") && text.ends_with(')')) {
    const std::errc error = read_all(text.substr(6, text.size() - 7), bits, 16);
    if (error != std::errc()) return error;
    if (bits == 0 || bits > fraction_mask(type)) return std::errc::result_out_of_range;
    bits |= bits_of(type, INFINITY);
    return {};
  }
  double value = 0;
  if (text.starts_with('-')) return std::errc::invalid_argument;
  if (const std::errc error = read_all(text, value); error != std::errc()) return error;
  // Rounding once, straight to f32, is not always the same as rounding twice.
  if (float single = 0; type == ElementType::kF32 && read_all(text, single) == std::errc()) {
    value = single;
  }
  bits = bits_of(type, value);
  if (!is_ieee(type)) {
    const bool is_held = std::isnan(value) ? encoding_of(type).nan != 0
                                           : value <= largest_float(type) &&
                                                 (value > 0 || encoding_of(type).sign != 0);
    return is_held ? std::errc() : std::errc::result_out_of_range;
  }
  const bool overflowed = std::isfinite(value) && bits == bits_of(type, INFINITY);
  return overflowed ? std::errc::result_out_of_range : std::errc();
}

std::errc parse_whole(ElementType type, bool negative, std::string_view text, uint64_t& bits) {
  const bool hexadecimal = text.starts_with("0x");
  const std::errc error = read_all(text.substr(hexadecimal ? 2 : 0), bits, hexadecimal ? 16 : 10);
  uint64_t most = UINT64_MAX >> (64 - bit_width_of(type));
  if (is_signed(type)) most >>= 1;
  if (negative) most = is_signed(type) ? most + 1 : 0;
  return error == std::errc() && bits > most ? std::errc::result_out_of_range : error;
}

std::string format_float(ElementType type, const void* address) {
  const double value = load_float(type, address);
  const uint64_t bits = load_bits(type, address);
  if (std::isnan(value) && is_ieee(type)) {
    const uint64_t fraction = bits & fraction_mask(type);
    const std::string nan = (bits & bits_of(type, -0.0)) != 0 ? "-nan" : "nan";
    return fraction == fraction_mask(type) / 2 + 1 ? nan : fmt::format("{}({:#x})", nan, fraction);
  }
  if (type == ElementType::kF64 || is_storage_type(type) || std::isinf(value))
    return fmt::format("{}", value);
  if (type == ElementType::kF32) return fmt::format("{}", static_cast<float>(value));
  for (int digits = 1;; ++digits) {
    double rounded = 0;
    PLAIT_ASSERT(read_all(fmt::format("{:.{}g}", value, digits), rounded) == std::errc());
    if (bits_of(type, rounded) == bits) return fmt::format("{}", rounded);
  }
}

// The number of elements in a row, a matrix and so on up to the whole tensor.
std::vector<int64_t> block_sizes(const TensorType& type) {
  std::vector<int64_t> sizes;
  int64_t size = 1;
  for (const int64_t extent : std::views::reverse(type.shape)) sizes.push_back(size *= extent);
  return sizes;
}

struct Listing {
  std::vector<std::string_view> elements;
  std::vector<std::pair<int64_t, int64_t>> groups;  // The first element and count in brackets.
};

Listing scan(std::string_view text) {
  Listing listing;
  std::vector<int64_t> open;
  while (!text.empty()) {
    const size_t length = std::min(text.find_first_of(kSeparators), text.size());
    const auto count = std::ssize(listing.elements);
    if (length > 0) listing.elements.push_back(text.substr(0, length));
    if (text[0] == '[') open.push_back(count);
    if (text[0] == ']') {
      if (open.empty()) reject("a \"]\" has no \"[\"");
      listing.groups.emplace_back(open.back(), count - open.back());
      open.pop_back();
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  if (std::ranges::count(listing.elements, "...") != 0) {
    reject("the value was cut short at \"...\"; print all of it with --output_max_element_count");
  }
  if (!open.empty()) reject("a \"[\" is not closed");
  return listing;
}

}  // namespace

std::optional<TensorType> parse_tensor_type(std::string_view text) {
  std::vector<std::string_view> parts = split(text, 'x');
  const std::optional<ElementType> element = parse_element_type(parts.back());
  if (!element) return std::nullopt;
  parts.pop_back();
  TensorType type{*element};
  for (const std::string_view part : parts) {
    const std::optional<int64_t> extent = part == "?" ? kDynamic : parse_integer(part);
    if (!extent || part.starts_with('-')) return std::nullopt;
    type.shape.push_back(*extent);
  }
  return type;
}

void parse_element(ElementType type, std::string_view text, void* address) {
  const bool negative = text.starts_with('-');
  std::string_view magnitude = text.substr(negative || text.starts_with('+') ? 1 : 0);
  if (type == ElementType::kBool && (text == "true" || text == "True")) magnitude = "1";
  if (type == ElementType::kBool && (text == "false" || text == "False")) magnitude = "0";
  uint64_t bits = 0;
  std::errc error = is_float(type) ? parse_float(type, magnitude, bits)
                                   : parse_whole(type, negative, magnitude, bits);
  if (error == std::errc() && negative && type == ElementType::kF8E8M0)
    error = std::errc::result_out_of_range;
  if (error == std::errc::result_out_of_range) {
    reject("{} is out of range for {}", printable(text), name_of(type));
  }
  if (error != std::errc()) reject("{} is not a valid {}", quote(text), name_of(type));
  if (negative && !is_float(type)) return store_integer(type, address, static_cast<int64_t>(-bits));
  if (negative)
    bits = is_ieee(type) ? bits | bits_of(type, -0.0) : bits_of(type, -load_float(type, &bits));
  std::memcpy(address, &bits, size_of(type));
}

std::string format_element(ElementType type, const void* address) {
  if (is_float(type)) return format_float(type, address);
  const int64_t value = load_integer(type, address);
  return is_signed(type) ? std::to_string(value) : std::to_string(static_cast<uint64_t>(value));
}

HostTensor parse_elements(const TensorType& type, std::string_view text) {
  const auto [elements, groups] = scan(text);
  const int64_t count = type.count();
  const bool shorthand = groups.empty() && elements.size() <= 1;
  if (!shorthand && elements.size() != count) {
    reject("{} has {} elements, but {} are given", type.to_string(), count, elements.size());
  }
  const std::vector<int64_t> blocks = block_sizes(type);
  for (const auto& [first, size] : groups) {
    if (size == count) continue;
    if (size == 0 || std::ranges::count(blocks, size) == 0 || first % size != 0) {
      reject("the brackets around {} elements, from element {}, do not fit the shape of {}", size,
             first, type.to_string());
    }
  }

  HostTensor tensor(type);
  if (elements.size() == 1) {
    uint64_t bits = 0;
    parse_element(type.element, elements[0], &bits);
    const int64_t size = size_of(type.element);
    for (int64_t i = 0; i < count; ++i) std::memcpy(tensor.at(i), &bits, size);
    return tensor;
  }
  for (size_t i = 0; i < elements.size(); ++i) {
    try {
      parse_element(type.element, elements[i], tensor.at(i));
    } catch (const Error& error) {
      throw error.at(fmt::format("element {}", i));
    }
  }
  return tensor;
}

std::string format_tensor(const HostTensor& tensor, int64_t most_elements) {
  std::string text = tensor.type().to_string() + "=";
  std::vector<int64_t> blocks = block_sizes(tensor.type());
  if (!blocks.empty()) blocks.pop_back();
  const auto edges_at = [&](int64_t index) {
    return std::ranges::count_if(blocks, [&](int64_t size) { return index % size == 0; });
  };
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const auto opening = edges_at(i);
    text.append(opening, '[');
    if (opening == 0 && i > 0) text += ' ';
    if (i == most_elements) return text.append("...").append(blocks.size(), ']');
    text += format_element(tensor.type().element, tensor.at(i));
    text.append(edges_at(i + 1), ']');
  }
  return text;
}

}  // namespace plait::tools
