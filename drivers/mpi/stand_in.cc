#include "drivers/mpi/stand_in.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "hal/driver.h"
#include "hal/operation.h"
#include "hal/ranges.h"
#include "hal/scheduler.h"

namespace plait::drivers::mpi {
namespace {

// Its addresses only keep buffers apart.
class AbsentHeap final : public hal::Heap {
 public:
  AbsentHeap() : Heap(hal::MemoryKind::kDevice) {}

  std::optional<hal::Allocation> allocate(int64_t bytes) override {
    return hal::Allocation{next_.fetch_add(bytes), bytes};
  }
  void free(const hal::Allocation& /*allocation*/) noexcept override {}
  std::byte* host_address(const hal::Allocation& /*allocation*/) const noexcept override {
    return nullptr;
  }

 private:
  std::atomic<uint64_t> next_{kBufferAlignment};
};

class AbsentCode final : public hal::Executable {
 public:
  explicit AbsentCode(const hal::ExecutableSource& source) : Executable(source) {}
};

// Whether MPI may use it in place. That is never so of the application's memory, which might be
// freed while MPI holds on to it after a failure.
bool is_exposed(const hal::Buffer& buffer) {
  return buffer.heap() != nullptr && buffer.memory_kind() != hal::MemoryKind::kDevice;
}

// A Transfer between this rank's buffer and an empty one of the stand-in's, with a tag for integer.
class Message final : public Request, public hal::Recycled {
 public:
  Message(Transport& transport, int peer, hal::Operation& operation, bool is_receive)
      : Request(Ref(operation.bindings().buffers[is_receive]), is_receive),
        transport_(transport),
        operation_(operation),
        peer_(peer),
        is_receive_(is_receive) {}

  int start(const plait_mpi_api& api, plait_mpi_group* group,
            plait_mpi_request* handle) noexcept override {
    constexpr int64_t kMostBytes = int64_t{1} << 30;  // MPI counts in ints.
    const hal::BindingTable bindings = operation_.bindings();
    const int64_t offset = is_receive_ ? transfer().target_offset : transfer().source_offset;
    auto* const data = reinterpret_cast<std::byte*>(
        bindings.buffers[is_receive_]->allocation().address + offset + moved_);
    const auto bytes = static_cast<int>(std::min(transfer().bytes - moved_, kMostBytes));
    const auto tag = static_cast<int>(bindings.integers[0]);
    if (moved_ == 0 && operation_.observed()) start_ = hal::Clock::now();
    moved_ += bytes;
    return is_receive_ ? api.receive(group, data, bytes, peer_, tag, handle)
                       : api.send(group, data, bytes, peer_, tag, handle);
  }

  void finish(const Error* failure) noexcept override {
    if (failure == nullptr && moved_ < transfer().bytes) return transport_.submit(*this);
    // A receive is mostly waiting, so only the send is the copy.
    if (failure == nullptr && !is_receive_ && operation_.observed()) {
      operation_.report({.kind = hal::Activity::Kind::kCopy,
                         .amount = moved_,
                         .start = start_,
                         .end = hal::Clock::now()});
    }
    hal::Operation& operation = operation_;
    delete this;
    operation.complete(failure);
  }

 private:
  const hal::Transfer& transfer() const { return std::get<hal::Transfer>(operation_.work()); }

  Transport& transport_;
  hal::Operation& operation_;
  const int peer_;
  const bool is_receive_;
  int64_t moved_ = 0;
  hal::Clock::time_point start_;
};

class StandIn final : public hal::Driver {
 public:
  StandIn(Ref<Transport> transport, int rank) : transport_(std::move(transport)), rank_(rank) {}

