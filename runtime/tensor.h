// Tensors, as bytecode sees them.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/element_type.h"
#include "base/ref.h"
#include "hal/block_pool.h"
#include "hal/buffer.h"

namespace plait::runtime {

// The bytes of a dense tensor. Throws if an extent is negative, or the size overflows.
int64_t byte_size(ElementType type, std::span<const int64_t> shape);

// "2x3xf32", with ? for a negative extent.
std::string format_type(ElementType type, std::span<const int64_t> shape);

// Dense, row-major elements in a part of a buffer. Only their values ever change, and a fence that
// is kept elsewhere says when those are ready.
class Tensor final : public Object, public hal::Recycled {
 public:
  // Throws unless the elements lie within the buffer. `blocks` may be null.
  Tensor(hal::BlockPool* blocks, Ref<hal::Buffer> buffer, int64_t offset, ElementType type,
         std::span<const int64_t> shape);

  const Ref<hal::Buffer>& buffer() const { return buffer_; }
  int64_t offset() const { return offset_; }
  // Of the first element: as the host has it if it reaches the buffer, and else as the device does.
  uint64_t address() const;
  int64_t bytes() const { return bytes_; }
  ElementType element_type() const { return element_type_; }
  std::span<const int64_t> shape() const { return shape_; }

 private:
  Ref<hal::Buffer> buffer_;
  int64_t offset_;
  int64_t bytes_;
  ElementType element_type_;
  hal::SmallArray<int64_t, 6> shape_;
};

}  // namespace plait::runtime
