// The C API of tensors.
#include <optional>

#include "runtime/c_api/boundary.h"
#include "runtime/context.h"
#include "runtime/tensor_handle.h"

namespace plait::runtime {
namespace {

ElementType checked_type(plait_element_type code) {
  const std::optional<ElementType> type = element_type_from_code(code);
  if (!type) reject("unknown element type {}", static_cast<int>(code));
  return *type;
}

const Ref<Binding>& binding_with(plait_context* context, int64_t device) {
  const Ref<Binding>& binding = usable<Context>(context, "context").shared_binding();
  if (const int64_t count = std::ssize(binding->descriptions());
      device < PLAIT_HOST || device >= count) {
    reject("there is no device {}; the context has {}", device, count);
  }
  if (device != PLAIT_HOST && binding->device(device)->info().stands_in_for) {
    reject("device {} is on rank {}", device, *binding->device(device)->info().stands_in_for);
  }
  return binding;
}

Ref<TensorHandle> wrap_tensor(const plait_tensor_view& view, bool writable,
                              plait_release_callback release, void* user_data) {
  const ElementType type = checked_type(view.element_type);
  const std::span shape = checked_shape(view.shape, view.rank, "shape");
  if (const int64_t bytes = byte_size(type, shape); bytes != view.size) {
    reject("{} takes {} bytes, but the size is {}", format_type(type, shape), bytes, view.size);
  }
  const std::span bytes(static_cast<std::byte*>(const_cast<void*>(view.data)), view.size);
  if (view.size != 0) required(bytes.data(), "data");
  if (reinterpret_cast<uintptr_t>(bytes.data()) % size_of(type) != 0) {
    reject("{} data must be aligned to {} bytes", name_of(type), size_of(type));
  }
  const Ref<Loan> loan = release != nullptr ? make_ref<Loan>() : nullptr;
  Ref<TensorHandle> handle = TensorHandle::of(
      writable ? hal::Buffer::wrap(bytes, loan) : hal::Buffer::wrap_read_only(bytes, loan), type,
      shape);
  if (loan) loan->confirm(release, user_data);
  return handle;
}

void describe(const TensorHandle& handle, const void* data, plait_tensor_view& view) {
  const Tensor* tensor = handle.tensor();
  view.element_type = static_cast<plait_element_type>(handle.element_type());
  view.rank = handle.rank();
  view.shape = tensor != nullptr ? tensor->shape().data() : nullptr;
  view.size = tensor != nullptr ? tensor->bytes() : 0;
  view.data = data;
}

}  // namespace
}  // namespace plait::runtime

using namespace plait;
using namespace plait::runtime;

plait_error* plait_tensor_wrap(const plait_tensor_view* view, plait_release_callback release,
                               void* user_data, plait_tensor** tensor) {
  return guarded([&] {
    plait_tensor*& result = required(tensor, "tensor");
    result = wrap_tensor(read_struct(view, "view"), false, release, user_data).leak();
  });
}

plait_error* plait_tensor_wrap_writable(const plait_tensor_view* view,
                                        plait_release_callback release, void* user_data,
                                        plait_tensor** tensor) {
  return guarded([&] {
    plait_tensor*& result = required(tensor, "tensor");
    result = wrap_tensor(read_struct(view, "view"), true, release, user_data).leak();
  });
}

plait_error* plait_tensor_allocate(plait_context* context, int64_t device,
                                   plait_element_type element_type, size_t rank,
                                   const int64_t* shape, plait_tensor** tensor) {
  return guarded([&] {
    plait_tensor*& result = required(tensor, "tensor");
    const Ref<Binding>& binding = binding_with(context, device);
    const ElementType type = checked_type(element_type);
    const std::span extents = checked_shape(shape, rank, "shape");
    const Ref<hal::Buffer> buffer = binding->allocate(device, byte_size(type, extents));
    result = TensorHandle::of(buffer, type, extents, binding).leak();
  });
}

plait_error* plait_tensor_copy(plait_context* context, int64_t device, plait_tensor* source,
                               plait_tensor** tensor) {
  return guarded([&] {
    plait_tensor*& result = required(tensor, "tensor");
    const Ref<Binding>& binding = binding_with(context, device);
    const Reading original(static_cast<TensorHandle&>(required(source, "source")));
    result = TensorHandle::of(copy_to(*binding, device, original->await()), binding).leak();
  });
}

void plait_tensor_release(plait_tensor* tensor) { release<TensorHandle>(tensor); }

plait_error* plait_tensor_describe(plait_tensor* tensor, plait_tensor_view* view) {
  return guarded([&] {
    describe(static_cast<TensorHandle&>(required(tensor, "tensor")), nullptr, sized(view, "view"));
  });
}

plait_error* plait_tensor_read(plait_tensor* tensor, plait_tensor_view* view) {
  return guarded([&] {
    plait_tensor_view& result = sized(view, "view");
    auto& handle = static_cast<TensorHandle&>(required(tensor, "tensor"));
    describe(handle, handle.read(), result);
  });
}