  Ref<hal::Heap> heap() override { return heap_; }
  bool reaches(const hal::Buffer& buffer) const override { return buffer.heap() == heap_.get(); }
  bool can_copy(const hal::Buffer& /*source*/, const hal::Buffer& /*target*/) const override {
    return false;
  }
  std::optional<Error> check(const hal::ExecutableTarget& /*target*/) const override {
    return std::nullopt;
  }
  Ref<hal::Executable> load(const hal::ExecutableSource& source) override {
    return make_ref<AbsentCode>(source);
  }
  bool runs(const hal::Executable& /*executable*/) const override { return true; }
  bool is_inline() const override { return true; }

  void issue(hal::Operation& operation) override {
    if (std::holds_alternative<hal::Replay>(operation.work())) return operation.complete();
    const bool is_receive = reaches(*operation.bindings().buffers[0]);
    transport_->submit(*new (operation.blocks())
                           Message(*transport_, rank_, operation, is_receive));
  }

 private:
  const Ref<hal::Heap> heap_ = make_ref<AbsentHeap>();
  const Ref<Transport> transport_;
  const int rank_;
};

void submit_message(const hal::Submission& submission, hal::Buffer& buffer, int64_t offset,
                    int64_t bytes, int64_t tag, bool is_receive) {
  hal::Device& peer = *submission.affinity.device;
  const Ref<hal::Buffer> absent = peer.allocate(0);
  hal::Buffer* const buffers[] = {is_receive ? absent.get() : &buffer,
                                  is_receive ? &buffer : absent.get()};
  peer.scheduler().submit(submission, hal::Transfer{offset, offset, bytes}, {buffers, {&tag, 1}});
}

// It takes no device's queue, and the buffers may belong to none.
void copy_on_host(const hal::Submission& submission, hal::Buffer& source, int64_t source_offset,
                  hal::Buffer& target, int64_t target_offset, int64_t bytes) {
  hal::queue_call(submission, [=, from = Ref(&source), to = Ref(&target)] {
    std::copy_n(from->host_data() + source_offset, bytes, to->host_data() + target_offset);
  });
}

void exchange(const hal::Submission& submission, hal::Buffer& buffer, int64_t offset, int64_t bytes,
              int tag, bool is_receive) {
  const hal::Device* const peer = submission.affinity.device;
  PLAIT_ASSERT(peer != nullptr && peer->info().stands_in_for && tag < Transport::kTags);
  hal::require_range(buffer, offset, bytes, is_receive);
  if (bytes == 0) return hal::queue_barrier(submission);
  if (is_exposed(buffer)) return submit_message(submission, buffer, offset, bytes, tag, is_receive);

  const hal::Scheduler& scheduler = peer->scheduler();
  const Ref<hal::Buffer> staging = scheduler.staging().allocate(bytes);
  const hal::Timepoint staged[] = {{scheduler.timelines().semaphore(), 1}};
  hal::Submission first = submission, second = submission;
  first.signals = second.waits = staged;
  (is_receive ? second : first).serial = 0;
  const auto copy = buffer.host_reaches() ? copy_on_host : hal::queue_copy;
  if (is_receive) {
    submit_message(first, *staging, 0, bytes, tag, true);
    copy(second, *staging, 0, buffer, offset, bytes);
  } else {
    copy(first, buffer, offset, *staging, 0, bytes);
    submit_message(second, *staging, 0, bytes, tag, false);
  }
}

}  // namespace

std::unique_ptr<hal::Device> open_stand_in(const hal::DeviceInfo& info, Ref<Transport> transport) {
  PLAIT_ASSERT(info.stands_in_for.has_value());
  return std::make_unique<hal::Device>(
      info, std::make_unique<StandIn>(std::move(transport), *info.stands_in_for));
}

void queue_send(const hal::Submission& submission, hal::Buffer& source, int64_t offset,
                int64_t bytes, int tag) {
  exchange(submission, source, offset, bytes, tag, false);
}

void queue_receive(const hal::Submission& submission, hal::Buffer& target, int64_t offset,
                   int64_t bytes, int tag) {
  exchange(submission, target, offset, bytes, tag, true);
}

}  // namespace plait::drivers::mpi
