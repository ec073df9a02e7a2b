#include "compiler/ir/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <type_traits>

#include "base/error.h"

namespace plait::ir {
namespace {

using Operands = std::span<const Scalar* const>;

// The loops below take their operation as a lambda, so that the switch stays outside of them.
template <typename Operation>
void fill_reals(std::span<Scalar> result, Operation operation) {
  for (size_t i = 0; i < result.size(); ++i) result[i].real = operation(i);
}

template <typename Operation>
void fill_integers(std::span<Scalar> result, Operation operation) {
  for (size_t i = 0; i < result.size(); ++i) result[i].integer = static_cast<int64_t>(operation(i));
}

// What round_to gives for f16 and bf16, but fast enough for all of a model's weights.
void round_to_halves(ElementType type, std::span<Scalar> result) {
  constexpr uint64_t kExponentField = uint64_t{0x7ff} << 52;
  const FloatEncoding encoding = encoding_of(type);
  const double largest = largest_float(type);
  const double least_normal = std::ldexp(1.0, 1 - encoding.bias);
  const double spare_places = std::ldexp(1.0, 52 - encoding.fraction_bits);
  for (Scalar& value : result) {
    const double magnitude = std::fabs(value.real);
    if (!(magnitude <= largest)) {
      value = round_to(type, value.real);
      continue;
    }
    // Adding a number whose last place is the result's rounds.
    const auto power = std::bit_cast<double>(std::bit_cast<uint64_t>(magnitude) & kExponentField);
    const double rounder = std::max(power, least_normal) * spare_places;
    value.real = std::copysign(magnitude + rounder - rounder, value.real);
  }
}

// Brings results that were computed in 64 bits back to their type.
void narrow(ElementType type, std::span<Scalar> result) {
  if (size_of(type) == 8) return;
  if (type == ElementType::kF32) {
    fill_reals(result, [&](size_t i) { return static_cast<float>(result[i].real); });
  } else if (is_float(type) && size_of(type) == 2) {
    round_to_halves(type, result);
  } else if (is_float(type)) {
    for (Scalar& value : result) value = round_to(type, value.real);
  } else {
    const int spare = 64 - bit_width_of(type);
    const auto top = [&](size_t i) { return static_cast<uint64_t>(result[i].integer) << spare; };
    if (is_signed(type)) {
      fill_integers(result, [&](size_t i) { return static_cast<int64_t>(top(i)) >> spare; });
    } else {
      fill_integers(result, [&](size_t i) { return top(i) >> spare; });
    }
  }
}

int64_t saturate(ElementType type, double value) {
  if (std::isnan(value)) return 0;
  const int magnitude_bits = bit_width_of(type) - (is_signed(type) ? 1 : 0);
  const double limit = std::ldexp(1.0, magnitude_bits);
  const uint64_t greatest = ~uint64_t{0} >> (64 - magnitude_bits);
  if (value >= limit) return static_cast<int64_t>(greatest);
  if (!is_signed(type)) return value <= 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
  return value <= -limit ? static_cast<int64_t>(~greatest) : static_cast<int64_t>(value);
}

template <typename Real>
void convert_integers(ElementType from, const Scalar* values, std::span<Scalar> result) {
  fill_reals(result, [&](size_t i) {
    return from == ElementType::kU64 ? static_cast<Real>(static_cast<uint64_t>(values[i].integer))
                                     : static_cast<Real>(values[i].integer);
  });
}

void convert(ElementType to, ElementType from, const Scalar* values, std::span<Scalar> result) {
  if (to == ElementType::kBool) {
    const bool real = is_float(from);
    fill_integers(result,
                  [&](size_t i) { return real ? values[i].real != 0 : values[i].integer != 0; });
  } else if (is_float(to) == is_float(from)) {
    std::copy_n(values, result.size(), result.begin());
  } else if (is_float(from)) {
    fill_integers(result, [&](size_t i) { return saturate(to, values[i].real); });
  } else if (to == ElementType::kF32) {
    convert_integers<float>(from, values, result);  // Going through f64 would round twice.
  } else {
    convert_integers<double>(from, values, result);
  }
}

void apply_to_reals(ScalarOp op, Operands operands, std::span<Scalar> result) {
  const auto a = [x = operands[0]](size_t i) { return x[i].real; };
  const auto b = [x = operands[operands.size() > 1 ? 1 : 0]](size_t i) { return x[i].real; };
  const auto each = [&](auto operation) { fill_reals(result, operation); };
  const auto test = [&](auto operation) { fill_integers(result, operation); };
  using enum ScalarOp;
  switch (op) {
    case kNegate: return each([&](size_t i) { return -a(i); });
    case kAbs: return each([&](size_t i) { return std::fabs(a(i)); });
    case kFloor: return each([&](size_t i) { return std::floor(a(i)); });
    case kCeil: return each([&](size_t i) { return std::ceil(a(i)); });
    case kRound: return each([&](size_t i) { return std::nearbyint(a(i)); });
    case kSqrt: return each([&](size_t i) { return std::sqrt(a(i)); });
    case kExp: return each([&](size_t i) { return std::exp(a(i)); });
    case kLog: return each([&](size_t i) { return std::log(a(i)); });
    case kTanh: return each([&](size_t i) { return std::tanh(a(i)); });
    case kErf: return each([&](size_t i) { return std::erf(a(i)); });
    case kSin: return each([&](size_t i) { return std::sin(a(i)); });
    case kCos: return each([&](size_t i) { return std::cos(a(i)); });
    case kAtan: return each([&](size_t i) { return std::atan(a(i)); });
    case kPow: return each([&](size_t i) { return std::pow(a(i), b(i)); });
    case kAdd: return each([&](size_t i) { return a(i) + b(i); });
    case kSub: return each([&](size_t i) { return a(i) - b(i); });
    case kMul: return each([&](size_t i) { return a(i) * b(i); });
    case kDiv: return each([&](size_t i) { return a(i) / b(i); });
    case kFma: return each([&](size_t i) { return std::fma(a(i), b(i), operands[2][i].real); });
    case kMin: return each([&](size_t i) { return a(i) < b(i) || std::isnan(a(i)) ? a(i) : b(i); });
    case kMax: return each([&](size_t i) { return a(i) > b(i) || std::isnan(a(i)) ? a(i) : b(i); });
    case kEqual: return test([&](size_t i) { return a(i) == b(i); });
    case kLess: return test([&](size_t i) { return a(i) < b(i); });
    case kLessEqual: return test([&](size_t i) { return a(i) <= b(i); });
    default: PLAIT_UNREACHABLE();
  }
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b <= 0) return 0;
  if (a >= 0 && std::has_single_bit(static_cast<uint64_t>(b))) {
    return a >> std::countr_zero(static_cast<uint64_t>(b));
  }
  return a / b - (a % b < 0 ? 1 : 0);
}

// `Integer` is int64_t or uint64_t, and decides how values compare and divide.
template <typename Integer>
void apply_to_integers(ScalarOp op, int bits, Operands operands, std::span<Scalar> result) {
  const Scalar* first = operands[0];
  const Scalar* second = operands[operands.size() > 1 ? 1 : 0];
  const auto a = [=](size_t i) { return static_cast<Integer>(first[i].integer); };
  const auto b = [=](size_t i) { return static_cast<Integer>(second[i].integer); };
  const auto ua = [=](size_t i) { return static_cast<uint64_t>(first[i].integer); };
  const auto ub = [=](size_t i) { return static_cast<uint64_t>(second[i].integer); };
  const auto by_minus_one = [=](size_t i) { return std::is_signed_v<Integer> && ub(i) == ~0ULL; };
  const auto each = [&](auto operation) { fill_integers(result, operation); };
  using enum ScalarOp;
  switch (op) {
    case kNegate: return each([&](size_t i) { return -ua(i); });
    case kAbs: return each([&](size_t i) { return a(i) > 0 ? ua(i) : -ua(i); });
    case kAdd: return each([&](size_t i) { return ua(i) + ub(i); });
    case kSub: return each([&](size_t i) { return ua(i) - ub(i); });
    case kMul: return each([&](size_t i) { return ua(i) * ub(i); });
    case kDiv:
      return each([&](size_t i) -> uint64_t {
        if (b(i) == 0) return 0;
        return by_minus_one(i) ? -ua(i) : static_cast<uint64_t>(a(i) / b(i));
      });
    case kRem:
      return each([&](size_t i) { return b(i) == 0 || by_minus_one(i) ? 0 : a(i) % b(i); });
    case kMin: return each([&](size_t i) { return std::min(a(i), b(i)); });
    case kMax: return each([&](size_t i) { return std::max(a(i), b(i)); });
    case kFloorDiv: return each([&](size_t i) { return floor_quotient(a(i), b(i)); });
    case kMod:
      return each(
          [&](size_t i) { return b(i) > 0 ? ua(i) - floor_quotient(a(i), b(i)) * ub(i) : 0; });
    case kBroadcast: return each([&](size_t i) { return a(i) == 1 ? b(i) : a(i); });
    case kNot: return each([&](size_t i) { return ~ua(i); });
    case kAnd: return each([&](size_t i) { return ua(i) & ub(i); });
    case kOr: return each([&](size_t i) { return ua(i) | ub(i); });
    case kXor: return each([&](size_t i) { return ua(i) ^ ub(i); });
    case kShiftLeft: return each([&](size_t i) { return ua(i) << (ub(i) & (bits - 1)); });
    case kShiftRight: return each([&](size_t i) { return a(i) >> (ub(i) & (bits - 1)); });
    case kEqual: return each([&](size_t i) { return a(i) == b(i); });
    case kLess: return each([&](size_t i) { return a(i) < b(i); });
    case kLessEqual: return each([&](size_t i) { return a(i) <= b(i); });
    default: PLAIT_UNREACHABLE();
  }
}

}  // namespace

