// One rank's part in a call that all the ranks of a job make.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/ref.h"
#include "hal/channel.h"
#include "hal/fence.h"
#include "hal/queue.h"
#include "runtime/imports/hal_host.h"
#include "runtime/job/job.h"
#include "runtime/tensor_handle.h"

namespace plait::runtime {

// Bytes that go from a buffer of any rank to another.
struct Crossing {
  hal::Fence* wait;  // May be null.
  hal::Buffer& source;
  int64_t source_offset;
  hal::Buffer& target;
  int64_t target_offset;
  int64_t bytes;  // Positive.
  const schema::StepT* step = nullptr;
};

// For the other ranks: one whose elements are on rank 0.
Ref<Tensor> absent_tensor(const Job& job, ElementType type, std::span<const int64_t> shape);

// Once it has begun, it holds a lane until the last reference goes. One thread at a time may use
// it.
class SharedCall final : public Object {
 public:
  // In place of a module: no function is called, and rank 0 gets the global of that number.
  static constexpr size_t kReadsGlobal = SIZE_MAX;

  // What a rank that serves must call. The inputs have shapes, but their elements are on rank 0.
  struct Order {
    size_t module;
    size_t function;  // Among those that the module describes.
    std::vector<Ref<TensorHandle>> inputs;
  };

  // On rank 0.
  explicit SharedCall(Job& job) : job_(&job) {}
  // On the others. If read_order() throws, fail() must follow.
  SharedCall(Job& job, uint64_t lane) : job_(&job), lane_(lane), is_announced_(true) {}
  Order read_order(std::string_view announced);
  ~SharedCall() override;

  Job& job() const { return *job_; }

  // Just before the bytecode. Rank 0 announces the call, and the others bring their state into line
  // with what the application has done to it.
  void begin(const HalHost& host, size_t module, size_t function,
             std::span<const Ref<TensorHandle>> inputs);
  // Fails the call on all ranks, if they know of it. Returns its first cause, which names the rank
  // that had it, and lives as long as this and `cause` do.
  const Error& fail(const Error& cause) noexcept;
  // Whether another rank may have run any of it.
  bool is_announced() const { return is_announced_; }
  // The number of the next random draw, which is the same on all ranks.
  int64_t draw(Draws& draws);

  // All ranks call these in the same order, and each gets the fence of its own part.
  // The buffers are on different ranks.
  Ref<hal::Fence> move(const HalHost& host, const Crossing& crossing);
  // The target is the host's, and every rank gets a copy in it.
  Ref<hal::Fence> broadcast(HalHost& host, const Crossing& crossing);
  // Replaces `tensors` by ones on rank 0. The fence covers `ready`, which may be null.
  Ref<hal::Fence> gather(HalHost& host, hal::Fence* ready, std::span<Ref<Tensor>> tensors);
  // The same, at the end. On rank 0 the fence also covers the other ranks' parts of the call.
  Ref<hal::Fence> conclude(HalHost& host, hal::Fence* done, std::span<Ref<Tensor>> results);
  // A channel for this call alone, opened when it is first asked for. Any number of `members` may
  // be on one rank, and the ends of those on other ranks are null. All ranks open a call's channels
  // in one order, also those that have no member. It sends nothing, and its messages meet no
  // others.
  std::span<const Ref<hal::Channel>> channel_among(const std::vector<hal::Device*>& members);

 private:
  // The present message, as a send to `peer` or a receive from it.
  Ref<hal::Fence> post(const HalHost& host, const Crossing& crossing, int peer, bool is_receive);
  void end_bytecode() noexcept;

  const Ref<Job> job_;
  uint64_t lane_ = 0;
  bool is_announced_ = false;
  uint64_t messages_ = 0;
  std::map<std::vector<hal::Device*>, std::vector<Ref<hal::Channel>>> channels_;
  std::optional<int64_t> next_draw_;  // Unset if the call is to have numbers of its own.

  // On rank 0.
  bool is_in_bytecode_ = false;
  Ref<hal::Fence> others_left_;
  // On the others, for each global: its value, unless that is as this rank's last call left it.
  std::vector<std::optional<Ref<Tensor>>> globals_;
};

}  // namespace plait::runtime
