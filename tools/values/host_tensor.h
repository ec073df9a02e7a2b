// A tensor in host memory, as the tools read, print and compare it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/element_type.h"

namespace plait::tools {

inline constexpr int64_t kDynamic = -1;

struct TensorType {
  ElementType element = ElementType::kF32;
  std::vector<int64_t> shape;  // kDynamic stands for "?".

  bool operator==(const TensorType&) const = default;
  bool is_static() const;
  // Both throw if an extent is negative or the size does not fit in 63 bits.
  int64_t count() const;
  int64_t byte_size() const { return count() * size_of(element); }
  // "2x?xf32", or "f32" at rank 0.
  std::string to_string() const;
};

// Dense and row-major. Copies share their elements.
class HostTensor {
 public:
  // Zeros, aligned as kernels like. Throws if they do not fit in memory.
  explicit HostTensor(TensorType type);
  // A copy of `bytes`. Throws, giving both sizes, unless they are exactly the type's.
  HostTensor(TensorType type, std::string_view bytes);
  // Refers to elements that must outlive it, and must not be written through it.
  static HostTensor borrow(TensorType type, const void* data);

  const TensorType& type() const { return type_; }
  int64_t count() const { return size_ / element_size_; }
  std::string_view bytes() const { return {data_.get(), static_cast<size_t>(size_)}; }
  const char* at(int64_t index) const { return data_.get() + index * element_size_; }
  char* at(int64_t index) { return data_.get() + index * element_size_; }

  // NumPy's one-byte void type does not say which storage type it holds. Such a tensor has an
  // arbitrary one, until `settle_type` is given the one that is expected.
  void leave_type_open() { is_type_open_ = true; }
  void settle_type(ElementType expected) {
    if (is_type_open_ && is_storage_type(expected)) type_.element = expected;
  }

 private:
  HostTensor(TensorType type, std::shared_ptr<char> data);

  TensorType type_;
  int64_t element_size_;
  int64_t size_;
  std::shared_ptr<char> data_;
  bool is_type_open_ = false;
};

}  // namespace plait::tools
