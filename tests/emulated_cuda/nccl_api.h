// NCCL's types, for the emulated libnccl. They are NVIDIA's own where its header is installed, so
// that the tests also check the numbers that the driver passes.
#pragma once

#ifdef PLAIT_HAS_NCCL_HEADER
#include <nccl.h>
#else
#include <cuda.h>

// NOLINTBEGIN(readability-identifier-naming,performance-enum-size): as in NCCL 2.
#define NCCL_VERSION_CODE 21000

using cudaStream_t = CUstream;
using ncclComm_t = struct ncclComm*;

enum ncclResult_t { ncclSuccess = 0, ncclUnhandledCudaError = 1, ncclInvalidUsage = 5 };
enum ncclRedOp_t { ncclSum, ncclProd, ncclMax, ncclMin };
enum ncclDataType_t {
  ncclInt8,
  ncclUint8,
  ncclInt32,
  ncclUint32,
  ncclInt64,
  ncclUint64,
  ncclFloat16,
  ncclFloat32,
  ncclFloat64,
  ncclBfloat16
};
// NOLINTEND(readability-identifier-naming,performance-enum-size)
#endif
