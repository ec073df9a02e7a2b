// The element types of tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace plait {

// X(enumerator, code, name, bits, class). Codes are ONNX's, and are stored in modules. Names are
// MLIR's.
#define PLAIT_ELEMENT_TYPES(X)              \
  X(kF32, 1, "f32", 32, kFloat)             \
  X(kU8, 2, "ui8", 8, kUnsigned)            \
  X(kI8, 3, "i8", 8, kSigned)               \
  X(kU16, 4, "ui16", 16, kUnsigned)         \
  X(kI16, 5, "i16", 16, kSigned)            \
  X(kI32, 6, "i32", 32, kSigned)            \
  X(kI64, 7, "i64", 64, kSigned)            \
  X(kBool, 9, "i1", 1, kBool)               \
  X(kF16, 10, "f16", 16, kFloat)            \
  X(kF64, 11, "f64", 64, kFloat)            \
  X(kU32, 12, "ui32", 32, kUnsigned)        \
  X(kU64, 13, "ui64", 64, kUnsigned)        \
  X(kBF16, 16, "bf16", 16, kFloat)          \
  X(kF8E4M3, 17, "f8E4M3FN", 8, kFloat)     \
  X(kF8E4M3UZ, 18, "f8E4M3FNUZ", 8, kFloat) \
  X(kF8E5M2, 19, "f8E5M2", 8, kFloat)       \
  X(kF8E5M2UZ, 20, "f8E5M2FNUZ", 8, kFloat) \
  X(kU4, 21, "ui4", 4, kUnsigned)           \
  X(kI4, 22, "i4", 4, kSigned)              \
  X(kF4E2M1, 23, "f4E2M1FN", 4, kFloat)     \
  X(kF8E8M0, 24, "f8E8M0FNU", 8, kFloat)    \
  X(kU2, 25, "ui2", 2, kUnsigned)           \
  X(kI2, 26, "i2", 2, kSigned)              \
  X(kF6E2M3, 27, "f6E2M3FN", 6, kFloat)     \
  X(kF6E3M2, 28, "f6E3M2FN", 6, kFloat)

enum class ElementType : uint8_t {
#define PLAIT_ENUMERATOR(enumerator, code, name, bits, kind) enumerator = (code),
  PLAIT_ELEMENT_TYPES(PLAIT_ENUMERATOR)
#undef PLAIT_ENUMERATOR
};

// A kBool element is one byte: zero is false, anything else true. Plait writes 0 and 1.
enum class ElementClass : uint8_t { kBool, kSigned, kUnsigned, kFloat };

std::string_view name_of(ElementType type);
int bit_width_of(ElementType type);
// In bytes. A narrower element lies in the low bits of a byte, and the other bits are ignored.
int64_t size_of(ElementType type);
ElementClass class_of(ElementType type);
inline bool is_float(ElementType type) { return class_of(type) == ElementClass::kFloat; }
inline bool is_signed(ElementType type) { return class_of(type) == ElementClass::kSigned; }
// Floats of up to 8 bits and integers of fewer. They are moved and converted, but have no
// arithmetic.
bool is_storage_type(ElementType type);

// The bit patterns of a float of 16 bits or fewer.
struct FloatEncoding {
  int fraction_bits = 0;
  int bias = 0;
  // Zero for f8E8M0FNU, which has neither zero nor denormals.
  uint32_t sign = 0;
  // Of the finite magnitudes. Greater ones are NaN, unless they are `infinity`.
  uint32_t largest = 0;
  // Each is zero if there is none. NaN may take the place of negative zero.
  uint32_t infinity = 0;
  uint32_t nan = 0;

  // What a magnitude beyond the largest becomes.
  uint32_t overflow() const { return infinity != 0 ? infinity : nan != 0 ? nan : largest; }
};
FloatEncoding encoding_of(ElementType type);
double largest_float(ElementType type);

// Takes the names above, and the aliases `bool`, `si8`… and `u8`….
std::optional<ElementType> parse_element_type(std::string_view name);
std::optional<ElementType> element_type_from_code(int64_t code);

// One element at any alignment. The float forms take float types, rounding to nearest even; a type
// without NaN stores zero for it, and f8E8M0FNU rounds the magnitude down. The integer forms take
// the others: loads extend by signedness, and stores keep the low bits.
double load_float(ElementType type, const void* address);
void store_float(ElementType type, void* address, double value);
int64_t load_integer(ElementType type, const void* address);
void store_integer(ElementType type, void* address, int64_t value);

}  // namespace plait
