// An emulated libnccl, for cards of the emulated libcuda.
//
// It refuses what could hang the real one: a call outside a group, a group that lacks a card or a
// peer, calls that differ between cards or come in another order, and two threads at once. Results
// are left on the streams, so they arrive only for a caller that waits.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <deque>
#include <memory>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.h"
#include "drivers/cuda/card.h"
#include "hal/reduction.h"
#include "tests/emulated_cuda/nccl_api.h"

namespace cuda = plait::drivers::cuda;

struct ncclComm {  // NOLINT(readability-identifier-naming): the header's name.
  plait::Ref<cuda::Card> card;
  int rank;
  int size;
  CUstream stream = nullptr;
  std::vector<cuda::PinnedMemory> results;  // Those that may be on their way.
};

namespace plait::emulated_cuda {
namespace {

using Bytes = std::vector<std::byte>;

struct Call {
  std::string_view name;
  const void* source;
  void* target;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  int peer;  // Or the root.
  ncclComm* comm;
  CUstream stream;
};

std::atomic<int> groups_open{0};
std::atomic<int> groups_done{0};
std::atomic<bool> fails_next{false};
thread_local bool in_group = false;
thread_local std::vector<Call> group;

ElementType element_type_of(ncclDataType_t type) {
  switch (type) {
    case ncclInt8: return ElementType::kI8;
    case ncclUint8: return ElementType::kU8;
    case ncclInt32: return ElementType::kI32;
    case ncclUint32: return ElementType::kU32;
    case ncclInt64: return ElementType::kI64;
    case ncclUint64: return ElementType::kU64;
    case ncclFloat16: return ElementType::kF16;
    case ncclFloat32: return ElementType::kF32;
    case ncclFloat64: return ElementType::kF64;
    case ncclBfloat16: return ElementType::kBF16;
    default: reject("the type {} is not emulated", static_cast<int>(type));
  }
}

hal::Reduction reduction_of(ncclRedOp_t op) {
  switch (op) {
    case ncclSum: return hal::Reduction::kSum;
    case ncclProd: return hal::Reduction::kProduct;
    case ncclMin: return hal::Reduction::kMin;
    case ncclMax: return hal::Reduction::kMax;
    default: reject("the operator {} is not emulated", static_cast<int>(op));
  }
}

size_t bytes_of(const Call& call) { return call.count * size_of(element_type_of(call.type)); }

Bytes read_source(const Call& call, size_t bytes) {
  cuda::Card& card = *call.comm->card;
  const cuda::ContextScope scope(card);
  const cuda::PinnedMemory pinned = cuda::allocate_pinned(card, bytes);
  card.api().download(pinned.get(), reinterpret_cast<CUdeviceptr>(call.source), bytes, call.stream);
  card.api().stream_synchronize(call.stream);
  const auto* data = static_cast<const std::byte*>(pinned.get());
  return {data, data + bytes};
}

void write_target(const Call& call, const std::byte* data, size_t bytes) {
  cuda::Card& card = *call.comm->card;
  const cuda::ContextScope scope(card);
  void* pinned = call.comm->results.emplace_back(cuda::allocate_pinned(card, bytes)).get();
  std::memcpy(pinned, data, bytes);
  call.comm->stream = call.stream;
  card.api().upload(reinterpret_cast<CUdeviceptr>(call.target), pinned, bytes, call.stream);
}

void await_results(ncclComm& comm) {
  if (comm.results.empty()) return;
  const cuda::ContextScope scope(*comm.card);
  comm.card->api().stream_synchronize.unchecked(comm.stream);
  comm.results.clear();
}

// One call of each rank.
void run_collective(const std::vector<Call>& calls) {
  const auto terms = [](const Call& it) {
    return std::tie(it.name, it.count, it.type, it.op, it.peer);
  };
  const Call& first = calls[0];
  if (std::ranges::any_of(calls, [&](const Call& it) { return terms(it) != terms(first); })) {
    reject("rank 0's {} meets a different call on another rank", first.name);
  }
  const bool scatters = first.name == "ncclReduceScatter";
  const size_t part = bytes_of(first), bytes = part * (scatters ? calls.size() : 1);
  Bytes result;
  std::vector<const std::byte*> operands;
  for (const Call& call : calls) {
    if (first.name == "ncclBroadcast" && call.comm->rank != first.peer) continue;
    std::ranges::copy(read_source(call, bytes), std::back_inserter(result));
  }
  if (first.name.find("Reduce") != std::string_view::npos) {
    for (size_t at = 0; at < result.size(); at += bytes) operands.push_back(&result[at]);
    const ElementType type = element_type_of(first.type);
    hal::reduce(reduction_of(first.op), type, operands, result.data(), bytes / size_of(type));
    result.resize(bytes);
  }
  for (const Call& call : calls) {
    if (first.name == "ncclReduce" && call.comm->rank != first.peer) continue;
    scatters ? write_target(call, &result[call.comm->rank * part], part)
             : write_target(call, result.data(), result.size());
  }
}

void run_group(const std::vector<Call>& calls) {
  if (calls.empty()) return;
  std::vector<std::vector<Call>> collectives(calls[0].comm->size);
  std::deque<Call> sends, receives;
  for (const Call& call : calls) {
    await_results(*call.comm);  // Those of earlier groups.
    call.name == "ncclSend"   ? sends.push_back(call)
    : call.name == "ncclRecv" ? receives.push_back(call)
                              : collectives[call.comm->rank].push_back(call);
  }
  for (const Call& send : sends) {
    const auto receive = std::ranges::find_if(receives, [&](const Call& it) {
      return it.comm->rank == send.peer && it.peer == send.comm->rank;
    });
    if (receive == receives.end() || bytes_of(*receive) != bytes_of(send)) {
      reject("rank {}'s send to {} has no receive of its size", send.comm->rank, send.peer);
    }
    write_target(*receive, read_source(send, bytes_of(send)).data(), bytes_of(send));
    receives.erase(receive);
  }
  if (!receives.empty()) reject("a receive has no send in its group");
  for (const std::vector<Call>& own : collectives) {
    if (own.size() != collectives[0].size()) reject("the group has fewer calls of some ranks");
  }
  for (size_t index = 0; index < collectives[0].size(); ++index) {
    std::vector<Call> round;
    round.reserve(collectives.size());
    for (const std::vector<Call>& own : collectives) round.push_back(own[index]);
    run_collective(round);
  }
}

template <typename Work>
ncclResult_t guarded(Work work) try {
  work();
  return ncclSuccess;
} catch (const Error& error) {
  if (error.code() != ErrorCode::kInvalidArgument) return ncclUnhandledCudaError;
  fmt::print(stderr, "emulated NCCL: {}\n", error.what());
  return ncclInvalidUsage;
}

ncclResult_t add_to_group(const Call& call) {
  return guarded([&] {
    if (!in_group) reject("{} is outside a group, and would wait for this thread", call.name);
    group.push_back(call);
  });
}

}  // namespace
}  // namespace plait::emulated_cuda

