// The C API that exchanges tensors through DLPack.
#include <algorithm>
#include <type_traits>
#include <vector>

#include "base/hal_abi.h"
#include "runtime/c_api/boundary.h"
#include "runtime/context.h"
#include "runtime/tensor_handle.h"

#ifdef PLAIT_HAS_DLPACK
#include <dlpack/dlpack.h>
#endif

namespace plait::runtime {
namespace {

#ifdef PLAIT_HAS_DLPACK

struct DlpackType {
  ElementType type;
  DLDataTypeCode code;

  int bits() const { return type == ElementType::kBool ? 8 : bit_width_of(type); }
};

constexpr DlpackType kDlpackTypes[] = {
    {ElementType::kF32, kDLFloat},
    {ElementType::kF16, kDLFloat},
    {ElementType::kF64, kDLFloat},
    {ElementType::kBF16, kDLBfloat},
    {ElementType::kBool, kDLBool},
    {ElementType::kI64, kDLInt},
    {ElementType::kI32, kDLInt},
    {ElementType::kI16, kDLInt},
    {ElementType::kI8, kDLInt},
    {ElementType::kI4, kDLInt},
    {ElementType::kI2, kDLInt},
    {ElementType::kU64, kDLUInt},
    {ElementType::kU32, kDLUInt},
    {ElementType::kU16, kDLUInt},
    {ElementType::kU8, kDLUInt},
    {ElementType::kU4, kDLUInt},
    {ElementType::kU2, kDLUInt},
    {ElementType::kF8E4M3, kDLFloat8_e4m3fn},
    {ElementType::kF8E4M3UZ, kDLFloat8_e4m3fnuz},
    {ElementType::kF8E5M2, kDLFloat8_e5m2},
    {ElementType::kF8E5M2UZ, kDLFloat8_e5m2fnuz},
    {ElementType::kF8E8M0, kDLFloat8_e8m0fnu},
    {ElementType::kF6E2M3, kDLFloat6_e2m3fn},
    {ElementType::kF6E3M2, kDLFloat6_e3m2fn},
    {ElementType::kF4E2M1, kDLFloat4_e2m1fn},
};

template <typename Managed>
constexpr bool kHasFlags = std::is_same_v<Managed, DLManagedTensorVersioned>;

ElementType type_from_dlpack(DLDataType given, uint64_t flags) {
  for (const DlpackType& known : kDlpackTypes) {
    if (known.code != given.code || known.bits() != given.bits || given.lanes != 1) continue;
    if (given.bits < 8 && (flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) == 0) {
      fail(ErrorCode::kUnsupported, "DLPack: {} must be padded to a byte, not packed",
           name_of(known.type));
    }
    return known.type;
  }
  fail(ErrorCode::kUnsupported, "DLPack: no element type has code {}, {} bits and {} lane{}",
       given.code, given.bits, given.lanes, given.lanes == 1 ? "" : "s");
}

// For a tensor that has elements. The stride of an axis of extent 1 means nothing.
bool is_row_major(std::span<const int64_t> shape, const int64_t* strides) {
  int64_t expected = 1;
  for (size_t axis = shape.size(); strides != nullptr && axis-- > 0; expected *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

// Returns the end of what it has written.
std::byte* gather_elements(const std::byte* from, std::byte* to, int64_t size,
                           std::span<const int64_t> shape, const int64_t* strides) {
  if (is_row_major(shape, strides)) {
    for (const int64_t extent : shape) size *= extent;
    return std::copy_n(from, size, to);
  }
  for (int64_t i = 0; i < shape[0]; ++i) {
    const std::byte* part = from + i * strides[0] * size;
    to = shape.size() == 1 ? std::copy_n(part, size, to)
                           : gather_elements(part, to, size, shape.subspan(1), strides + 1);
  }
  return to;
}

hal::Device& device_on_card(const Binding& binding, int card) {
  for (int64_t index = 0; index < std::ssize(binding.descriptions()); ++index) {
    hal::Device& device = *binding.device(index);
    if (device.info().kind == "cuda" && device.info().card == card) return device;
  }
  fail(ErrorCode::kNotFound, "DLPack: the tensor is on cuda:{}, where the context has no device",
       card);
}

// The result holds `loan` unless it is a copy.
Ref<TensorHandle> view_dlpack(plait_context* context, const DLTensor& given, uint64_t flags,
                              const Ref<Loan>& loan) {
  const ElementType type = type_from_dlpack(given.dtype, flags);
  if (given.ndim < 0) reject("DLPack: the rank is {}", given.ndim);
  const std::span shape = checked_shape(given.shape, given.ndim, "DLPack: the shape");
  const int64_t bytes = byte_size(type, shape);
  if (bytes != 0) required(static_cast<std::byte*>(given.data), "DLPack: the data");
  const uint64_t address = reinterpret_cast<uintptr_t>(given.data) + given.byte_offset;
  const bool is_dense =
      bytes == 0 || (is_row_major(shape, given.strides) && address % size_of(type) == 0);
  const bool writable = (flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0;

  if (given.device.device_type == kDLCUDA) {
    if (!is_dense) {
      fail(ErrorCode::kUnsupported, "DLPack: {} on cuda:{} must be contiguous and aligned",
           format_type(type, shape), given.device.device_id);
    }
    if (context == nullptr) reject("DLPack: a tensor in CUDA memory needs a context");
    const Ref<Binding>& binding = usable<Context>(context, "context").shared_binding();
    hal::BufferPool& pool = device_on_card(*binding, given.device.device_id).buffers();
    return TensorHandle::of(pool.adopt({address, bytes}, writable, loan), type, shape, binding);
  }
  if (given.device.device_type != kDLCPU && given.device.device_type != kDLCUDAHost) {
    fail(ErrorCode::kUnsupported, "DLPack: device type {} is neither the host's memory nor CUDA's",
         static_cast<int>(given.device.device_type));
  }
  std::span elements(reinterpret_cast<std::byte*>(address), bytes);
  Ref<Object> owner = loan;
  if (!is_dense) {
    Ref<hal::Buffer> copy = hal::BufferPool::for_host()->allocate(bytes);
    gather_elements(elements.data(), copy->host_data(), size_of(type), shape, given.strides);
    elements = {copy->host_data(), elements.size()};
    owner = std::move(copy);
  }
  return TensorHandle::of(writable && is_dense ? hal::Buffer::wrap(elements, owner)
                                               : hal::Buffer::wrap_read_only(elements, owner),
                          type, shape);
}

template <typename Managed>
Ref<TensorHandle> import_dlpack(plait_context* context, Managed& source) {
  uint64_t flags = 0;
  if constexpr (kHasFlags<Managed>) {
    if (source.version.major != DLPACK_MAJOR_VERSION) {
      fail(ErrorCode::kUnsupported, "DLPack: the tensor is of version {}.{}, and Plait reads {}.x",
           source.version.major, source.version.minor, DLPACK_MAJOR_VERSION);
    }
    flags = source.flags;
  }
  const Ref<Loan> loan = make_ref<Loan>();
  Ref<TensorHandle> handle = view_dlpack(context, source.dl_tensor, flags, loan);
  handle->expect_changes();
  if (source.deleter == nullptr) return handle;
  loan->confirm(
      [](void* lent) { static_cast<Managed*>(lent)->deleter(static_cast<Managed*>(lent)); },
      &source);
  return handle;
}

template <typename Managed>
class DlpackExport {
 public:
  explicit DlpackExport(TensorHandle& handle) : reading_(handle), tensor_(&handle.await()) {
    uint64_t flags = 0;
    DLTensor& result = managed.dl_tensor;
    result.device = {kDLCPU, 0};
    const hal::Device* home = tensor_->buffer()->home();
    // The handle keeps the device open unless the host reaches the buffer.
    if (handle.binding() && home != nullptr && home->info().kind == "cuda") {
      result.device = {kDLCUDA, home->info().card};
      handle.expect_changes();
    } else if (!tensor_->buffer()->host_reaches()) {
      copy_ = copy_to(*handle.binding(), kHostDevice, *tensor_);
      tensor_ = copy_.get();
      flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
    }
    if (!tensor_->buffer()->writable()) flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
    describe_elements(result);
    if (result.dtype.bits < 8) flags |= DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;

    if constexpr (kHasFlags<Managed>) {
      managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
      managed.flags = flags;
    } else if ((flags & ~DLPACK_FLAG_BITMASK_IS_COPIED) != 0) {
      fail(ErrorCode::kUnsupported, "DLPack before version 1 cannot say that a tensor is {}",
           result.dtype.bits < 8 ? "padded to bytes" : "read-only");
    }
    managed.manager_ctx = this;
    managed.deleter = [](Managed* self) {
      auto* whole = static_cast<DlpackExport*>(self->manager_ctx);
      if (!whole->process_.is_inherited()) delete whole;
    };
  }

  Managed managed = {};

 private:
  void describe_elements(DLTensor& result) {
    const std::span<const int64_t> shape = tensor_->shape();
    strides_.resize(shape.size());
    uint64_t stride = 1;  // That of an empty tensor may wrap around.
    for (size_t axis = shape.size(); axis-- > 0; stride *= std::max<int64_t>(shape[axis], 1)) {
      strides_[axis] = static_cast<int64_t>(stride);
    }
    const DlpackType& type =
        *std::ranges::find(kDlpackTypes, tensor_->element_type(), &DlpackType::type);
    result.data = tensor_->bytes() != 0 ? reinterpret_cast<void*>(tensor_->address()) : nullptr;
    result.ndim = static_cast<int32_t>(shape.size());
    result.dtype = {static_cast<uint8_t>(type.code), static_cast<uint8_t>(type.bits()), 1};
    result.shape = const_cast<int64_t*>(shape.data());
    result.strides = strides_.data();
  }

  const hal::ProcessMark process_;
  const Reading reading_;
  const Tensor* tensor_;
  Ref<Tensor> copy_;
  std::vector<int64_t> strides_;
};

template <typename Managed>
plait_error* from_dlpack(plait_context* context, Managed* source, plait_tensor** tensor) {
  return guarded([&] {
    plait_tensor*& result = required(tensor, "tensor");
    result = import_dlpack(context, required(source, "source")).leak();
  });
}

template <typename Managed>
plait_error* to_dlpack(plait_tensor* tensor, Managed** exported) {
  return guarded([&] {
    Managed*& result = required(exported, "result");
    auto& handle = static_cast<TensorHandle&>(required(tensor, "tensor"));
    result = &(new DlpackExport<Managed>(handle))->managed;
  });
}

#else

plait_error* to_dlpack(const auto&... /*arguments*/) {
  return plait_error_create(PLAIT_UNSUPPORTED, "this library was built without dlpack.h");
}
plait_error* from_dlpack(const auto&... /*arguments*/) { return to_dlpack(); }

#endif

}  // namespace
}  // namespace plait::runtime

plait_error* plait_tensor_from_dlpack(plait_context* context, DLManagedTensorVersioned* source,
                                      plait_tensor** tensor) {
  return plait::runtime::from_dlpack(context, source, tensor);
}

plait_error* plait_tensor_from_legacy_dlpack(plait_context* context, DLManagedTensor* source,
                                             plait_tensor** tensor) {
  return plait::runtime::from_dlpack(context, source, tensor);
}

plait_error* plait_tensor_to_dlpack(plait_tensor* tensor, DLManagedTensorVersioned** result) {
  return plait::runtime::to_dlpack(tensor, result);
}

plait_error* plait_tensor_to_legacy_dlpack(plait_tensor* tensor, DLManagedTensor** result) {
  return plait::runtime::to_dlpack(tensor, result);
}
