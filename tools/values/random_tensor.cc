#include "tools/values/random_tensor.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "tools/values/tensor_text.h"

namespace plait::tools {

// The standard fixes what the engine gives, but not what its distributions do with it.
HostTensor random_tensor(const TensorType& type, std::string_view range, uint64_t seed) {
  const size_t dots = range.find("..");
  if (dots == range.npos) reject("expected a range such as 0..9, got {}", quote(range));
  const ElementType element = type.element;
  uint64_t ends[2] = {};
  parse_element(element, range.substr(0, dots), &ends[0]);
  parse_element(element, range.substr(dots + 2), &ends[1]);

  HostTensor tensor(type);
  std::mt19937_64 engine(seed);
  if (is_float(element)) {
    const double low = load_float(element, &ends[0]);
    const double high = load_float(element, &ends[1]);
    if (!std::isfinite(low) || !std::isfinite(high)) reject("the range {} is not finite", range);
    if (low > high) reject("the range {} is empty", range);
    for (int64_t i = 0; i < tensor.count(); ++i) {
      const double fraction = static_cast<double>(engine() >> 11) * 0x1p-53;
      store_float(element, tensor.at(i), std::lerp(low, high, fraction));
    }
    return tensor;
  }
  const int64_t low = load_integer(element, &ends[0]);
  const int64_t high = load_integer(element, &ends[1]);
  if (is_signed(element) ? low > high : ends[0] > ends[1]) reject("the range {} is empty", range);
  const auto choices = __uint128_t{static_cast<uint64_t>(high) - static_cast<uint64_t>(low)} + 1;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const auto offset = static_cast<uint64_t>(engine() * choices >> 64);
    store_integer(element, tensor.at(i), static_cast<int64_t>(low + offset));
  }
  return tensor;
}

std::string default_random_range(ElementType type, int64_t index_limit) {
  if (type == ElementType::kBool) return "0..1";
  if (type == ElementType::kF8E8M0) return "0.5..2";
  if (is_float(type)) return index_limit > 0 ? "0..0" : "-1..1";
  const uint64_t most = UINT64_MAX >> (64 - bit_width_of(type) + (is_signed(type) ? 1 : 0));
  if (index_limit > 0) return fmt::format("0..{}", std::min<uint64_t>(index_limit - 1, most));
  if (size_of(type) == 1)
    return fmt::format("{}..{}", is_signed(type) ? ~static_cast<int64_t>(most) : 0, most);
  return "0..1";
}

}  // namespace plait::tools