using namespace plait::emulated_cuda;

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-*): NCCL's names.
extern "C" {

// For tests: how many groups have run, and a fault for the next.
int plait_emulated_nccl_groups() { return groups_done; }
void plait_emulated_nccl_fail_next() { fails_next = true; }

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : "unhandled cuda error";
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int size, const int* cards) {
  return guarded([&] {
    const auto api = plait::make_ref<cuda::Api>();
    std::vector<std::unique_ptr<ncclComm>> made(size);
    for (int rank = 0; rank < size; ++rank) {
      const cuda::CardProperties card(*api, cards[rank]);
      made[rank] = std::make_unique<ncclComm>(plait::make_ref<cuda::Card>(api, card), rank, size);
    }
    for (int rank = 0; rank < size; ++rank) comms[rank] = made[rank].release();
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const std::unique_ptr<ncclComm> owner(comm);
  await_results(*comm);
  return ncclSuccess;
}
ncclResult_t ncclCommAbort(ncclComm_t comm) { return ncclCommDestroy(comm); }

ncclResult_t ncclGroupStart() {
  return guarded([] {
    if (groups_open++ != 0) plait::reject("two groups are open, so their order is left to chance");
    in_group = true;
  });
}

ncclResult_t ncclGroupEnd() {
  const ncclResult_t result = guarded([] {
    const std::vector<Call> calls = std::exchange(group, {});
    if (!std::exchange(in_group, false)) plait::reject("no group is open");
    if (fails_next.exchange(false))
      plait::fail(plait::ErrorCode::kDeviceFailure, "a planned fault");
    run_group(calls);
    ++groups_done;
  });
  --groups_open;
  return result;
}

ncclResult_t ncclAllReduce(const void* source, void* target, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add_to_group({__func__, source, target, count, type, op, 0, comm, stream});
}
ncclResult_t ncclReduce(const void* source, void* target, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return add_to_group({__func__, source, target, count, type, op, root, comm, stream});
}
ncclResult_t ncclReduceScatter(const void* source, void* target, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add_to_group({__func__, source, target, count, type, op, 0, comm, stream});
}
ncclResult_t ncclAllGather(const void* source, void* target, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return add_to_group({__func__, source, target, count, type, ncclSum, 0, comm, stream});
}
ncclResult_t ncclBroadcast(const void* source, void* target, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return add_to_group({__func__, source, target, count, type, ncclSum, root, comm, stream});
}
ncclResult_t ncclSend(const void* source, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return add_to_group({__func__, source, nullptr, count, type, ncclSum, peer, comm, stream});
}
ncclResult_t ncclRecv(void* target, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_to_group({__func__, nullptr, target, count, type, ncclSum, peer, comm, stream});
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-*)
