#include "drivers/cuda/nccl.h"

#include <dlfcn.h>

#include "base/error.h"

namespace plait::drivers::cuda {

Nccl::Nccl(const char* library) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);  // Like libcuda, it is never closed.
  if (handle == nullptr) fail(ErrorCode::kNotFound, "NCCL is not installed ({})", dlerror());
  const auto find = [&]<typename Signature>(Signature*& function, const char* name) {
    function = reinterpret_cast<Signature*>(dlsym(handle, name));
    if (function == nullptr) fail(ErrorCode::kNotFound, "{} has no {}", library, name);
  };
  int (*get_version)(int*) = nullptr;
  find(get_version, "ncclGetVersion");
  constexpr int kFirstWithBF16 = 21000;
  if (int version = 0; get_version(&version) != 0 || version < kFirstWithBF16) {
    fail(ErrorCode::kNotFound, "{} is older than NCCL 2.10", library);
  }
  find(error_string_, "ncclGetErrorString");
#define PLAIT_FIND(member, name, parameters) find((member).unchecked, #name);
  PLAIT_NCCL_FUNCTIONS(PLAIT_FIND)
#undef PLAIT_FIND
}

std::optional<int> Nccl::code_of(ElementType type) {
  switch (type) {
    case ElementType::kI8: return 0;
    case ElementType::kU8: return kBytes;
    case ElementType::kI32: return 2;
    case ElementType::kU32: return 3;
    case ElementType::kI64: return 4;
    case ElementType::kU64: return 5;
    case ElementType::kF16: return 6;
    case ElementType::kF32: return 7;
    case ElementType::kF64: return 8;
    case ElementType::kBF16: return 9;
    default: return std::nullopt;
  }
}

int Nccl::code_of(hal::Reduction reduction) {
  switch (reduction) {
    case hal::Reduction::kSum: return 0;
    case hal::Reduction::kProduct: return 1;
    case hal::Reduction::kMax: return 2;
    case hal::Reduction::kMin: return 3;
  }
  PLAIT_UNREACHABLE();
}

void Nccl::check(int result, const char* function) const {
  if (result != 0)
    fail(ErrorCode::kDeviceFailure, "{} failed: {}", function, error_string_(result));
}

}  // namespace plait::drivers::cuda
