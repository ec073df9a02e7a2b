// The part of NCCL that Plait uses, found at run time. Its numbers are the same in all of NCCL 2.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <optional>

#include "base/element_type.h"
#include "hal/reduction.h"

namespace plait::drivers::cuda {

struct NcclCommunicator;

// X(member, name, parameters). Each returns 0 for success. Types and operators are ints.
#define PLAIT_NCCL_FUNCTIONS(X)                                                               \
  X(init_all, ncclCommInitAll, (NcclCommunicator**, int, const int*))                         \
  X(destroy, ncclCommDestroy, (NcclCommunicator*))                                            \
  X(abort, ncclCommAbort, (NcclCommunicator*))                                                \
  X(group_start, ncclGroupStart, ())                                                          \
  X(group_end, ncclGroupEnd, ())                                                              \
  X(all_reduce, ncclAllReduce, (void*, void*, size_t, int, int, NcclCommunicator*, CUstream)) \
  X(reduce, ncclReduce, (void*, void*, size_t, int, int, int, NcclCommunicator*, CUstream))   \
  X(reduce_scatter, ncclReduceScatter,                                                        \
    (void*, void*, size_t, int, int, NcclCommunicator*, CUstream))                            \
  X(all_gather, ncclAllGather, (void*, void*, size_t, int, NcclCommunicator*, CUstream))      \
  X(broadcast, ncclBroadcast, (void*, void*, size_t, int, int, NcclCommunicator*, CUstream))  \
  X(send, ncclSend, (void*, size_t, int, int, NcclCommunicator*, CUstream))                   \
  X(receive, ncclRecv, (void*, size_t, int, int, NcclCommunicator*, CUstream))

// Immutable.
class Nccl {
 public:
  template <typename Signature>
  struct Function {
    // Throws kDeviceFailure if the call fails.
    template <typename... Arguments>
    void operator()(Arguments... arguments) const {
      nccl->check(unchecked(arguments...), name);
    }

    const Nccl* nccl;
    const char* name;
    Signature* unchecked = nullptr;
  };

  static constexpr int kBytes = 1;  // ncclUint8.
  static std::optional<int> code_of(ElementType type);
  static int code_of(hal::Reduction reduction);

  // Throws kNotFound, with the reason, unless the library is NCCL 2.10 or later.
  explicit Nccl(const char* library);
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;

#define PLAIT_DECLARE(member, name, parameters) Function<int parameters> member{this, #name};
  PLAIT_NCCL_FUNCTIONS(PLAIT_DECLARE)
#undef PLAIT_DECLARE

 private:
  void check(int result, const char* function) const;

  const char* (*error_string_)(int) = nullptr;
};

}  // namespace plait::drivers::cuda
