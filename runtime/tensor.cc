#include "runtime/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace plait::runtime {

int64_t byte_size(ElementType type, std::span<const int64_t> shape) {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    reject("the shape [{}] has a negative extent", fmt::join(shape, ", "));
  }
  if (std::ranges::count(shape, 0) != 0) return 0;
  int64_t bytes = size_of(type);
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      reject("{} is too large to address", format_type(type, shape));
    }
  }
  return bytes;
}

std::string format_type(ElementType type, std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t extent : shape) text += extent < 0 ? "?x" : fmt::format("{}x", extent);
  return text.append(name_of(type));
}

Tensor::Tensor(hal::BlockPool* blocks, Ref<hal::Buffer> buffer, int64_t offset, ElementType type,
               std::span<const int64_t> shape)
    : buffer_(std::move(buffer)),
      offset_(offset),
      bytes_(byte_size(type, shape)),
      element_type_(type),
      shape_(blocks, shape) {
  if (offset < 0 || bytes_ > buffer_->size() - offset) {
    reject("{} at offset {} does not fit in a buffer of {} bytes", format_type(type, shape), offset,
           buffer_->size());
  }
}

uint64_t Tensor::address() const {
  return offset_ + (buffer_->host_reaches() ? reinterpret_cast<uintptr_t>(buffer_->host_data())
                                            : buffer_->allocation().address);
}

}  // namespace plait::runtime
