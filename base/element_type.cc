#include "base/element_type.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>

#include "base/error.h"

namespace plait {
namespace {

struct Traits {
  ElementType type;
  std::string_view name;
  int bits;
  ElementClass kind;
};

constexpr Traits kTraits[] = {
#define PLAIT_TRAITS(enumerator, code, name, bits, kind) \
  {ElementType::enumerator, name, bits, ElementClass::kind},
    PLAIT_ELEMENT_TYPES(PLAIT_TRAITS)
#undef PLAIT_TRAITS
};

const Traits& traits_of(ElementType type) {
  for (const Traits& traits : kTraits) {
    if (traits.type == type) return traits;
  }
  PLAIT_UNREACHABLE();
}

template <typename T>
T read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
void write(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

double decode_float(const FloatEncoding& encoding, uint32_t bits) {
  const auto& [fraction_bits, bias, sign, largest, infinity, nan] = encoding;
  if (nan != 0 && bits == nan) return std::numeric_limits<double>::quiet_NaN();
  if (sign == 0) return std::ldexp(1.0, static_cast<int>(bits) - bias);
  const uint32_t pattern = bits & (sign - 1);
  const int exponent = std::max(static_cast<int>(pattern >> fraction_bits), 1);
  double magnitude =
      std::ldexp(pattern - ((exponent - 1) << fraction_bits), exponent - bias - fraction_bits);
  if (pattern > largest) {
    magnitude = pattern == infinity ? std::numeric_limits<double>::infinity()
                                    : std::numeric_limits<double>::quiet_NaN();
  }
  return (bits & sign) != 0 ? -magnitude : magnitude;
}

uint32_t encode_magnitude(const FloatEncoding& encoding, double magnitude) {
  const auto& [fraction_bits, bias, sign, largest, infinity, nan] = encoding;
  if (std::isnan(magnitude)) return nan;
  if (std::isinf(magnitude)) return encoding.overflow();
  if (magnitude == 0) return 0;
  const int exponent = std::max(std::ilogb(magnitude), (sign == 0 ? 0 : 1) - bias);
  uint32_t pattern = exponent + bias;
  if (sign != 0) {
    // The leading one, and any carry out of the rounding, add themselves to the exponent field.
    const double significand = std::nearbyint(std::ldexp(magnitude, fraction_bits - exponent));
    pattern = ((pattern - 1) << fraction_bits) + static_cast<uint32_t>(significand);
  }
  return pattern > largest ? encoding.overflow() : pattern;
}

uint32_t encode_float(const FloatEncoding& encoding, double value) {
  const uint32_t pattern = encode_magnitude(encoding, std::fabs(value));
  const bool has_sign = std::signbit(value) && (pattern != 0 || encoding.nan != encoding.sign);
  return has_sign ? pattern | encoding.sign : pattern;
}

}  // namespace

std::string_view name_of(ElementType type) { return traits_of(type).name; }
int bit_width_of(ElementType type) { return traits_of(type).bits; }
int64_t size_of(ElementType type) { return (bit_width_of(type) + 7) / 8; }
ElementClass class_of(ElementType type) { return traits_of(type).kind; }

bool is_storage_type(ElementType type) {
  return type != ElementType::kBool && bit_width_of(type) < (is_float(type) ? 16 : 8);
}

FloatEncoding encoding_of(ElementType type) {
  switch (type) {
    case ElementType::kF16: return {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00};
    case ElementType::kBF16: return {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0};
    case ElementType::kF8E4M3: return {3, 7, 0x80, 0x7e, 0, 0x7f};
    case ElementType::kF8E4M3UZ: return {3, 8, 0x80, 0x7f, 0, 0x80};
    case ElementType::kF8E5M2: return {2, 15, 0x80, 0x7b, 0x7c, 0x7e};
    case ElementType::kF8E5M2UZ: return {2, 16, 0x80, 0x7f, 0, 0x80};
    case ElementType::kF8E8M0: return {0, 127, 0, 0xfe, 0, 0xff};
    case ElementType::kF6E2M3: return {3, 1, 0x20, 0x1f};
    case ElementType::kF6E3M2: return {2, 3, 0x20, 0x1f};
    case ElementType::kF4E2M1: return {1, 1, 0x8, 0x7};
    default: PLAIT_UNREACHABLE();
  }
}

double largest_float(ElementType type) {
  if (type == ElementType::kF64) return std::numeric_limits<double>::max();
  if (type == ElementType::kF32) return std::numeric_limits<float>::max();
  const FloatEncoding encoding = encoding_of(type);
  return decode_float(encoding, encoding.largest);
}

std::optional<ElementType> parse_element_type(std::string_view name) {
  std::string canonical(name == "bool" ? "i1" : name);
  if (name.starts_with("si") && name != "si1") canonical.erase(0, 1);
  if (name.starts_with('u') && !name.starts_with("ui")) canonical.insert(1, "i");
  for (const Traits& traits : kTraits) {
    if (traits.name == canonical) return traits.type;
  }
  return std::nullopt;
}

std::optional<ElementType> element_type_from_code(int64_t code) {
  for (const Traits& traits : kTraits) {
    if (static_cast<int64_t>(traits.type) == code) return traits.type;
  }
  return std::nullopt;
}

double load_float(ElementType type, const void* address) {
  if (type == ElementType::kF32) return read<float>(address);
  if (type == ElementType::kF64) return read<double>(address);
  return decode_float(encoding_of(type),
                      size_of(type) == 2 ? read<uint16_t>(address) : read<uint8_t>(address));
}

void store_float(ElementType type, void* address, double value) {
  if (type == ElementType::kF32) return write(address, static_cast<float>(value));
  if (type == ElementType::kF64) return write(address, value);
  const uint32_t bits = encode_float(encoding_of(type), value);
  std::memcpy(address, &bits, size_of(type));
}

int64_t load_integer(ElementType type, const void* address) {
  switch (type) {
    case ElementType::kBool: return read<uint8_t>(address) != 0 ? 1 : 0;
    case ElementType::kI2: return static_cast<int8_t>(read<uint8_t>(address) << 6) >> 6;
    case ElementType::kU2: return read<uint8_t>(address) & 0x3;
    case ElementType::kI4: return static_cast<int8_t>(read<uint8_t>(address) << 4) >> 4;
    case ElementType::kU4: return read<uint8_t>(address) & 0xf;
    case ElementType::kI8: return read<int8_t>(address);
    case ElementType::kU8: return read<uint8_t>(address);
    case ElementType::kI16: return read<int16_t>(address);
    case ElementType::kU16: return read<uint16_t>(address);
    case ElementType::kI32: return read<int32_t>(address);
    case ElementType::kU32: return read<uint32_t>(address);
    case ElementType::kI64:
    case ElementType::kU64: return read<int64_t>(address);
    default: PLAIT_UNREACHABLE();
  }
}

void store_integer(ElementType type, void* address, int64_t value) {
  PLAIT_ASSERT(!is_float(type));
  if (type == ElementType::kBool) value = value != 0 ? 1 : 0;
  if (is_storage_type(type)) value &= (1 << bit_width_of(type)) - 1;
  std::memcpy(address, &value, size_of(type));  // Every supported target is little-endian.
}

}  // namespace plait
