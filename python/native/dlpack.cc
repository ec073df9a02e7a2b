#include "python/native/dlpack.h"

#include <dlpack/dlpack.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "python/native/interpreter.h"

namespace plait::python {
namespace {

using IntegerPair = std::pair<int, int>;

template <typename Managed>
constexpr const char* kCapsuleName =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

// Null if it is of the other version, or a consumer has taken it over.
template <typename Managed>
Managed* contents_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

template <typename Managed>
nb::object capsule_of(plait_error* (*share)(plait_tensor*, Managed**), const Tensor& tensor) {
  Managed* managed = nullptr;
  check(without_lock([&] { return share(tensor.handle.get(), &managed); }));
  PyObject* const capsule = PyCapsule_New(managed, kCapsuleName<Managed>, [](PyObject* self) {
    if (auto* unused = contents_of<Managed>(self)) unused->deleter(unused);
  });
  if (capsule == nullptr) managed->deleter(managed);
  return checked(capsule);
}

// A producer that is told of no stream orders its work before what follows on CUDA's legacy one.
void wait_for_producer(int card) {
  void* const legacy_stream = reinterpret_cast<void*>(1);
  const auto stream = create<plait_cuda_stream>(plait_cuda_stream_wrap, card, legacy_stream);
  const auto semaphore = create<plait_semaphore>(plait_semaphore_create, 0);
  const plait_timepoint written = {semaphore.get(), 1};
  check(without_lock([&] {
    plait_error* const error = plait_cuda_stream_signal(stream.get(), {1, &written});
    return error != nullptr ? error : plait_fence_wait({1, &written}, PLAIT_FOREVER);
  }));
}

IntegerPair device_of(const Tensor& tensor) {
  const nb::object capsule = capsule_of(plait_tensor_to_dlpack, tensor);
  const DLDevice device = contents_of<DLManagedTensorVersioned>(capsule.ptr())->dl_tensor.device;
  return {device.device_type, device.device_id};
}

// The tensor is complete by the time it is shared, so the consumer's stream has nothing to wait
// for.
nb::object export_tensor(const Tensor& tensor, nb::handle /*stream*/,
                         std::optional<IntegerPair> max_version, std::optional<IntegerPair> device,
                         std::optional<bool> copy) {
  if (device && *device != device_of(tensor)) {
    throw nb::buffer_error("a Tensor is shared only on its own device; see numpy()");
  }
  if (copy == true) throw nb::buffer_error("a Tensor is only shared; copy what that gives");
  return max_version && max_version->first >= 1 ? capsule_of(plait_tensor_to_dlpack, tensor)
                                                : capsule_of(plait_tensor_to_legacy_dlpack, tensor);
}

}  // namespace

// A producer's deleter may take the interpreter's lock, so the runtime must not be the one to call
// it. It is lent the capsule instead, which does so when it goes.
Tensor tensor_from_capsule(plait_context* context, nb::handle capsule) {
  auto lent = std::make_unique<DLManagedTensorVersioned>();
  if (const auto* versioned = contents_of<DLManagedTensorVersioned>(capsule.ptr())) {
    lent->version = versioned->version;
    // Of another major version nothing more can be read, and the runtime refuses it.
    if (lent->version.major == DLPACK_MAJOR_VERSION) *lent = *versioned;
  } else if (const auto* legacy = contents_of<DLManagedTensor>(capsule.ptr())) {
    lent->version = {DLPACK_MAJOR_VERSION, 0};
    lent->dl_tensor = legacy->dl_tensor;
  } else {
    throw nb::type_error("__dlpack__ did not give a DLPack capsule that is still unused");
  }
  const DLDevice device = lent->dl_tensor.device;
  if (device.device_type == kDLCUDA) wait_for_producer(device.device_id);
  lent->manager_ctx = lend(capsule);
  lent->deleter = [](DLManagedTensorVersioned* self) {
    end_loan(self->manager_ctx);
    delete self;
  };
  DLManagedTensorVersioned* const source = lent.release();
  plait_tensor* tensor = nullptr;
  plait_error* const error = plait_tensor_from_dlpack(context, source, &tensor);
  if (error != nullptr) source->deleter(source);
  collect_loans();
  check(error);
  return {Owned<plait_tensor>(tensor)};
}

void bind_dlpack(nb::class_<Tensor>& tensor) {
  tensor.def("__dlpack_device__", device_of)
      .def("__dlpack__", export_tensor, nb::kw_only(), nb::arg("stream") = nb::none(),
           nb::arg("max_version") = nb::none(), nb::arg("dl_device") = nb::none(),
           nb::arg("copy") = nb::none());
}

}  // namespace plait::python