Scalar load_scalar(ElementType type, const void* address) {
  if (is_float(type)) return {.real = load_float(type, address)};
  const int64_t value = load_integer(type, address);
  return {.integer = type == ElementType::kBool ? static_cast<int64_t>(value != 0) : value};
}

void store_scalar(ElementType type, void* address, Scalar value) {
  if (is_float(type)) {
    store_float(type, address, value.real);
  } else {
    store_integer(type, address, value.integer);
  }
}

Scalar round_to(ElementType type, double value) {
  if (!is_float(type)) return {.integer = saturate(type, value)};
  uint64_t element = 0;
  store_float(type, &element, value);
  return {.real = load_float(type, &element)};
}

Scalar wrap_to(ElementType type, int64_t value) {
  const Scalar wide = {.integer = value};
  const Scalar* operand = &wide;
  Scalar result;
  apply_to_elements(ScalarOp::kCast, type, ElementType::kI64, {&operand, 1}, {&result, 1});
  return result;
}

void apply_to_elements(ScalarOp op, ElementType result_type, ElementType operand_type,
                       std::span<const Scalar* const> operands, std::span<Scalar> result) {
  if (op == ScalarOp::kSelect || op == ScalarOp::kIf) {
    for (size_t i = 0; i < result.size(); ++i)
      result[i] = operands[operands[0][i].integer ? 1 : 2][i];
    return;
  }
  if (op == ScalarOp::kBitcast) {
    for (size_t i = 0; i < result.size(); ++i) {
      uint64_t element = 0;
      store_scalar(operand_type, &element, operands[0][i]);
      result[i] = load_scalar(result_type, &element);
    }
    return;
  }
  if (op == ScalarOp::kCast) {
    convert(result_type, operand_type, operands[0], result);
  } else if (is_float(operand_type)) {
    apply_to_reals(op, operands, result);
  } else {
    const auto step =
        is_signed(operand_type) ? apply_to_integers<int64_t> : apply_to_integers<uint64_t>;
    step(op, bit_width_of(operand_type), operands, result);
    for (size_t next = 2; next < operands.size(); ++next) {
      const Scalar* pair[] = {result.data(), operands[next]};
      step(op, bit_width_of(operand_type), pair, result);
    }
  }
  narrow(result_type, result);
}

}  // namespace plait::ir
